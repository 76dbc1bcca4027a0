//! Emulates a board's kernel driver, with the faults that the real drivers have.

use std::io;
use std::time::Instant;

use netfold_controller::agent::{Access, Family, Ioctl, READ, WRITE};
use netfold_wire::registers::{self as reg, Registers};
use nix::errno::Errno;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use super::network::cycles;
use crate::SharedCard;

/// The ID of the reference switch's output port lookup.
const STOCK_ID: u32 = 0x0001_da02;
/// The value read from an address that has no register.
const UNMAPPED: u32 = 0xdead_beef;

#[derive(Clone)]
pub struct EmulatedBoard {
    card: SharedCard,
    family: Family,
    /// The board answers as if the reference switch were loaded.
    pub stock: bool,
    /// How often an access is refused as busy, and how often one times out.
    pub flakiness: f64,
    rng: ChaCha8Rng,
    powered_at: Instant,
}

impl EmulatedBoard {
    pub fn new(card: SharedCard, family: Family, seed: u64) -> Self {
        Self {
            card,
            family,
            stock: false,
            flakiness: 0.0,
            rng: ChaCha8Rng::seed_from_u64(seed),
            powered_at: Instant::now(),
        }
    }

    /// Answers agents, and calls `accessed` after each access, which may have given the card work.
    pub async fn serve(
        mut self,
        listener: UnixListener,
        accessed: impl Fn() + Clone + Send + Sync + 'static,
    ) -> io::Result<std::convert::Infallible> {
        loop {
            let (stream, mut copy) = (listener.accept().await?.0, self.clone());
            copy.rng = ChaCha8Rng::from_rng(&mut self.rng);
            // The task's error only means that the agent has disconnected.
            tokio::spawn(copy.serve_agent(stream, accessed.clone()));
        }
    }

    /// An idle card is not clocked, so it is first told the time. It has heard that by the second read.
    fn read_clock(&mut self) -> io::Result<u32> {
        self.card.lock().skip_to(cycles(self.powered_at.elapsed()));
        self.card.read(reg::CLOCK)?;
        self.card.read(reg::CLOCK)
    }

    async fn serve_agent(mut self, mut stream: UnixStream, accessed: impl Fn()) -> io::Result<()> {
        loop {
            let mut words = [[0; 4]; 3];
            stream.read_exact(words.as_flattened_mut()).await?;
            let [request, address, value] = words.map(u32::from_ne_bytes);
            let mut access = Access { address, value };
            let errno = self
                .ioctl(request, &mut access)
                .map_or_else(|e| e.raw_os_error().unwrap_or(Errno::EIO as i32), |()| 0);
            accessed();
            let reply = [errno as u32, access.value].map(u32::to_ne_bytes);
            stream.write_all(reply.as_flattened()).await?;
        }
    }
}

impl Ioctl for EmulatedBoard {
    fn ioctl(&mut self, request: u32, access: &mut Access) -> io::Result<()> {
        let sume = self.family == Family::Sume;
        if sume && self.rng.random_bool(self.flakiness) {
            return Err(Errno::EBUSY.into());
        }
        if self.rng.random_bool(self.flakiness) {
            // Of the accesses that time out, only SUME's reads return an error.
            return if sume && request == READ {
                Err(Errno::EIO.into())
            } else {
                Ok(())
            };
        }
        let offset = access
            .address
            .checked_sub(self.family.base())
            .filter(|&offset| offset < 0x1000);
        match (request, offset.map(|offset| offset as u16)) {
            (READ, Some(reg::CLOCK)) if !self.stock => access.value = self.read_clock()?,
            (READ, Some(offset)) if !self.stock => access.value = self.card.read(offset)?,
            (WRITE, Some(offset)) if !self.stock => self.card.write(offset, access.value)?,
            (READ, Some(reg::ID)) => access.value = STOCK_ID,
            (READ, Some(reg::VERSION)) => access.value = 1,
            (READ, _) => access.value = UNMAPPED,
            (WRITE, _) => {}
            _ => return Err(Errno::EOPNOTSUPP.into()),
        }
        Ok(())
    }
}
