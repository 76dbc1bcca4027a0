//! The self-test on the RTL, with faults planted between the card and its host.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use netfold_bridge::Card;
use netfold_controller::card;
use netfold_controller::doctor::Finding;
use netfold_controller::self_test::{LocalCard, SelfTest, is_in_use};
use netfold_wire::codec::{Element, Frame, Header};
use netfold_wire::registers::{self as reg, Command, DMA_PORT, Registers};
use netfold_wire::{Op, Station};

const STATION: Station = Station {
    mac: [2; 6],
    ip: std::net::Ipv4Addr::UNSPECIFIED,
};
/// From a frame's last bit until the far port sees it: 0.9 µs in the MACs, and 25 ns of cable.
const MAC_AND_CABLE_CYCLES: u64 = 185;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    OtherSource,
    SlowClock,
    /// A bit of an entry reads as one.
    Table(Command, usize, usize),
    /// A bit of a slot in a bank is stuck at one.
    Bank(u8, u32, usize),
    /// A slot's payload goes to the next slot as well.
    BankAddress(u8, u32),
    /// An ALU gets a bit wrong, before the CRC is made.
    Alu(usize, Op, Element),
    /// A port's queue for other traffic, or else its buffer, flips a bit.
    Port(u8, bool),
    /// One word of a port's queue is bad, so the port itself drops one looped frame.
    QueueWord(u8),
    StalledMac(u8),
    NoisyCable(u8),
    DeadDma,
    /// The DMA port's queue flips a bit of long frames.
    DmaQueue,
}

struct StandIn {
    card: Card,
    faults: Vec<Fault>,
    /// The port that each port's cable leads to.
    cables: [Option<u8>; 4],
    on_cables: VecDeque<(u64, u8, Vec<u8>)>,
    arrived: VecDeque<Vec<u8>>,
    command: u32,
    looped: u32,
    /// The positions that have had a payload since the latest answer, as a mask.
    loaded: u8,
    /// The ports that have given their MAC a frame, as a mask.
    used_macs: u32,
}

impl StandIn {
    fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    /// In nanoseconds.
    fn period(&self) -> u128 {
        if self.has(Fault::SlowClock) { 8 } else { 5 }
    }

    fn tick(&mut self) {
        while self
            .on_cables
            .front()
            .is_some_and(|&(at, ..)| at <= self.card.cycle())
        {
            let (_, port, frame) = self.on_cables.pop_front().unwrap();
            self.card.feed(port, frame);
        }
        self.card.tick();
        while let Some(mut sent) = self.card.poll_sent() {
            self.used_macs |= u32::from(self.looped == 0) << sent.port;
            if sent.port == DMA_PORT {
                let frame = self.spoil_answer(sent.frame);
                self.arrived.push_back(frame);
            } else if let Some(far) = self.cables[usize::from(sent.port)] {
                let is_hit = self.has(Fault::NoisyCable(sent.port)) && sent.cycle % 50 == 0;
                sent.frame[66] ^= u8::from(is_hit);
                let on_wire = (sent.frame.len() as u64 + 24) * 8 / 50;
                self.on_cables.push_back((
                    sent.cycle + on_wire + MAC_AND_CABLE_CYCLES,
                    far,
                    sent.frame,
                ));
            }
        }
    }

    fn spoil_answer(&mut self, mut bytes: Vec<u8>) -> Vec<u8> {
        let (parsed, loaded) = (Frame::parse(&bytes), std::mem::take(&mut self.loaded));
        if let Ok(Frame { header, payload }) = parsed
            && self.has(Fault::Alu(
                loaded.max(1).ilog2() as usize,
                header.op,
                header.element,
            ))
        {
            let payload = &[&payload[..64], &[payload[64] ^ 1], &payload[65..]].concat();
            return Frame { header, payload }.to_vec(STATION);
        }
        let port = self.looped.trailing_zeros() as u8;
        if bytes.len() > 1000
            && (self.has(Fault::Port(port, parsed.is_err())) || self.has(Fault::DmaQueue))
        {
            bytes[999] ^= 4;
        }
        bytes
    }
}

impl Registers for StandIn {
    fn read(&mut self, address: u16) -> io::Result<u32> {
        let mut value = self.card.read(address)?;
        for &fault in &self.faults {
            match fault {
                Fault::OtherSource if address == reg::SOURCE => value = 0x1234,
                Fault::StalledMac(port) if address == reg::STALLED => {
                    value |= 1 << port & self.used_macs
                }
                Fault::Table(command, index, bit)
                    if (self.command, address)
                        == (command.word(index), reg::word(reg::DATA, bit / 32)) =>
                {
                    value |= 1 << (bit % 32);
                }
                _ => {}
            }
        }
        Ok(value)
    }

    fn write(&mut self, address: u16, value: u32) -> io::Result<()> {
        match address {
            reg::COMMAND => self.command = value,
            reg::SELF_TEST => self.looped = value & !reg::ISOLATED,
            _ => {}
        }
        self.card.write(address, value)
    }
}

