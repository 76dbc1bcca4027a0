//! One member's part in one collective.

use std::ops::Range;

use netfold_wire::frame::MAX_PAYLOAD;
use netfold_wire::{Element, Op};

/// What a member gives and takes. Every member's slices have one length.
pub enum Data<'a> {
    Send(&'a [u8]),
    Receive(&'a mut [u8]),
    Exchange(&'a [u8], &'a mut [u8]),
    InPlace(&'a mut [u8]),
}

pub struct Call<'a> {
    pub op: Op,
    pub element: Element,
    pub data: Data<'a>,
}

impl<'a> Call<'a> {
    pub fn barrier() -> Self {
        Self::bcast(Data::Send(&[]))
    }

    /// The root sends, and all the others receive.
    pub fn bcast(data: Data<'a>) -> Self {
        Self::reduce(Op::Copy, Element::U32, data)
    }

    /// All send, and those that want the result receive too.
    pub fn reduce(op: Op, element: Element, data: Data<'a>) -> Self {
        Self { op, element, data }
    }

    pub fn bytes(&self) -> usize {
        match &self.data {
            Data::Send(bytes) | Data::Exchange(bytes, _) => bytes.len(),
            Data::Receive(bytes) | Data::InPlace(bytes) => bytes.len(),
        }
    }

    pub fn rounds(&self) -> usize {
        self.bytes().div_ceil(MAX_PAYLOAD).max(1)
    }

    /// The bytes that the call's `index`th round carries.
    pub(crate) fn span(&self, index: usize) -> Range<usize> {
        index * MAX_PAYLOAD..self.bytes().min((index + 1) * MAX_PAYLOAD)
    }

    pub(crate) fn input(&self, index: usize) -> &[u8] {
        match &self.data {
            Data::Send(bytes) | Data::Exchange(bytes, _) => &bytes[self.span(index)],
            Data::InPlace(bytes) => &bytes[self.span(index)],
            Data::Receive(_) => &[],
        }
    }

    /// In place this overwrites the round's input, which is never sent again once it has a result.
    pub(crate) fn deliver(&mut self, index: usize, result: &[u8]) {
        let span = self.span(index);
        if let Data::Receive(bytes) | Data::Exchange(_, bytes) | Data::InPlace(bytes) =
            &mut self.data
        {
            bytes[span].copy_from_slice(result);
        }
    }
}
