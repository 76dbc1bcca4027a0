//! `netfold_registers`: the settings, the counters, and the commands to the tables.

use std::io;

use netfold_wire::codec::{Element, Header};
use netfold_wire::registers::{self as reg, Command, DATA_WORDS, DMA_PORT, PORTS, Registers};
use netfold_wire::tables::{RULES, Rule, SLOTS, Words};
use netfold_wire::{AttachedPort, Op, Station};

use super::CardModel;
use super::slot::SlotState;

pub struct RuleEntry {
    words: Words,
    pub rule: Option<Rule>,
}

/// The registers below the counters, by address.
pub struct Settings([u32; reg::COUNTERS as usize / 4]);

impl Default for Settings {
    fn default() -> Self {
        let mut settings = Self([0; _]);
        settings.set(reg::ID, reg::ID_VALUE);
        settings.set(reg::VERSION, reg::VERSION_VALUE);
        settings.set(reg::HOLD_OFF, reg::DEFAULT_HOLD_OFF);
        (0..PORTS).for_each(|port| settings.set(reg::word(reg::PACE, port), reg::DEFAULT_PACE));
        settings
    }
}

impl Settings {
    pub fn get(&self, address: u16) -> u32 {
        self.0[usize::from(address / 4)]
    }

    fn set(&mut self, address: u16, value: u32) {
        self.0[usize::from(address / 4)] = value;
    }

    fn data(&mut self) -> &mut Words {
        let words = self.0[usize::from(reg::DATA / 4)..].first_chunk_mut::<DATA_WORDS>();
        words.expect("the data registers lie below the counters")
    }

    pub fn station(&self) -> Station {
        let [a, b, c, d] = self.get(reg::MAC_LOW).to_le_bytes();
        let [e, f, ..] = self.get(reg::MAC_HIGH).to_le_bytes();
        Station {
            mac: [a, b, c, d, e, f],
            ip: self.get(reg::IP).to_le_bytes().into(),
        }
    }

    /// The ports that are on a plain switch, as a mask.
    pub fn attached(&self) -> u8 {
        (self.get(reg::ATTACHED) % (1 << DMA_PORT)) as u8
    }

    pub fn attached_port(&self, port: usize) -> Option<AttachedPort> {
        let card = (self.get(reg::ATTACHED) >> DMA_PORT) as usize % AttachedPort::MAX_CARDS;
        (self.attached() >> port & 1 == 1).then(|| AttachedPort::new(card, port as u8))
    }
}

impl Registers for CardModel {
    fn read(&mut self, address: u16) -> io::Result<u32> {
        Ok(match address.checked_sub(reg::COUNTERS) {
            Some(offset) => *self.counters.get(usize::from(offset / 4)).unwrap_or(&0),
            None if address == reg::CLOCK => self.cycle as u32,
            None => self.settings.get(address),
        })
    }

    fn write(&mut self, address: u16, value: u32) -> io::Result<()> {
        match address {
            reg::COMMAND => {
                let command = Command::ALL.get((value >> 16) as usize % 8);
                command.inspect(|&&command| self.command(command, value as usize % (2 * RULES)));
                let done = self.settings.get(address).wrapping_add(1);
                self.settings.set(address, done);
            }
            reg::HOLD_OFF..reg::COUNTERS => self.settings.set(address, value),
            _ => {}
        }
        Ok(())
    }
}

impl CardModel {
    fn command(&mut self, command: Command, index: usize) {
        self.lookup.pass_command();
        let (data, slot) = (self.settings.data(), (index % SLOTS) as u16);
        match command {
            Command::WriteRule => {
                let (words, rule) = (*data, Rule::from_words(index % RULES, data));
                self.rules.insert(index, RuleEntry { words, rule });
            }
            Command::ReadRule => {
                *data = self.rules.get(&index).map_or([0; _], |entry| entry.words);
            }
            Command::ClearSlot => drop(self.slots.remove(&slot)),
            Command::ReadSlot => {
                let summary = self.slots.get(&slot).map(SlotState::summary);
                *data = summary.map_or([0; _], |summary| summary.words());
            }
            Command::ClearRules => self.rules.clear(),
            Command::Emit => {
                let Rule { group, sender, .. } = Rule::from_words(0, data).unwrap_or_default();
                let header = Header {
                    group,
                    sender,
                    round: 0,
                    op: Op::ALL[0],
                    element: Element::ALL[0],
                    marked: false,
                    mismatch: false,
                };
                self.queue_job(self.cycle, header, &[], 1);
            }
        }
    }
}
