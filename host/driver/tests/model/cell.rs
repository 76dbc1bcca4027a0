//! Frames, and a cell whose slots behave as `netfold_slot_update.sv` does.

use std::fmt;

use netfold_wire::codec::{Element, Frame, Header};
use netfold_wire::frame::BEAT;
use netfold_wire::{Label, Op};

/// Two rounds before the round number wraps.
pub const FIRST_ROUND: u32 = u32::MAX - 1;

/// A frame that owns its payload, of at most one beat.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Packet {
    pub header: Header,
    length: usize,
    bytes: [u8; BEAT],
}

impl Packet {
    pub fn new(Frame { header, payload }: Frame) -> Self {
        let (length, mut bytes) = (payload.len(), [0; BEAT]);
        bytes[..length].copy_from_slice(payload);
        Self {
            header,
            length,
            bytes,
        }
    }

    pub fn frame(&self) -> Frame<'_> {
        Frame {
            header: self.header,
            payload: &self.bytes[..self.length],
        }
    }

    /// The packet's round, counted from the group's first.
    pub fn round(&self) -> u32 {
        self.header.round.wrapping_sub(FIRST_ROUND)
    }

    /// Adds bytes, which is the only arithmetic that the programs ask for.
    fn fold(mut self, other: Self) -> Self {
        let kind = |p: &Self| (p.header.op, p.header.element, p.length);
        let foldable =
            kind(&self) == kind(&other) && kind(&self) == (Op::Sum, Element::U8, self.length);
        let mismatch = self.header.mismatch || other.header.mismatch;
        if self.length == 0 {
            self = other;
        } else if other.length > 0 {
            self.header.mismatch |= !foldable;
            self.bytes = std::array::from_fn(|i| self.bytes[i].wrapping_add(other.bytes[i]));
        }
        self.header.mismatch |= mismatch;
        self
    }
}

impl fmt::Debug for Packet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mark = if self.header.marked { "!" } else { "" };
        write!(
            f,
            "round {}{mark} of {}",
            self.round(),
            self.header.sender.0
        )
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Slot {
    present: u8,
    /// The inputs so far, with the slot's round. A sum of bytes is the same in any order.
    folded: Packet,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Cell {
    label: Label,
    inputs: usize,
    slots: Vec<Option<Slot>>,
}

impl Cell {
    pub fn new(label: Label, inputs: usize, slots: usize) -> Self {
        Self {
            label,
            inputs,
            slots: vec![None; slots],
        }
    }

    /// Returns what the cell emits. Hold-off is not modelled, as a result that it suppresses is the same as a
    /// lost one.
    pub fn handle(&mut self, position: usize, mut packet: Packet) -> Option<Packet> {
        let marked = std::mem::take(&mut packet.header.marked);
        packet.header.sender = self.label;
        let (round, mine) = (packet.header.round, 1 << position);
        let index = round as usize % self.slots.len();
        let slot = &mut self.slots[index];
        let lead = slot.map(|slot| round.wrapping_sub(slot.folded.header.round) as i32);
        let (present, folded) = match (*slot, lead) {
            (_, Some(..0)) => return None,
            (Some(old), Some(0)) if old.present & mine == 0 => {
                (old.present | mine, old.folded.fold(packet))
            }
            (Some(old), Some(0)) if marked => (old.present, old.folded),
            (_, Some(0)) => return None,
            _ => (mine, packet),
        };
        *slot = Some(Slot { present, folded });
        let mut result = folded;
        result.header.marked = marked;
        (present.count_ones() as usize == self.inputs).then_some(result)
    }

    /// Whether a slot has gone on to a second round, which lies past the wrap.
    pub fn has_reused_a_slot(&self) -> bool {
        let mut slots = self.slots.iter().flatten();
        slots.any(|slot| slot.folded.round() as usize >= self.slots.len())
    }
}
