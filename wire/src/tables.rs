//! The entries of a card's rule table and slot table, as its data registers hold them.

use crate::Label;
pub use crate::deprecated::in_tables::*;
use crate::registers::DATA_WORDS;

/// The number of rules for netfold frames. The table has as many entries again, for the routes of other
/// frames.
pub const RULES: usize = 1024;
pub const SLOTS: usize = 512;
/// The most inputs that one cell has.
pub const INPUTS: usize = 4;

pub type Words = [u32; DATA_WORDS];

/// Fields and their widths, from bit 0 up.
pub(crate) const RULE_FIELDS: [(&str, usize); 15] = [
    ("group", 64),
    ("sender", Label::FIELD_BITS),
    ("valid", 1),
    ("ports", 5),
    ("store", 1),
    ("fold", 1),
    ("position", 2),
    ("inputs", INPUTS),
    ("base", SLOTS.ilog2() as usize),
    ("span", SLOTS.ilog2() as usize),
    ("emits", Label::FIELD_BITS),
    ("ask", 1),
    ("follow", 1),
    ("next", RULES.ilog2() as usize),
    ("from_host", 3),
];

pub(crate) const SLOT_FIELDS: [(&str, usize); 10] = [
    ("round", 32),
    ("emitted_at", 32),
    ("present", INPUTS),
    ("port", 3),
    ("loaded", INPUTS),
    ("length", 11),
    ("op", 4),
    ("element", 4),
    ("mismatch", 1),
    // How many results the card had queued before this slot's latest result, modulo 2^16.
    ("ticket", 16),
];

/// The widths of an entry of each table.
pub const RULE_BITS: usize = width(&RULE_FIELDS);
pub const SLOT_BITS: usize = width(&SLOT_FIELDS);

const fn width(fields: &[(&str, usize)]) -> usize {
    match fields {
        [(_, first), rest @ ..] => *first + width(rest),
        [] => 0,
    }
}

/// A cell as a card knows it: a run of slots, which each rule that feeds the cell describes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cell {
    /// The first slot, a multiple of `slots`.
    pub base: u16,
    /// Twice the window, a power of two.
    pub slots: u16,
    /// How many inputs the cell waits for. A rule that gives 0 only fills a cache: its frames never make the cell emit, and
    /// its direct copies are not stored.
    pub inputs: u8,
    /// The sender label of the cell's results.
    pub emits: Label,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Store {
    pub cell: Cell,
    pub position: u8,
    pub role: InputRole,
}

/// What a frame is to a cell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InputRole {
    Fold,
    /// An input whose payload is left out.
    #[default]
    Await,
    /// Not an input. If the frame is retransmitted and the cell has completed its round, the cell emits the
    /// result again, without the retransmitted flag. The rule forwards only retransmitted frames.
    Ask,
}

/// What a card does with one sender's frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rule {
    pub group: u64,
    pub sender: Label,
    /// The ports to forward to, as a mask. A frame never leaves by the port that it came in by.
    pub ports: u8,
    pub store: Option<Store>,
    /// The table index of another rule, which is applied to the same frame after this one.
    pub next: Option<u16>,
    /// This rule's table index, if the rule is reached through another rule's `next`.
    pub place: Option<u16>,
    /// The port by which the sender's frames come in. It is set on a member's first card, where it is the port of the
    /// member's host, and where `ports` includes it for the sake of direct copies. The card does not use this field, but
    /// stores it for a controller that restarts.
    pub from_host: Option<u8>,
}

impl Rule {
    /// The rule's index in the table. A card looks for a sender's first rule at its label modulo [`RULES`].
    pub fn index(&self) -> usize {
        self.place
            .map_or(self.sender.0 as usize % RULES, usize::from)
    }

    pub fn words(&self) -> Words {
        let store = self.store.unwrap_or_default();
        let Store { cell, role, .. } = store;
        pack(
            RULE_FIELDS,
            [
                self.group,
                self.sender.0.into(),
                1,
                self.ports.into(),
                self.store.is_some().into(),
                (role == InputRole::Fold).into(),
                store.position.into(),
                (1 << cell.inputs) - 1,
                cell.base.into(),
                cell.slots.saturating_sub(1).into(),
                cell.emits.0.into(),
                (role == InputRole::Ask).into(),
                self.next.is_some().into(),
                self.next.unwrap_or(0).into(),
                self.from_host.map_or(0, |port| port + 1).into(),
            ],
        )
    }

