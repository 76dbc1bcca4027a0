//! What one party (a rank or a member) sends and receives in one collective.
//!
//! Every collective folds a vector of bytes. Each party supplies one range of it and receives another.

use std::ops::Range;

use netfold_wire::Op;
use netfold_wire::codec::{Element, Frame};
use netfold_wire::control::FoldScope;
use serde::{Deserialize, Serialize};

/// Describes a [`Call`], without its data. The parties' specs differ only in `gives` and `takes`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallSpec {
    pub op: Op,
    pub element: Element,
    pub fold: FoldScope,
    /// In a Bcast or a Scatter, the only party that supplies input. With any other op than `Copy`, the only party that
    /// receives output: see [`Self::to_root`].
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

    /// A gather, in which the parties' input blocks tile the vector. Blocks that share a round are padded
    /// with zeros, and folded by OR.
    pub fn gather(bytes: usize, gives: Range<usize>, takes_all: bool) -> Self {
        let takes = 0..if takes_all { bytes } else { 0 };
        Self {
            gives,
            ..Self::fold(Op::Bor, Element::U8, bytes, takes)
        }
    }

    /// Makes a reduction or a gather one whose output only `root` receives, in a group of two members or more.
    ///
    /// The root's member then keeps its input, and folds it into the cards' result. So it has nothing to send but
    /// empty frames, and can join ahead.
    pub fn to_root(self, root: usize) -> Self {
        let root = Some(root);
        Self { root, ..self }
    }

    pub(crate) fn rooted(&self) -> Option<Root> {
        self.root.map(match self.op {
            Op::Copy => Root::Sends,
            _ => Root::Receives,
        })
    }

    /// Whether the call has a root, and this party sends only empty frames.
    pub(crate) fn only_receives(&self) -> bool {
        match self.rooted() {
            Some(Root::Sends(_)) => self.gives.is_empty(),
            Some(Root::Receives(_)) => !self.takes.is_empty(),
            None => false,
        }
    }

    /// Whether the call has a root, and this party needs nothing from the others.
    pub(crate) fn only_sends(&self) -> bool {
        self.root.is_some() && !self.only_receives()
    }

    /// Whether `result` can be that of the round that carries `span`.
    #[inline]
    pub(crate) fn expects(&self, span: &Range<usize>, Frame { header, payload }: &Frame) -> bool {
        let gets_payload = self.fold == FoldScope::All || !self.takes.is_empty();
        // A round of a Gather has no payload if only the root's block lies in it.
        let may_be_empty = || {
            let own = overlap(span, &self.gives).map_or(0, |(part, _)| part.len());
            matches!(self.rooted(), Some(Root::Receives(_)))
                && (self.op, self.element) == (Op::Bor, Element::U8)
                && own == if self.only_receives() { span.len() } else { 0 }
        };
        let same_fold = (header.op, header.element) == (self.op, self.element);
        !header.mismatch
            && match payload.len() {
                0 => !gets_payload || span.is_empty() || may_be_empty(),
                length => gets_payload && length == span.len() && same_fold,
            }
    }
}

/// The root of a call, and which way the data goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Root {
    Sends(usize),
    Receives(usize),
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
    pub fn new(spec: impl Into<CallSpec>, data: CallData<'a>) -> Self {
        let spec = spec.into();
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
    /// `span`, or keeps its input.
    pub(crate) fn payload<'b>(&'b self, span: Range<usize>, padded: &'b mut Vec<u8>) -> &'b [u8] {
        let own = overlap(&span, &self.spec.gives).filter(|_| !self.spec.only_receives());
        let Some((in_span, in_input)) = own else {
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

    /// Gives the call a round's result. A root that has kept its input folds that in.
    #[inline]
    pub(crate) fn deliver_result(&mut self, span: Range<usize>, result: &[u8], own: &mut Vec<u8>) {
        if !self.spec.only_receives() || self.spec.op == Op::Copy {
            return self.deliver(span, result);
        }
        own.clear();
        own.resize(span.len(), 0);
        if let Some((in_span, in_input)) = overlap(&span, &self.spec.gives) {
            own[in_span].copy_from_slice(&self.input()[in_input]);
        }
        if !result.is_empty() {
            crate::fold(self.spec.op, self.spec.element, own, result);
        }
        self.deliver(span, own);
    }

    /// Copies bytes of the vector to the output. In place, this overwrites the round's input, which is safe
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
