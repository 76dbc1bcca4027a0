//! Which of the cards' ops and elements stand for one of MPI's ops on a datatype.

use netfold_abi::{Buffer, Handle, Kind, Mpi};
use netfold_wire::tally::Reason;
use netfold_wire::{Element, Op};

use crate::job::{Input, Output};

#[derive(Clone, Copy)]
pub struct Folding {
    pub op: Op,
    pub element: Element,
    /// The bytes of one item on the wire.
    pub item: usize,
    pair: Option<Pair>,
}

impl Folding {
    /// What MPI does not allow is left to the library, to refuse or to do in its own way.
    pub fn of(mpi: &Mpi, op: Handle, buffer: &Buffer) -> Result<Self, Reason> {
        let op = mpi.op(op).ok_or(Reason::UnsupportedOp)?;
        let kind = mpi.kind(buffer).filter(|known| allows(known.0, op));
        let folding = kind.and_then(|(kind, size)| Self::new(op, kind, size));
        folding.ok_or(Reason::UnsupportedDatatype)
    }

    fn new(op: Op, kind: Kind, size: usize) -> Option<Self> {
        use Kind::*;
        let pair = match kind {
            IntegerAndInt | FloatAndInt => Some((size.checked_sub(4)?, 4)),
            TwoIntegers | TwoFloats => Some((size / 2, size / 2)),
            _ => None,
        };
        let pair = pair.map(|(value, index)| Pair {
            value,
            index,
            index_is_float: kind == TwoFloats,
        });
        let width = pair.map_or(if kind == Complex { size / 2 } else { size }, Pair::width);
        let choices = match kind {
            Float | Complex | FloatAndInt | TwoFloats => &[Element::F64, Element::F32][..],
            Unsigned | Logical | Byte => &[Element::U64, Element::U32, Element::U16, Element::U8],
            _ => &[Element::I32, Element::I64, Element::I16, Element::I8],
        };
        Some(Self {
            op,
            element: *choices.iter().find(|element| element.size() == width)?,
            item: pair.map_or(size, |_| 2 * width),
            pair,
        })
    }

    /// Whether items lie in memory as they do on the wire.
    pub fn is_plain(&self) -> bool {
        self.pair.is_none()
    }

    pub fn read(&self, buffer: Buffer, items: usize) -> Option<Input> {
        let Some(pair) = self.pair else {
            return buffer.bytes(items * self.item).map(Input::from);
        };
        let mut wire = Vec::with_capacity(items * self.item);
        for item in buffer.bytes(pair.span(items))?.chunks(self.item) {
            let (value, index) = item.split_at(pair.width());
            for number in [
                signed(&value[..pair.value]),
                pair.ordered(signed(&index[..pair.index])),
            ] {
                wire.extend(&number.to_le_bytes()[..pair.width()]);
            }
        }
        Some(wire.into())
    }

    pub fn output(&self, buffer: Buffer, items: usize) -> Option<Output> {
        let size = self.item;
        let Some(pair) = self.pair else {
            return buffer.bytes_mut(items * size).map(Output::Direct);
        };
        let memory = buffer.bytes_mut(pair.span(items))?;
        Some(Output::staged(items * size, move |_, wire| {
            for (item, result) in memory.chunks_mut(size).zip(wire.chunks(size)) {
                let index = pair.ordered(signed(&result[pair.width()..]));
                item[..pair.value].copy_from_slice(&result[..pair.value]);
                item[pair.width()..][..pair.index]
                    .copy_from_slice(&index.to_le_bytes()[..pair.index]);
            }
            Ok(())
        }))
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

/// The bytes of a value and of its index. In memory each has the room of the wider, and on the wire
/// the narrower is extended to fill it.
#[derive(Clone, Copy)]
struct Pair {
    value: usize,
    index: usize,
    index_is_float: bool,
}

impl Pair {
    fn width(self) -> usize {
        self.value.max(self.index)
    }

    /// The last item's padding need not be the program's memory.
    fn span(self, items: usize) -> usize {
        (items * 2 * self.width()).saturating_sub(self.width() - self.index)
    }

    /// Between the bits of a float, and an integer that has its order. It is its own inverse.
    fn ordered(self, index: i64) -> i64 {
        let magnitude = i64::MAX >> (64 - 8 * self.index);
        if self.index_is_float && index < 0 {
            index ^ magnitude
        } else {
            index
        }
    }
}

fn signed(bytes: &[u8]) -> i64 {
    let mut word = [0; 8];
    word[8 - bytes.len()..].copy_from_slice(bytes);
    i64::from_le_bytes(word) >> (64 - 8 * bytes.len())
}
