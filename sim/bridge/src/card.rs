//! Drives the core's streams and its AXI-Lite port, cycle by cycle.

use std::collections::VecDeque;
use std::io;

use netfold_wire::frame::{BEAT, MAX_FRAME};
use netfold_wire::registers::{CLOCK, PORTS, Registers};

use crate::ffi::Core;

const ALL_PORTS: u8 = (1 << PORTS) - 1;
const RESET_CYCLES: usize = 4;
/// Cycles from offering a write until the register holds it.
const WRITE_CYCLES: u64 = 2;
/// Longer than the sweep of the rule table that follows a reset.
const PATIENCE: usize = 10_000;

/// A frame that left the card.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sent {
    pub port: u8,
    /// The cycle of its first beat.
    pub cycle: u64,
    /// The low 32 bits of `tuser` on that beat.
    pub user: u32,
    pub frame: Vec<u8>,
}

#[derive(Default)]
struct Port {
    arriving: VecDeque<Vec<u8>>,
    /// Bytes of the first arriving frame that the core has taken.
    taken: usize,
    leaving: Vec<u8>,
    leaving_since: u64,
    leaving_user: u32,
}

/// A Verilated card, just out of reset. Reading or writing a register clocks it.
pub struct Card {
    core: Core,
    cycle: u64,
    ports: [Port; PORTS],
    /// The ports with a frame to give the core, and those of them that may give a beat now.
    arriving: u8,
    flowing: u8,
    sent: VecDeque<Sent>,
    writing: bool,
}

impl Default for Card {
    fn default() -> Self {
        let mut core = Core::new();
        (0..RESET_CYCLES).for_each(|_| core.cycle());
        core.inputs.running = true;
        core.inputs.tx_ready = ALL_PORTS;
        Self {
            core,
            cycle: 0,
            ports: Default::default(),
            arriving: 0,
            flowing: ALL_PORTS,
            sent: VecDeque::new(),
            writing: false,
        }
    }
}

impl Card {
    /// The cycle that [`Self::tick`] runs next.
    pub fn cycle(&self) -> u64 {
        self.cycle
    }

    /// Queues a frame for a port, which gives the core one beat a cycle.
    pub fn feed(&mut self, port: u8, frame: Vec<u8>) {
        assert!(!frame.is_empty(), "a stream cannot carry an empty frame");
        self.ports[usize::from(port)].arriving.push_back(frame);
        self.arriving |= 1 << port;
    }

    /// Bytes fed to a port that the core has not taken yet.
    pub fn backlog(&self, port: u8) -> usize {
        let port = &self.ports[usize::from(port)];
        port.arriving.iter().map(Vec::len).sum::<usize>() - port.taken
    }

    /// From now on, only the ports in `rx` give beats and only those in `tx` take them.
    pub fn throttle(&mut self, rx: u8, tx: u8) {
        self.flowing = rx & ALL_PORTS;
        self.core.inputs.tx_ready = tx & ALL_PORTS;
    }

    pub fn poll_sent(&mut self) -> Option<Sent> {
        self.sent.pop_front()
    }

    /// Whether clocking would change nothing but the time.
    pub fn is_idle(&self) -> bool {
        self.core.outputs.idle && self.arriving == 0 && !self.writing
    }

    /// Moves time forward without clocking, and tells the card through its CLOCK register.
    pub fn skip_to(&mut self, cycle: u64) {
        if cycle > self.cycle && !self.writing {
            self.cycle = cycle;
            self.start_write(CLOCK, (cycle + WRITE_CYCLES) as u32);
        }
    }

    pub fn tick(&mut self) {
        self.give_beats();
        self.take_beats();
        let (inputs, outputs) = (&self.core.inputs, &self.core.outputs);
        let still_writing = inputs.write && !outputs.awready;
        let still_reading = inputs.read && !outputs.arready;
        self.writing &= !outputs.bvalid;
        self.core.cycle();
        self.core.inputs.write = still_writing;
        self.core.inputs.read = still_reading;
        self.cycle += 1;
    }

    fn give_beats(&mut self) {
        let valid = self.arriving & self.flowing;
        self.core.inputs.rx_valid = valid;
        self.core.inputs.rx_last = 0;
        for index in ports_in(valid) {
            let port = &mut self.ports[index];
            let rest = &port.arriving[0][port.taken..];
            let last = rest.len() <= BEAT;
            self.core.set_rx(index, &rest[..rest.len().min(BEAT)]);
            self.core.inputs.rx_last |= u8::from(last) << index;
            if self.core.outputs.rx_ready >> index & 1 == 0 {
                continue;
            }
            port.taken += BEAT;
            if last {
                port.taken = 0;
                port.arriving.pop_front();
                self.arriving &= !(u8::from(port.arriving.is_empty()) << index);
            }
        }
    }

    fn take_beats(&mut self) {
        for index in ports_in(self.core.outputs.tx_valid & self.core.inputs.tx_ready) {
            let port = &mut self.ports[index];
            if port.leaving.is_empty() {
                port.leaving.reserve(MAX_FRAME);
                port.leaving_since = self.cycle;
                port.leaving_user = self.core.tx_user(index);
            }
            port.leaving.extend_from_slice(self.core.tx(index));
            if self.core.outputs.tx_last >> index & 1 == 1 {
                self.sent.push_back(Sent {
                    port: index as u8,
                    cycle: port.leaving_since,
                    user: port.leaving_user,
                    frame: std::mem::take(&mut port.leaving),
                });
            }
        }
    }

    fn start_write(&mut self, address: u16, value: u32) {
        self.core.inputs.awaddr = address & 0xfff;
        self.core.inputs.wdata = value;
        self.core.inputs.write = true;
        self.writing = true;
    }

    fn tick_until(&mut self, done: impl Fn(&Self) -> bool) -> io::Result<()> {
        for _ in 0..PATIENCE {
            if done(self) {
                return Ok(());
            }
            self.tick();
        }
        let message = "the card did not answer a register access";
        Err(io::Error::new(io::ErrorKind::TimedOut, message))
    }
}

impl Registers for Card {
    fn read(&mut self, address: u16) -> io::Result<u32> {
        self.core.inputs.araddr = address & 0xfff;
        self.core.inputs.read = true;
        self.tick_until(|card| card.core.outputs.rvalid)?;
        let value = self.core.outputs.rdata;
        self.tick();
        Ok(value)
    }

    fn write(&mut self, address: u16, value: u32) -> io::Result<()> {
        self.tick_until(|card| !card.writing)?;
        self.start_write(address, value);
        self.tick_until(|card| !card.writing)
    }
}

fn ports_in(mut mask: u8) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let port = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(port)
    })
}
