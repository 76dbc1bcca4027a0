//! One member's part in one collective.

use std::ops::Range;

use netfold_wire::{Element, Op};

/// What a member gives and takes. Every member's slices have one length.
pub enum Data<'a> {
    Send(&'a [u8]),
    Receive(&'a mut [u8]),
    Exchange(&'a [u8], &'a mut [u8]),
    InPlace(&'a mut [u8]),
}

pub struct Call<'a> {
    pub(crate) op: Op,
    pub(crate) element: Element,
    /// The member that alone sends a payload, in a Bcast.
    pub(crate) root: Option<usize>,
    data: Data<'a>,
}

impl<'a> Call<'a> {
    pub fn barrier() -> Self {
        Self::reduce(Op::Copy, Element::U32, Data::Send(&[]))
    }

    /// Member `root` sends, and all the others receive.
    pub fn bcast(root: usize, data: Data<'a>) -> Self {
        Self {
            root: Some(root),
            ..Self::reduce(Op::Copy, Element::U32, data)
        }
    }

    /// All send, and those that want the result receive too.
    pub fn reduce(op: Op, element: Element, data: Data<'a>) -> Self {
        let root = None;
        Self {
            op,
            element,
            root,
            data,
        }
    }

    pub fn bytes(&self) -> usize {
        match &self.data {
            Data::Send(bytes) | Data::Exchange(bytes, _) => bytes.len(),
            Data::Receive(bytes) | Data::InPlace(bytes) => bytes.len(),
        }
    }

    pub(crate) fn only_receives(&self) -> bool {
        matches!(self.data, Data::Receive(_))
    }

    pub(crate) fn input(&self, span: Range<usize>) -> &[u8] {
        match &self.data {
            Data::Send(bytes) | Data::Exchange(bytes, _) => &bytes[span],
            Data::InPlace(bytes) => &bytes[span],
            Data::Receive(_) => &[],
        }
    }

    /// In place this overwrites a round's input, which is never sent again once it has a result.
    pub(crate) fn deliver(&mut self, span: Range<usize>, result: &[u8]) {
        if let Data::Receive(bytes) | Data::Exchange(_, bytes) | Data::InPlace(bytes) =
            &mut self.data
        {
            bytes[span].copy_from_slice(result);
        }
    }
}
