//! Drives the core's streams and its AXI-Lite port, cycle by cycle.

use std::collections::VecDeque;
use std::io;

use netfold_wire::Label;
use netfold_wire::frame::{BEAT, MAX_FRAME};
use netfold_wire::registers::{CLOCK, PORTS, Registers};

use crate::ffi::Core;

const ALL_PORTS: u8 = (1 << PORTS) - 1;
const RESET_CYCLES: usize = 4;
/// Cycles from offering a write until the register holds it.
const WRITE_CYCLES: u64 = 2;
/// Longer than the sweep of the rule table that follows a reset.
const REGISTER_TIMEOUT_CYCLES: usize = 10_000;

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

/// An input that a cell stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stored {
    pub cycle: u64,
    pub cell: Label,
    pub round: u32,
    /// Whether this was the last input that the slot lacked, so that the fold begins.
    pub complete: bool,
}

#[derive(Default)]
struct Port {
    rx_queue: VecDeque<Vec<u8>>,
    /// Bytes of the first queued frame that the core has accepted.
    rx_offset: usize,
    /// The frame that the core is part-way through sending.
    tx_frame: Option<Sent>,
}

/// A Verilated card, just out of reset. Reading or writing a register clocks it.
pub struct Card {
    core: Core,
    ports: [Port; PORTS],
    /// A mask of the ports that have a frame queued for the core.
    rx_pending: u8,
    /// A mask of the ports that [`Self::throttle`] allows to send beats to the core.
    rx_enabled: u8,
    sent: VecDeque<Sent>,
    /// `None` until [`Self::watch`] is called.
    stored: Option<VecDeque<Stored>>,
    writing: bool,
}

impl Default for Card {
    fn default() -> Self {
        Self::new(Core::new(false))
    }
}

impl Card {
    /// A card that can write a waveform. It simulates more slowly than the default card.
    pub fn with_waveform() -> Self {
        Self::new(Core::new(true))
    }

    fn new(mut core: Core) -> Self {
        (0..RESET_CYCLES).for_each(|_| core.cycle());
        core.inputs.rst_n = true;
        // The core leaves reset a cycle later.
        core.cycle();
        core.inputs.tx_ready = ALL_PORTS;
        Self {
            core,
            ports: Default::default(),
            rx_pending: 0,
            rx_enabled: ALL_PORTS,
            sent: VecDeque::new(),
            stored: None,
            writing: false,
        }
    }

    /// Starts recording for [`Self::poll_stored`] and, on a card made by [`Self::with_waveform`], the waveform.
    /// The waveform's time 0 is now, and each of its cycles lasts `period` picoseconds.
    pub fn watch(&mut self, period: u64) {
        self.stored = Some(VecDeque::new());
        self.core.begin_waveform(period);
    }

    pub fn poll_stored(&mut self) -> Option<Stored> {
        self.stored.as_mut()?.pop_front()
    }

    /// What has been added to the waveform since the last call, as VCD.
    pub fn poll_waveform(&mut self) -> &[u8] {
        self.core.take_waveform()
    }

    /// The cycle that [`Self::tick`] runs next.
    pub fn cycle(&self) -> u64 {
        self.core.inputs.cycle
    }

    /// Queues a frame for a port, which gives the core one beat a cycle.
    pub fn feed(&mut self, port: u8, frame: Vec<u8>) {
        assert!(!frame.is_empty(), "a stream cannot carry an empty frame");
        self.ports[usize::from(port)].rx_queue.push_back(frame);
        self.rx_pending |= 1 << port;
    }

    /// Bytes fed to a port that the core has not taken yet.
    pub fn backlog(&self, port: u8) -> usize {
        let port = &self.ports[usize::from(port)];
        port.rx_queue.iter().map(Vec::len).sum::<usize>() - port.rx_offset
    }

    /// From now on, only ports in the mask `rx` send beats to the core, and only those in `tx` accept beats.
    pub fn throttle(&mut self, rx: u8, tx: u8) {
        self.rx_enabled = rx & ALL_PORTS;
        self.core.inputs.tx_ready = tx & ALL_PORTS;
    }

    pub fn poll_sent(&mut self) -> Option<Sent> {
        self.sent.pop_front()
    }

    /// Whether clocking would change nothing but the time.
    pub fn is_idle(&self) -> bool {
        self.core.outputs.idle && self.rx_pending == 0 && !self.writing
    }

    /// Moves time forward without clocking, and tells the card through its CLOCK register.
    pub fn skip_to(&mut self, cycle: u64) {
        if cycle > self.cycle() && !self.writing {
            self.core.inputs.cycle = cycle;
            self.start_write(CLOCK, (cycle + WRITE_CYCLES) as u32);
        }
    }

    pub fn tick(&mut self) {
        self.drive_rx();
        self.collect_tx();
        let (inputs, outputs) = (&self.core.inputs, &self.core.outputs);
        let still_writing = inputs.write && !outputs.awready;
        let still_reading = inputs.read && !outputs.arready;
        self.writing &= !outputs.bvalid;
        self.core.cycle();
        self.core.inputs.write = still_writing;
        self.core.inputs.read = still_reading;
        self.core.inputs.cycle += 1;
        if let Some(stored) = &mut self.stored
            && self.core.outputs.stored
        {
            stored.push_back(Stored {
                cycle: self.core.inputs.cycle,
                cell: Label(self.core.outputs.cell),
                round: self.core.outputs.round,
                complete: self.core.outputs.complete,
            });
        }
    }

    fn drive_rx(&mut self) {
        let valid = self.rx_pending & self.rx_enabled;
        self.core.inputs.rx_valid = valid;
        self.core.inputs.rx_last = 0;
        for index in ports_in(valid) {
            let port = &mut self.ports[index];
            let rest = &port.rx_queue[0][port.rx_offset..];
            let last = rest.len() <= BEAT;
            self.core.set_rx(index, &rest[..rest.len().min(BEAT)]);
            self.core.inputs.rx_last |= u8::from(last) << index;
            if self.core.outputs.rx_ready >> index & 1 == 0 {
                continue;
            }
            port.rx_offset += BEAT;
            if last {
                port.rx_offset = 0;
                port.rx_queue.pop_front();
                self.rx_pending &= !(u8::from(port.rx_queue.is_empty()) << index);
            }
        }
    }

    fn collect_tx(&mut self) {
        for index in ports_in(self.core.outputs.tx_valid & self.core.inputs.tx_ready) {
            let tx_frame = &mut self.ports[index].tx_frame;
            let sent = tx_frame.get_or_insert_with(|| Sent {
                port: index as u8,
                cycle: self.core.inputs.cycle,
                user: self.core.tx_user(index),
                frame: Vec::with_capacity(MAX_FRAME),
            });
            sent.frame.extend_from_slice(self.core.tx(index));
            if self.core.outputs.tx_last >> index & 1 == 1 {
                self.sent.extend(tx_frame.take());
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
        for _ in 0..REGISTER_TIMEOUT_CYCLES {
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

fn ports_in(mask: u8) -> impl Iterator<Item = usize> {
    (0..PORTS).filter(move |port| mask >> port & 1 == 1)
}
