//! One part in one collective.
//!
//! Every collective folds a vector of bytes, of which each party gives a range and takes a range.

use std::ops::Range;

use netfold_wire::control::FoldScope;
use netfold_wire::{Element, Op};

/// All of a [`Call`] but its data. Parties differ only in `gives` and `takes`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallSpec {
    pub op: Op,
    pub element: Element,
    pub fold: FoldScope,
    /// The party that alone gives, in a Bcast or a Scatter.
    pub root: Option<usize>,
    pub bytes: usize,
    pub gives: Range<usize>,
    pub takes: Range<usize>,
}

impl CallSpec {
    pub fn barrier() -> Self {
        Self::fold(Op::Copy, Element::U32, 0, 0..0)
    }

    /// `root` gives the whole vector, and takes nothing. Its `takes` is `None`.
    pub fn broadcast(root: usize, bytes: usize, takes: Option<Range<usize>>) -> Self {
        Self {
            root: Some(root),
            bytes,
            gives: 0..if takes.is_none() { bytes } else { 0 },
            takes: takes.unwrap_or_default(),
            ..Self::barrier()
        }
    }

    /// All give the whole vector.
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

    /// A Scan or an Exscan, in which nothing comes before the first party.
    pub fn prefix(op: Op, element: Element, bytes: usize, fold: FoldScope, is_first: bool) -> Self {
        let takes = 0..if is_first && fold == FoldScope::Exclusive {
            0
        } else {
            bytes
        };
        Self {
            fold,
            ..Self::fold(op, element, bytes, takes)
        }
    }

    /// Whether its results have a payload.
    pub(crate) fn gets_payload(&self) -> bool {
        self.fold == FoldScope::All || !self.takes.is_empty()
    }

    /// The blocks that the parties give tile the vector. Those that share a round are padded with
    /// zeros, and folded by OR.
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

/// The bytes that are given, those that are taken, or both.
pub enum CallData<'a> {
    Send(&'a [u8]),
    Receive(&'a mut [u8]),
    Exchange(&'a [u8], &'a mut [u8]),
    /// The whole vector.
    InPlace(&'a mut [u8]),
}

pub struct Call<'a> {
    pub(crate) share: CallSpec,
    data: CallData<'a>,
}

impl<'a> Call<'a> {
    pub fn new(share: CallSpec, data: CallData<'a>) -> Self {
        let call = Self { share, data };
        let (given, taken) = match &call.data {
            CallData::Send(input) => (input.len(), 0),
            CallData::Receive(output) => (0, output.len()),
            CallData::Exchange(input, output) => (input.len(), output.len()),
            CallData::InPlace(whole) => {
                assert_eq!(whole.len(), call.share.bytes);
                return call;
            }
        };
        assert_eq!(
            (given, taken),
            (call.share.gives.len(), call.share.takes.len())
        );
        call
    }

    pub fn barrier() -> Self {
        Self::new(CallSpec::barrier(), CallData::Send(&[]))
    }

    /// The bytes of `share.gives`.
    pub(crate) fn given(&self) -> &[u8] {
        match &self.data {
            CallData::Send(input) | CallData::Exchange(input, _) => input,
            CallData::InPlace(whole) => &whole[self.share.gives.clone()],
            CallData::Receive(_) => &[],
        }
    }

    /// The payload of the round that carries `span`: none, if this party gives no byte of it.
    pub(crate) fn payload<'b>(&'b self, span: Range<usize>, padded: &'b mut Vec<u8>) -> &'b [u8] {
        let Some((in_span, in_given)) = overlap(&span, &self.share.gives) else {
            return &[];
        };
        let part = &self.given()[in_given];
        if part.len() == span.len() {
            return part;
        }
        padded.clear();
        padded.resize(span.len(), 0);
        padded[in_span].copy_from_slice(part);
        padded
    }

    /// In place this overwrites a round's input, which is never sent again once it has a result.
    pub(crate) fn deliver(&mut self, span: Range<usize>, result: &[u8]) {
        let taken = match &mut self.data {
            CallData::Receive(output) | CallData::Exchange(_, output) => output,
            CallData::InPlace(whole) => &mut whole[self.share.takes.clone()],
            CallData::Send(_) => return,
        };
        if let Some((in_span, in_taken)) = overlap(&span, &self.share.takes) {
            taken[in_taken].copy_from_slice(&result[in_span]);
        }
    }
}

/// What two ranges have in common, counted from the start of each.
fn overlap(a: &Range<usize>, b: &Range<usize>) -> Option<(Range<usize>, Range<usize>)> {
    let (start, end) = (a.start.max(b.start), a.end.min(b.end));
    (start < end).then(|| {
        (
            start - a.start..end - a.start,
            start - b.start..end - b.start,
        )
    })
}
