//! What one party (a rank or a member) sends and receives in one collective.
//!
//! Every collective folds a vector of bytes. Each party supplies one range of it and receives another.

use std::ops::Range;

use netfold_wire::control::FoldScope;
use netfold_wire::{Element, Op};

/// Describes a [`Call`], without its data. The parties' specs differ only in `gives` and `takes`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallSpec {
    pub op: Op,
    pub element: Element,
    pub fold: FoldScope,
    /// In a Bcast or a Scatter, the only party that supplies input.
    pub root: Option<usize>,
    pub bytes: usize,
    /// The range of the vector that this party supplies as input.
    pub gives: Range<usize>,
    /// The range of the result that this party receives as output.
    pub takes: Range<usize>,
}

impl CallSpec {
    pub fn barrier() -> Self {
        Self::fold(Op::Copy, Element::U32, 0, 0..0)
    }

    /// A Bcast or a Scatter. The root supplies the whole vector and receives nothing, and passes `None` as
    /// `takes`.
    pub fn broadcast(root: usize, bytes: usize, takes: Option<Range<usize>>) -> Self {
        Self {
            root: Some(root),
            bytes,
            gives: 0..if takes.is_none() { bytes } else { 0 },
            takes: takes.unwrap_or_default(),
            ..Self::barrier()
        }
    }

    /// A reduction, in which every party supplies the whole vector.
    pub fn fold(op: Op, element: Element, bytes: usize, takes: Range<usize>) -> Self {
        Self {
            op,
            element,
            fold: FoldScope::All,
            root: None,
            bytes,
            gives: 0..bytes,
            takes,
        }
    }

    /// A Scan or an Exscan. In an Exscan, the first party receives nothing.
    pub fn prefix(op: Op, element: Element, bytes: usize, fold: FoldScope, is_first: bool) -> Self {
        let gets_nothing = is_first && fold == FoldScope::Exclusive;
        let takes = 0..if gets_nothing { 0 } else { bytes };
        Self {
            fold,
            ..Self::fold(op, element, bytes, takes)
        }
    }

    /// Whether this party's result frames have a payload.
    pub(crate) fn gets_payload(&self) -> bool {
        self.fold == FoldScope::All || !self.takes.is_empty()
    }

    /// A gather, in which the parties' input blocks tile the vector. Blocks that share a round are padded
    /// with zeros, and folded by OR.
    pub fn gather(bytes: usize, gives: Range<usize>, takes_all: bool) -> Self {
        let takes = 0..if takes_all { bytes } else { 0 };
        Self {
            gives,
            ..Self::fold(Op::Bor, Element::U8, bytes, takes)
        }
    }

    /// Whether another party is the root.
    pub(crate) fn only_receives(&self) -> bool {
        self.root.is_some() && self.gives.is_empty()
    }
}

/// A call's input buffer, its output buffer, or both.
pub enum CallData<'a> {
    Send(&'a [u8]),
    Receive(&'a mut [u8]),
    Exchange(&'a [u8], &'a mut [u8]),
    /// One buffer that holds the whole vector, for both input and output.
    InPlace(&'a mut [u8]),
}

pub struct Call<'a> {
    pub(crate) spec: CallSpec,
    data: CallData<'a>,
}

impl<'a> Call<'a> {
    pub fn new(spec: CallSpec, data: CallData<'a>) -> Self {
        let lengths = (spec.gives.len(), spec.takes.len());
        match &data {
            CallData::Send(input) => assert_eq!((input.len(), 0), lengths),
            CallData::Receive(output) => assert_eq!((0, output.len()), lengths),
            CallData::Exchange(input, output) => assert_eq!((input.len(), output.len()), lengths),
            CallData::InPlace(whole) => assert_eq!(whole.len(), spec.bytes),
        }
        Self { spec, data }
    }

    pub fn barrier() -> Self {
        Self::new(CallSpec::barrier(), CallData::Send(&[]))
    }

    /// This party's input: the bytes of `spec.gives`.
    pub(crate) fn input(&self) -> &[u8] {
        match &self.data {
            CallData::Send(input) | CallData::Exchange(input, _) => input,
            CallData::InPlace(whole) => &whole[self.spec.gives.clone()],
            CallData::Receive(_) => &[],
        }
    }

    /// The payload of the round that carries `span`. The payload is empty if this party has no input in
    /// `span`.
    pub(crate) fn payload<'b>(&'b self, span: Range<usize>, padded: &'b mut Vec<u8>) -> &'b [u8] {
        let Some((in_span, in_input)) = overlap(&span, &self.spec.gives) else {
            return &[];
        };
        let part = &self.input()[in_input];
        if part.len() == span.len() {
            return part;
        }
        padded.clear();
        padded.resize(span.len(), 0);
        padded[in_span].copy_from_slice(part);
        padded
    }

    /// Copies a round's result to the output. In place, this overwrites the round's input, which is safe
    /// because a round that has a result is never sent again.
    pub(crate) fn deliver(&mut self, span: Range<usize>, result: &[u8]) {
        let output = match &mut self.data {
            CallData::Receive(output) | CallData::Exchange(_, output) => output,
            CallData::InPlace(whole) => &mut whole[self.spec.takes.clone()],
            CallData::Send(_) => return,
        };
        if let Some((in_span, in_output)) = overlap(&span, &self.spec.takes) {
            output[in_output].copy_from_slice(&result[in_span]);
        }
    }
}

/// What two ranges have in common, counted from the start of each.
fn overlap(a: &Range<usize>, b: &Range<usize>) -> Option<(Range<usize>, Range<usize>)> {
    let (start, end) = (a.start.max(b.start), a.end.min(b.end));
    let within = |range: &Range<usize>| start - range.start..end - range.start;
    (start < end).then(|| (within(a), within(b)))
}
