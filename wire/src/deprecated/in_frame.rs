//! The frame of the releases whose `Element` had no 16-bit floats, and could not gain any.

use serde::{Deserialize, Serialize};

use crate::{FrameError, Label, Op, Station, codec};

named_enum! {
    #[deprecated(note = "`codec::Element` has 16-bit floats too")]
    #[derive(Serialize, Deserialize)]
    Element {
        I32 = "i32",
        U32 = "u32",
        I64 = "i64",
        U64 = "u64",
        F32 = "f32",
        F64 = "f64",
        I8 = "i8",
        U8 = "u8",
        I16 = "i16",
        U16 = "u16",
    }
}

impl Element {
    pub const fn size(self) -> usize {
        codec::Element::ALL[self as usize].size()
    }
}

impl From<Element> for codec::Element {
    fn from(old: Element) -> Self {
        Self::ALL[old as usize]
    }
}

#[deprecated(note = "moved to `codec`")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Header {
    pub group: u64,
    pub sender: Label,
    pub round: u32,
    pub op: Op,
    pub element: Element,
    pub marked: bool,
    pub mismatch: bool,
}

#[deprecated(note = "moved to `codec`")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub header: Header,
    pub payload: &'a [u8],
}

impl<'a> From<Frame<'a>> for codec::Frame<'a> {
    fn from(Frame { header, payload }: Frame<'a>) -> Self {
        let header = codec::Header {
            group: header.group,
            sender: header.sender,
            round: header.round,
            op: header.op,
            element: header.element.into(),
            marked: header.marked,
            mismatch: header.mismatch,
        };
        Self { header, payload }
    }
}

impl<'a> TryFrom<codec::Frame<'a>> for Frame<'a> {
    type Error = FrameError;

    fn try_from(codec::Frame { header, payload }: codec::Frame<'a>) -> Result<Self, FrameError> {
        let element = Element::ALL.get(header.element as usize);
        let header = Header {
            group: header.group,
            sender: header.sender,
            round: header.round,
            op: header.op,
            element: *element.ok_or(FrameError::Malformed("unknown element type"))?,
            marked: header.marked,
            mismatch: header.mismatch,
        };
        Ok(Self { header, payload })
    }
}

impl<'a> Frame<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, FrameError> {
        codec::Frame::parse(bytes)?.try_into()
    }

    pub fn parse_datagram(bytes: &'a [u8]) -> Result<Self, FrameError> {
        codec::Frame::parse_datagram(bytes)?.try_into()
    }

    pub fn emit(&self, source: Station, out: &mut Vec<u8>) {
        codec::Frame::from(*self).emit(source, out);
    }

    pub fn to_vec(&self, source: Station) -> Vec<u8> {
        codec::Frame::from(*self).to_vec(source)
    }
}
