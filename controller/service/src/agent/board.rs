//! Reliable register access on top of the boards' unreliable drivers.
//!
//! SUME's driver refuses an access that overlaps another, and reports success for a write that
//! timed out. PLUS's reports success whatever happened.

use std::io::{self, ErrorKind};
use std::time::Duration;

use netfold_wire::registers::{self as reg, Registers};

use crate::card;

/// `SIOCDEVPRIVATE` + 1 and + 2, on both boards.
pub const WRITE: u32 = 0x89f1;
pub const READ: u32 = 0x89f2;

const WINDOW: u16 = 0x1000;
/// An access that times out on SUME takes a second.
const ATTEMPTS: usize = 10;
const BUSY_WAIT: Duration = Duration::from_micros(200);
const BUSY_ATTEMPTS: usize = 5000;
/// What a read's argument holds before the ioctl, so that an ioctl that did nothing is detected.
const SENTINEL: u32 = 0x5aa5_c33c;

/// What the ioctls' `ifr_data` points to.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub address: u32,
    pub value: u32,
}

/// A board's driver.
pub trait Ioctl {
    fn ioctl(&mut self, request: u32, access: &mut Access) -> io::Result<()>;
}

impl<I: Ioctl + ?Sized> Ioctl for Box<I> {
    fn ioctl(&mut self, request: u32, access: &mut Access) -> io::Result<()> {
        (**self).ioctl(request, access)
    }
}

/// The window of the OpenNIC shell's 250 MHz box, now and in early shells.
const OPEN_NIC_BASES: [u32; 2] = [0x0010_0000, 0x0004_0000];

/// The NetFPGA boards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Sume,
    Plus,
}

impl Family {
    /// The usual address of the output port lookup's window.
    pub const fn base(self) -> u32 {
        self.bases()[0]
    }

    /// On PLUS the window is 0x10000 into the shell's second user box, which an early shell had at 0x10000.
    const fn bases(self) -> &'static [u32] {
        match self {
            Self::Sume => &[0x4402_0000],
            Self::Plus => &[0x0021_0000, 0x0002_0000],
        }
    }
}

pub struct Board<I> {
    driver: I,
    /// Whether the board's links are slower than the core, so that its ports must be paced.
    is_paced: bool,
    base: u32,
    /// The addresses at which [`Self::prepare`] looks for the card's ID.
    candidates: Vec<u32>,
}

impl<I: Ioctl> Board<I> {
    pub fn new(driver: I, family: Family, base: u32) -> Self {
        Self {
            driver,
            is_paced: family == Family::Sume,
            base,
            candidates: vec![base],
        }
    }

    /// A board whose registers are at whichever of its family's addresses has netfold's ID.
    pub fn at_any_base(driver: I, family: Family) -> Self {
        Self {
            candidates: family.bases().into(),
            ..Self::new(driver, family, family.base())
        }
    }

    /// A card with the OpenNIC shell, whose registers are at `base`, or wherever a shell has its box and netfold's ID is found.
    pub fn open_nic(driver: I, base: Option<u32>) -> Self {
        let candidates = base.map_or(OPEN_NIC_BASES.into(), |base| vec![base]);
        Self {
            driver,
            is_paced: false,
            base: candidates[0],
            candidates,
        }
    }

    /// Checks the card's ID before anything is written, then sets what depends on the board.
    pub fn prepare(&mut self) -> io::Result<()> {
        let candidates = self.candidates.clone();
        let has_id = |&base: &u32| {
            self.base = base;
            self.read(reg::ID).is_ok_and(|id| id == reg::ID_VALUE)
        };
        if candidates.len() > 1 {
            self.base = candidates
                .iter()
                .copied()
                .find(has_id)
                .unwrap_or(candidates[0]);
        }
        card::check(self)?;
        if !self.is_paced {
            (0..reg::PORTS)
                .try_for_each(|port| self.write(reg::word(reg::PACE, port), reg::UNPACED))?;
        }
        Ok(())
    }

    fn call(&mut self, request: u32, address: u16, value: u32) -> io::Result<u32> {
        if address >= WINDOW || !address.is_multiple_of(4) {
            return Err(io::Error::other(format!(
                "{address:#x} is not one of netfold's registers"
            )));
        }
        let address = self.base.wrapping_add(address.into());
        for _ in 0..BUSY_ATTEMPTS {
            let mut access = Access { address, value };
            match self.driver.ioctl(request, &mut access) {
                Err(e) if matches!(e.kind(), ErrorKind::ResourceBusy | ErrorKind::Interrupted) => {
                    std::thread::sleep(BUSY_WAIT);
                }
                outcome => return outcome.map(|()| access.value),
            }
        }
        Err(io::Error::other(
            "the driver stays busy: another program is using the registers",
        ))
    }
}

impl<I: Ioctl> Registers for Board<I> {
    fn read(&mut self, address: u16) -> io::Result<u32> {
        let mut failure = None;
        // A register may really hold the sentinel, so alternate between the sentinel and its complement.
        for preset in [SENTINEL, !SENTINEL].into_iter().cycle().take(ATTEMPTS) {
            match self.call(READ, address, preset) {
                Ok(value) if value != preset => return Ok(value),
                Err(error) if error.kind() == ErrorKind::Other => return Err(error),
                outcome => failure = outcome.err(),
            }
        }
        Err(failure
            .unwrap_or_else(|| io::Error::other(format!("register {address:#x} cannot be read"))))
    }

    fn write(&mut self, address: u16, value: u32) -> io::Result<()> {
        let expected = match address {
            reg::COMMAND => self.read(address)?.wrapping_add(1),
            _ => value,
        };
        for _ in 0..ATTEMPTS {
            self.call(WRITE, address, value)?;
            if self.read(address)? == expected {
                return Ok(());
            }
        }
        Err(io::Error::other(format!(
            "register {address:#x} does not keep what is written to it"
        )))
    }
}
