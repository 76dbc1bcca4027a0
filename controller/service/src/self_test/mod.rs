//! Tests one card from the machine that holds it, through its registers and its DMA port.
//!
//! The test overwrites the card's tables, and leaves them empty.

mod arithmetic;
mod banks;
mod exchange;
mod ports;
mod tables;

use std::io;
use std::time::Duration;

use netfold_wire::codec::Element;
use netfold_wire::registers::{self as reg, Registers};
use netfold_wire::{Label, Op, Station};
use rand::SeedableRng;
use rand::rngs::SmallRng;

use crate::card;
use crate::doctor::Finding;

/// The sender of every frame that comes back to the host.
pub const ANSWER: Label = Label(0x7f_fffd);
const NO_ADDRESS: Station = Station {
    mac: [0; 6],
    ip: std::net::Ipv4Addr::UNSPECIFIED,
};
const CLOCK_TIME: Duration = Duration::from_millis(500);
/// By how much of its rate a clock may be off.
const CLOCK_TOLERANCE: f64 = 0.01;

/// A card, as the machine that holds it reaches it.
pub trait LocalCard: Registers {
    /// Sends an Ethernet frame by the DMA port.
    fn send(&mut self, frame: &[u8]) -> io::Result<()>;
    /// The next frame from the DMA port to the address of [`ANSWER`], if one comes in time.
    fn receive(&mut self, timeout: Duration) -> io::Result<Option<Vec<u8>>>;
    /// The machine's own clock.
    fn now(&self) -> Duration;
}

/// The CPU's arithmetic: folds the last argument into the one before it.
pub type Fold = fn(Op, Element, &mut [u8], &[u8]);

/// What the test has measured, in the terms of `netfold bench`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measurements {
    pub clock_mhz: f64,
    /// Needs a cable that brings a port's frames back.
    pub link: Option<LinkMeasurements>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LinkMeasurements {
    pub mac_us: f64,
    pub gigabits: f64,
}

impl Measurements {
    pub fn bench_options(&self) -> String {
        let link = self.link.map(|link| {
            format!(
                " --mac {:.2}us --link-rate {:.0}Gbps",
                link.mac_us, link.gigabits
            )
        });
        format!(
            "--clock {:.0}MHz{}",
            self.clock_mhz,
            link.unwrap_or_default()
        )
    }
}

pub struct SelfTest<'a, C> {
    card: &'a mut C,
    report: &'a mut dyn FnMut(Finding),
    rng: SmallRng,
}

/// Whether a controller has set the card up, so that a test would break jobs or the hosts' network.
pub fn is_in_use(card: &mut impl Registers) -> io::Result<bool> {
    Ok(card.read(reg::FLOOD)? != 0
        || card.read(reg::ATTACHED)? != 0
        || !card::rules(card)?.is_empty())
}

impl<'a, C: LocalCard> SelfTest<'a, C> {
    /// `report` gets each finding as it is made.
    pub fn new(card: &'a mut C, report: &'a mut dyn FnMut(Finding)) -> Self {
        let rng = SmallRng::seed_from_u64(0);
        Self { card, report, rng }
    }

    /// `source` is the checksum of the RTL that the card should have. Returns `None` if the clock stands still.
    pub fn run(mut self, source: u32, fold: Fold) -> io::Result<Option<Measurements>> {
        self.reset()?;
        let outcome = self.run_tests(source, fold);
        let reset = self.reset();
        outcome.and_then(|measurements| reset.map(|()| measurements))
    }

    fn run_tests(&mut self, source: u32, fold: Fold) -> io::Result<Option<Measurements>> {
        self.check_source(source)?;
        let board = self.card.read(reg::BOARD)?;
        let clock_mhz = self.measure_clock((board >> 16).into())?;
        let mut link = None;
        if self.test_tables()?
            && self.test_dma()?
            && let Some(slot) = self.test_banks()?
        {
            self.test_arithmetic(slot, fold)?;
            link = self.test_ports(board as u8, clock_mhz)?;
        }
        Ok((clock_mhz >= 1.0).then_some(Measurements { clock_mhz, link }))
    }

    fn reset(&mut self) -> io::Result<()> {
        self.card.write(reg::FLOOD, 0)?;
        card::attach(self.card, 0, 0)?;
        card::identify(self.card, NO_ADDRESS)
    }

    fn check_source(&mut self, expected: u32) -> io::Result<()> {
        let (source, commit) = (self.card.read(reg::SOURCE)?, self.card.read(reg::COMMIT)?);
        let commit = (commit != 0).then(|| format!(", at commit {commit:08x}"));
        let built = format!(
            "source: built from RTL with the checksum {source:08x}{}",
            commit.unwrap_or_default()
        );
        (self.report)(match source {
            _ if source == expected => Finding::Good(format!("{built}, which is this netfold's")),
            0 => Finding::Unknown(
                "source: the bitstream was not built through hw/boards/netfold.tcl".into(),
            ),
            _ => Finding::Fault(format!("{built}, but this netfold's has {expected:08x}")),
        });
        Ok(())
    }

    fn measure_clock(&mut self, expected_mhz: f64) -> io::Result<f64> {
        let (began, first) = self.read_clock()?;
        self.discard_frames(CLOCK_TIME)?;
        let (ended, last) = self.read_clock()?;
        let mhz = f64::from(last.wrapping_sub(first)) / (ended - began).as_secs_f64() / 1e6;
        let is_right = (mhz / expected_mhz - 1.0).abs() < CLOCK_TOLERANCE;
        (self.report)(match is_right {
            true => Finding::Good(format!("clock: {mhz:.1} MHz")),
            false => Finding::Fault(format!(
                "clock: {mhz:.1} MHz, but the wrapper is made for {expected_mhz} MHz"
            )),
        });
        Ok(mhz)
    }

    /// The machine's clock and the card's, from the quickest of a few readings.
    fn read_clock(&mut self) -> io::Result<(Duration, u32)> {
        let mut best = (Duration::MAX, (Duration::ZERO, 0));
        for _ in 0..16 {
            let (before, cycles) = (self.card.now(), self.card.read(reg::CLOCK)?);
            let taken = self.card.now() - before;
            best = best.min((taken, (before + taken / 2, cycles)));
        }
        Ok(best.1)
    }
}
