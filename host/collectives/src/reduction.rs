//! Maps an MPI op and datatype to the cards' op and element, and converts items to and from the wire's
//! layout.

use std::ffi::c_int;

use netfold_abi::{Buffer, Handle, Kind, Mpi};
use netfold_wire::Op;
use netfold_wire::calls::Reason;
use netfold_wire::codec::Element;

use crate::job::{Input, Output, read, write};

#[derive(Clone, Copy)]
pub struct Reduction {
    pub op: Op,
    pub element: Element,
    /// The bytes of one item on the wire.
    pub item_size: usize,
    pair: Option<LocPair>,
}

impl Reduction {
    /// Fails for a combination that the cards do not fold.
    #[inline]
    pub fn of(mpi: &Mpi, op: Handle, buffer: &Buffer) -> Result<Self, Reason> {
        let op = mpi.op(op).ok_or(Reason::UnsupportedOp)?;
        let kind = mpi.kind(buffer).filter(|known| allows(known.0, op));
        let reduction = kind.and_then(|(kind, size)| Self::new(op, kind, size));
        let reduction = reduction.map(|found| match found.element {
            Element::F16 if mpi.is_bfloat16(buffer) => Self {
                element: Element::Bf16,
                ..found
            },
            _ => found,
        });
        let reduction = reduction.filter(|found| found.element.allows(op));
        reduction.ok_or(Reason::UnsupportedDatatype)
    }

    fn new(op: Op, kind: Kind, size: usize) -> Option<Self> {
        use Kind::*;
        let pair = match kind {
            IntegerAndInt | FloatAndInt => Some((size.checked_sub(4)?, 4)),
            TwoIntegers | TwoFloats => Some((size / 2, size / 2)),
            _ => None,
        };
        let pair = pair.map(|(value, index)| LocPair {
            value,
            index,
            index_is_float: kind == TwoFloats,
        });
        let scalar = if kind == Complex { size / 2 } else { size };
        let width = pair.map_or(scalar, LocPair::width);
        let choices = match kind {
            Float => &[Element::F64, Element::F32, Element::F16][..],
            Complex | FloatAndInt | TwoFloats => &[Element::F64, Element::F32],
            Unsigned | Logical | Byte => &[Element::U64, Element::U32, Element::U16, Element::U8],
            _ => &[Element::I32, Element::I64, Element::I16, Element::I8],
        };
        Some(Self {
            op,
            element: *choices.iter().find(|element| element.size() == width)?,
            item_size: pair.map_or(size, |_| 2 * width),
            pair,
        })
    }

    /// Whether items lie in memory as they do on the wire.
    pub fn has_wire_layout(&self) -> bool {
        self.pair.is_none()
    }

    /// A buffer's items, as they go on the wire.
    pub fn read(&self, mpi: &Mpi, buffer: Buffer) -> Result<Input, Reason> {
        let items = buffer.count() as usize;
        let Some(pair) = self.pair else {
            return read(mpi, buffer, items * self.item_size);
        };
        let (mut wire, packed) = (
            Vec::with_capacity(items * self.item_size),
            pair.value + pair.index,
        );
        for item in read(mpi, buffer, items * packed)?.chunks(packed) {
            let (value, index) = item.split_at(pair.value);
            for number in [sign_extend(value), pair.sortable(sign_extend(index))] {
                wire.extend(&number.to_le_bytes()[..pair.width()]);
            }
        }
        Ok(wire.into())
    }

    /// Fills a buffer with items from the wire.
    pub fn write(&self, mpi: &Mpi, wire: &[u8], buffer: Buffer) -> Result<(), c_int> {
        let Some(pair) = self.pair else {
            return write(mpi, wire, buffer);
        };
        let mut packed = Vec::with_capacity(wire.len());
        for item in wire.chunks(self.item_size) {
            let index = pair.sortable(sign_extend(&item[pair.width()..]));
            packed.extend(&item[..pair.value]);
            packed.extend(&index.to_le_bytes()[..pair.index]);
        }
        write(mpi, &packed, buffer)
    }

    pub fn output(self, mpi: &Mpi, buffer: Buffer) -> Result<Output, Reason> {
        let size = buffer.count() as usize * self.item_size;
        match self.pair {
            None => Output::to(mpi, buffer, size),
            Some(_) => Ok(Output::staged(size, move |mpi, wire| {
                self.write(mpi, wire, buffer)
            })),
        }
    }
}

fn allows(kind: Kind, op: Op) -> bool {
    use Kind::*;
    match op {
        Op::Sum => matches!(kind, Signed | Unsigned | Integer | Float | Complex),
        Op::Prod | Op::Min | Op::Max => matches!(kind, Signed | Unsigned | Integer | Float),
        Op::Land | Op::Lor | Op::Lxor => matches!(kind, Signed | Unsigned | Logical),
        Op::Band | Op::Bor | Op::Bxor => matches!(kind, Signed | Unsigned | Integer | Byte),
        Op::Minloc | Op::Maxloc => {
            matches!(kind, IntegerAndInt | FloatAndInt | TwoIntegers | TwoFloats)
        }
        Op::Copy => false,
    }
}

/// The sizes in bytes of a MINLOC or MAXLOC pair's value and index. On the wire the narrower is
/// sign-extended to the size of the wider.
#[derive(Clone, Copy)]
struct LocPair {
    value: usize,
    index: usize,
    index_is_float: bool,
}

impl LocPair {
    fn width(self) -> usize {
        self.value.max(self.index)
    }

    /// Maps the bits of a float index to an integer that sorts in the same order. The map is its own inverse.
    fn sortable(self, index: i64) -> i64 {
        let magnitude = i64::MAX >> (64 - 8 * self.index);
        let is_reversed = self.index_is_float && index < 0;
        index ^ if is_reversed { magnitude } else { 0 }
    }
}

fn sign_extend(bytes: &[u8]) -> i64 {
    let mut word = [0; 8];
    word[8 - bytes.len()..].copy_from_slice(bytes);
    i64::from_le_bytes(word) >> (64 - 8 * bytes.len())
}