    /// Decodes the table entry at `index`. Returns `None` if the entry is empty.
    pub fn from_words(index: usize, words: &Words) -> Option<Self> {
        let [
            group,
            sender,
            valid,
            ports,
            store,
            fold,
            position,
            inputs,
            base,
            span,
            emits,
            ask,
            follow,
            next,
            from_host,
        ] = unpack(RULE_FIELDS, words);
        let cell = Cell {
            base: base as u16,
            slots: span as u16 + 1,
            inputs: inputs.count_ones() as u8,
            emits: Label(emits as u32),
        };
        let role = match (ask, fold) {
            (1, _) => InputRole::Ask,
            (_, 1) => InputRole::Fold,
            _ => InputRole::Await,
        };
        let position = position as u8;
        (valid == 1).then_some(Self {
            group,
            sender: Label(sender as u32),
            ports: ports as u8,
            store: (store == 1).then_some(Store {
                cell,
                position,
                role,
            }),
            next: (follow == 1).then_some(next as u16),
            place: (index != sender as usize % RULES).then_some(index as u16),
            from_host: (from_host as u8).checked_sub(1),
        })
    }
}

/// What a restarted controller cannot read from the other rules, for a member whose host is cabled to a switch. The card
/// keeps it in a rule that no frame reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemberRecord {
    pub sender: Label,
    pub host: usize,
    /// The sender of the member's results.
    pub result: Label,
}

impl MemberRecord {
    /// A rule for the index `place`, which feeds a cell of no inputs.
    pub fn rule(&self, group: u64, place: u16) -> Rule {
        let cell = Cell {
            base: (self.host / RULES) as u16,
            slots: 1,
            inputs: 0,
            emits: self.result,
        };
        Rule {
            group,
            sender: self.sender,
            store: Some(Store {
                cell,
                ..Store::default()
            }),
            next: Some((self.host % RULES) as u16),
            place: Some(place),
            ..Rule::default()
        }
    }

    /// `None` if the rule is an ordinary one.
    pub fn from_rule(rule: &Rule) -> Option<Self> {
        let cell = Some(rule.store?.cell).filter(|cell| (cell.inputs, cell.slots) == (0, 1))?;
        Some(Self {
            sender: rule.sender,
            host: usize::from(cell.base) * RULES + usize::from(rule.next?),
            result: cell.emits,
        })
    }
}

/// Sends frames that are not netfold's, addressed to `mac`, out of `port`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub mac: [u8; 6],
    pub port: u8,
}

impl Route {
    pub fn index(&self) -> usize {
        RULES + self.rule().index()
    }

    pub fn words(&self) -> Words {
        self.rule().words()
    }

    fn rule(&self) -> Rule {
        let group = (self.mac.iter().rev()).fold(0, |n, &b| n << 8 | u64::from(b));
        let hash = (0..48).step_by(10).fold(0, |hash, at| hash ^ group >> at);
        Rule {
            group,
            sender: Label(hash as u32 % RULES as u32),
            ports: 1 << self.port,
            ..Rule::default()
        }
    }
}

/// The state of the round that a slot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub round: u32,
    /// The inputs that have arrived, as a mask. Zero in a slot not used since it was cleared.
    pub present: u8,
    /// The port that the latest input came in by, or 5 if it came from a cell of this card.
    pub port: u8,
}

impl Slot {
    pub fn from_words(words: &Words) -> Self {
        let [round, _, present, port, ..] = unpack(SLOT_FIELDS, words);
        Self {
            round: round as u32,
            present: present as u8,
            port: port as u8,
        }
    }

    /// The table entry, with zeros in the fields that a `Slot` leaves out.
    pub fn words(&self) -> Words {
        let mut values = [0; _];
        values[..4].copy_from_slice(&[self.round.into(), 0, self.present.into(), self.port.into()]);
        pack(SLOT_FIELDS, values)
    }
}

fn unpack<const N: usize>(fields: [(&str, usize); N], words: &Words) -> [u64; N] {
    let mut end = 0;
    fields.map(|(_, width)| {
        let at = end;
        end += width;
        let around = words[at / 32..end.div_ceil(32)].iter().rev();
        let around = around.fold(0, |n, &word| n << 32 | u128::from(word));
        (around >> (at % 32)) as u64 & u64::MAX >> (64 - width)
    })
}

fn pack<const N: usize>(fields: [(&str, usize); N], values: [u64; N]) -> Words {
    let (mut words, mut at) = (Words::default(), 0);
    for ((_, width), value) in fields.into_iter().zip(values) {
        let bits = u128::from(value & u64::MAX >> (64 - width)) << (at % 32);
        for (word, shift) in words[at / 32..].iter_mut().zip([0, 32, 64]) {
            *word |= (bits >> shift) as u32;
        }
        at += width;
    }
    words
}
