//! A card's registers and rule table, with no datapath behind them.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use netfold_controller::agent::{Access, Ioctl, READ};
use netfold_wire::registers::{self as reg, Command, DATA_WORDS, PORTS, Registers};
use netfold_wire::tables::{RULES, Rule, Words};

pub struct State {
    registers: [u32; 1024],
    rules: BTreeMap<usize, Words>,
    /// A mask of the ports that receive nothing. The other ports receive frames all the time.
    pub silent_ports: u8,
}

impl State {
    /// The card's rules for netfold's frames.
    pub fn rules(&mut self) -> impl Iterator<Item = &mut Words> {
        (self.rules.range_mut(..RULES))
            .filter_map(|(&index, words)| Rule::from_words(index, words).and(Some(words)))
    }

    fn command(&mut self, word: u32) {
        let index = word as usize % (2 * RULES);
        let data = &mut self.registers[usize::from(reg::DATA / 4)..][..DATA_WORDS];
        match Command::ALL.get(word as usize >> 16) {
            Some(Command::WriteRule) => drop(self.rules.insert(index, data.try_into().unwrap())),
            Some(Command::ReadRule) => {
                data.copy_from_slice(self.rules.get(&index).unwrap_or(&Words::default()));
            }
            // Odd slots hold their first round, with inputs that vary.
            Some(Command::ReadSlot) => {
                data.copy_from_slice(&[index as u32 % 8, 0, index as u32 % 2 * 0b1101, 0, 0]);
            }
            Some(Command::ClearRules) => self.rules.clear(),
            _ => {}
        }
    }
}

/// A mock card. Clones share one state.
#[derive(Clone)]
pub struct MockCard(Arc<Mutex<State>>);

/// A port that is not silent has heard this many frames between two readings, which is more than any probe sends.
const FRAMES_PER_READ: u32 = 100;

impl MockCard {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(State {
            registers: [0; _],
            rules: BTreeMap::new(),
            silent_ports: 0,
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

impl Registers for MockCard {
    fn read(&mut self, address: u16) -> io::Result<u32> {
        let (mut state, index) = (self.state(), usize::from(address / 4));
        let port = address.wrapping_sub(reg::heard(0)) / 4;
        if usize::from(port) < PORTS && state.silent_ports >> port & 1 == 0 {
            state.registers[index] = state.registers[index].wrapping_add(FRAMES_PER_READ);
        }
        Ok(match address {
            reg::ID => reg::ID_VALUE,
            reg::VERSION => reg::VERSION_VALUE,
            _ => state.registers[index],
        })
    }

    fn write(&mut self, address: u16, mut value: u32) -> io::Result<()> {
        let (mut state, index) = (self.state(), usize::from(address / 4));
        if address == reg::COMMAND {
            state.command(value);
            value = state.registers[index] + 1;
        }
        state.registers[index] = value;
        Ok(())
    }
}

impl Ioctl for MockCard {
    fn ioctl(&mut self, request: u32, access: &mut Access) -> io::Result<()> {
        let address = access.address.try_into().unwrap();
        match request {
            READ => self.read(address).map(|value| access.value = value),
            _ => self.write(address, access.value),
        }
    }
}
