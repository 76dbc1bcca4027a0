//! `netfold_slot_update`, the banks and `netfold_folder`: what a frame does to its slot, and the slot's result.

use netfold_driver::fold;
use netfold_wire::Op;
use netfold_wire::codec::{Element, Frame, Header};
use netfold_wire::registers::Counter;
use netfold_wire::tables::{INPUTS, InputRole, Slot, Store};

#[derive(Default)]
pub struct SlotState {
    round: u32,
    present: u8,
    port: u8,
    /// The inputs whose payloads are in `banks`, as a mask.
    loaded: u8,
    banks: [Vec<u8>; INPUTS],
    /// The op, the element and the length of the latest payload.
    format: Option<(Op, Element, usize)>,
    mismatch: bool,
    pub emitted_at: u64,
    /// How many jobs the folder had been given before the slot's latest.
    pub ticket: u64,
}

impl SlotState {
    pub fn summary(&self) -> Slot {
        Slot {
            round: self.round,
            present: self.present,
            port: self.port,
        }
    }

    /// How many ALUs the slot's payloads must go through.
    pub fn alus(&self) -> u64 {
        (self.loaded | 0b10).ilog2().into()
    }

    pub fn holds(&self, round: u32) -> bool {
        self.present != 0 && self.round == round
    }

    pub fn is_complete(&self, store: &Store) -> bool {
        self.present == (1 << store.cell.inputs) - 1
    }

    /// `Stored`, `Stale` or `Duplicate`. `None` for a frame that is no input.
    pub fn verdict(&self, store: &Store, round: u32) -> Option<Counter> {
        let is_earlier = (round.wrapping_sub(self.round) as i32) < 0;
        (store.role != InputRole::Ask).then_some(if self.present != 0 && is_earlier {
            Counter::Stale
        } else if self.holds(round) && self.present >> store.position & 1 == 1 {
            Counter::Duplicate
        } else {
            Counter::Stored
        })
    }

    pub fn store(&mut self, store: &Store, source: usize, Frame { header, payload }: &Frame) {
        if !self.holds(header.round) {
            let banks = std::mem::take(&mut self.banks);
            *self = Self {
                banks,
                ..Self::default()
            };
        }
        (self.round, self.port) = (header.round, source as u8);
        self.present |= 1 << store.position;
        self.mismatch |= header.mismatch;
        if store.role == InputRole::Fold && !payload.is_empty() {
            let format = Some((header.op, header.element, payload.len()));
            self.mismatch |= self.loaded != 0 && (header.op == Op::Copy || format != self.format);
            (self.loaded, self.format) = (self.loaded | 1 << store.position, format);
            (*payload).clone_into(&mut self.banks[usize::from(store.position)]);
        }
    }

    /// The header and the payload of the result that `cause` makes the slot emit.
    pub fn result(&self, store: &Store, cause: Header) -> (Header, Vec<u8>) {
        let (op, element, length) = self.format.unwrap_or((Op::ALL[0], Element::ALL[0], 0));
        let header = Header {
            sender: store.cell.emits,
            op,
            element,
            marked: cause.marked && store.role != InputRole::Ask,
            mismatch: self.mismatch,
            ..cause
        };
        if self.mismatch {
            return (header, vec![0; length]);
        }
        let loaded = (0..INPUTS).filter(|position| self.loaded >> position & 1 == 1);
        let mut inputs = loaded.map(|position| &self.banks[position]);
        let mut payload = inputs.next().cloned().unwrap_or_default();
        inputs.for_each(|input| fold(op, element, &mut payload, input));
        (header, payload)
    }
}