impl LocalCard for StandIn {
    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut frames = vec![bytes.to_vec()];
        if let Ok(Frame {
            header,
            payload: payload @ [_, ..],
        }) = Frame::parse(bytes)
            && let Some(store) = card::rule(&mut self.card, header.sender.0 as usize % 1024)?
                .and_then(|rule| rule.store)
        {
            self.loaded |= 1 << store.position;
            let slot = u32::from(store.cell.base) | header.round & u32::from(store.cell.slots - 1);
            for &fault in &self.faults {
                match fault {
                    Fault::Bank(bank, at, bit) if (bank, at) == (store.position, slot) => {
                        let payload = &mut payload.to_vec();
                        payload[bit / 8] |= 1 << (bit % 8);
                        frames[0] = Frame { header, payload }.to_vec(STATION);
                    }
                    Fault::BankAddress(bank, at) if (bank, at) == (store.position, slot) => {
                        let header = Header {
                            round: header.round + 1,
                            ..header
                        };
                        frames.push(Frame { header, payload }.to_vec(STATION));
                    }
                    _ => {}
                }
            }
        }
        if self.has(Fault::QueueWord(self.looped.trailing_zeros() as u8))
            && Frame::parse(bytes).is_ok_and(|frame| frame.header.round == 9)
        {
            frames.push([&bytes[..60], &[!bytes[60]], &bytes[61..]].concat());
        }
        for frame in frames
            .into_iter()
            .filter(|_| !self.faults.contains(&Fault::DeadDma))
        {
            self.card.feed(DMA_PORT, frame);
        }
        while self.card.backlog(DMA_PORT) > 0 {
            self.tick();
        }
        Ok(())
    }

    fn receive(&mut self, timeout: Duration) -> io::Result<Option<Vec<u8>>> {
        let end = self.now() + timeout;
        while self.arrived.is_empty() && !(self.card.is_idle() && self.on_cables.is_empty()) {
            self.tick();
        }
        if self.arrived.is_empty() {
            self.card
                .skip_to(end.as_nanos().div_ceil(self.period()) as u64);
            (0..8).for_each(|_| self.tick());
        }
        Ok(self.arrived.pop_front())
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.card.cycle() * self.period() as u64)
    }
}

/// Returns the findings that are not good, and the options for `bench`.
fn self_test(faults: &[Fault], cables: [Option<u8>; 4]) -> (Vec<String>, String) {
    let mut board = StandIn {
        card: Card::default(),
        faults: faults.into(),
        cables,
        on_cables: VecDeque::new(),
        arrived: VecDeque::new(),
        command: 0,
        looped: 0,
        loaded: 0,
        used_macs: 0,
    };
    let checksum = std::process::Command::new("../../hw/checksum")
        .output()
        .unwrap()
        .stdout;
    let checksum = u32::from_str_radix(str::from_utf8(&checksum).unwrap().trim(), 16).unwrap();
    let mut lines = Vec::new();
    let mut report = |finding| match finding {
        Finding::Good(_) => {}
        Finding::Unknown(what) => lines.push(format!("? {what}")),
        Finding::Fault(what) => lines.push(what),
    };
    let measured = SelfTest::new(&mut board, &mut report)
        .run(checksum, netfold_driver::fold)
        .unwrap();
    assert!(!is_in_use(&mut board.card).unwrap() && board.card.read(reg::SELF_TEST).unwrap() == 0);
    (lines, measured.unwrap().bench_options())
}

#[track_caller]
fn assert_starts(lines: &[String], starts: &[&str]) {
    let agree = std::iter::zip(lines, starts).all(|(line, start)| line.starts_with(start));
    assert!(agree && lines.len() == starts.len(), "{lines:#?}");
}

#[test]
fn one_bad_word_fails_a_port_but_a_sound_card_passes_and_its_cables_give_its_conditions() {
    let cables = [None, Some(1), Some(3), Some(2)];
    let (lines, _) = self_test(&[Fault::QueueWord(0)], cables);
    assert_starts(
        &lines,
        &["port 0: its buffer, or its queue for netfold's frames"],
    );
    let (lines, options) = self_test(&[], cables);
    assert_starts(&lines, &["? port 0: no cable brings its frames back"]);
    assert_eq!(options, "--clock 200MHz --mac 0.90us --link-rate 10Gbps");
}

#[test]
fn each_planted_fault_is_named() {
    use Fault::*;
    let faults = [
        OtherSource,
        SlowClock,
        Bank(1, 0, 8 * 1439 + 7),
        Bank(1, 300, 5),
        BankAddress(3, 77),
        Alu(2, Op::Sum, Element::F64),
        Alu(3, Op::Max, Element::Bf16),
        Port(0, false),
        Port(1, true),
        StalledMac(2),
        NoisyCable(3),
    ];
    let (lines, options) = self_test(&faults, [None, None, None, Some(3)]);
    assert_starts(
        &lines,
        &[
            "source: built from RTL with the checksum 00001234, but",
            "clock: 125.0 MHz, but the wrapper is made for 200 MHz",
            "bank 1: in slot 0, byte 1439 of a payload came back wrong; slots that fail: 2",
            "bank 3: in slot 78, byte",
            "ALU 2: sum of f64: 0x",
            "ALU 3: max of bf16: 0x",
            "port 0: its buffer, or its queue for netfold's frames: a frame came back with a bad CRC",
            "port 1: its buffer, or its queue for other traffic:",
            "? port 2: its MAC takes no frames",
            "port 3: its MAC or its cable damaged",
            "? latency: it needs a loop-back cable",
        ],
    );
    assert_eq!(options, "--clock 125MHz");
}

#[test]
fn a_fault_that_other_tests_would_trip_over_is_named_alone() {
    use Fault::*;
    let tables = [
        Table(Command::ReadRule, 2047, 158),
        Table(Command::ReadSlot, 9, 40),
    ];
    assert_starts(
        &self_test(&tables, [None; 4]).0,
        &[
            "rule table: bit 158 of entry 2047 reads back wrong; entries that fail: 1",
            "slot table: bit 40 of entry 9 reads back wrong",
            "? banks, ALUs and ports",
        ],
    );
    assert_starts(
        &self_test(&[DeadDma], [None; 4]).0,
        &[
            "DMA port: the card got no sound frame",
            "? banks, ALUs and ports",
        ],
    );
    assert_starts(
        &self_test(&[DmaQueue], [None; 4]).0,
        &["the path that all banks share", "? ALUs and ports"],
    );
}
