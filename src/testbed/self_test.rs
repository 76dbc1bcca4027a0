//! `netfold selftest`.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use netfold_controller::doctor::Finding;
use netfold_controller::self_test::{ANSWER, LocalCard, SelfTest, is_in_use};
use netfold_driver::socket::{Batch, FrameSocket};
use netfold_launch::failure::print;
use netfold_launch::report::pluralize;
use netfold_wire::registers::Registers;
use nix::poll::{PollFd, PollFlags, ppoll};

use super::board::{AnyBoard, BoardOptions};
use super::doctor::describe;

/// SUME's driver discards a frame that is sent while the one before it is under way.
const SEND_GAP: Duration = Duration::from_micros(100);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    board: BoardOptions,
    /// The interface of the card's DMA port [default: the device, or nf0 if that is a path]
    #[arg(long)]
    interface: Option<String>,
    /// Test the card even if a controller has set it up. That ends its jobs, and its switching until a controller starts
    #[arg(long)]
    force: bool,
}

struct InstalledCard {
    board: AnyBoard,
    socket: FrameSocket,
    batch: Batch,
    arrived: VecDeque<Vec<u8>>,
    started: Instant,
    sent_at: Instant,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let (device, mut board) = (&*options.board.device, options.board.open()?);
    board
        .prepare()
        .with_context(|| format!("--device {device}"))?;
    if !options.force && is_in_use(&mut board)? {
        bail!(
            "the card has rules or routes, which the test would erase: stop the controller and its jobs, and add --force"
        );
    }
    let interface = options.interface.as_deref();
    let interface = interface.unwrap_or(if device.contains('/') { "nf0" } else { device });
    let socket = FrameSocket::raw(interface, Some(ANSWER.mac()))
        .with_context(|| format!("cannot open a raw socket on {interface}, the card's DMA port"))?;
    let mut card = InstalledCard {
        board,
        socket,
        batch: Batch::default(),
        arrived: VecDeque::new(),
        started: Instant::now(),
        sent_at: Instant::now(),
    };
    if options.board.is_stand_in() {
        print("This is a stand-in board, whose times are simulated.")?;
    }

    let (mut faults, mut printed) = (0, Ok(ExitCode::SUCCESS));
    let mut report = |finding: Finding| {
        faults += usize::from(matches!(finding, Finding::Fault(_)));
        if printed.is_ok() {
            printed = print(describe(&finding));
        }
    };
    let source = u32::from_str_radix(env!("NETFOLD_RTL_CHECKSUM"), 16)?;
    let measured = SelfTest::new(&mut card, &mut report).run(source, netfold_driver::fold);
    let measured = measured.context("the test could not go on")?;
    printed?;
    print(pluralize(faults, "fault"))?;
    if let Some(measured) = measured {
        print(format!(
            "To simulate this card: netfold bench allreduce {}",
            measured.bench_options()
        ))?;
    }
    Ok(ExitCode::from(u8::from(faults > 0)))
}

impl Registers for InstalledCard {
    fn read(&mut self, address: u16) -> io::Result<u32> {
        self.board.read(address)
    }

    fn write(&mut self, address: u16, value: u32) -> io::Result<()> {
        self.board.write(address, value)
    }
}

impl LocalCard for InstalledCard {
    fn send(&mut self, frame: &[u8]) -> io::Result<()> {
        std::thread::sleep(SEND_GAP.saturating_sub(self.sent_at.elapsed()));
        let sent = self.socket.send(&[frame], 0);
        self.sent_at = Instant::now();
        sent.map(drop).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot send by the DMA port: {error}"),
            )
        })
    }

    fn receive(&mut self, timeout: Duration) -> io::Result<Option<Vec<u8>>> {
        if self.arrived.is_empty() {
            let socket = &mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)];
            ppoll(socket, Some(timeout.into()), None)?;
            let received = self.socket.receive(&mut self.batch);
            received.map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("cannot receive by the DMA port: {error}"),
                )
            })?;
            self.arrived.extend(self.batch.frames().map(Vec::from));
        }
        Ok(self.arrived.pop_front())
    }

    fn now(&self) -> Duration {
        self.started.elapsed()
    }
}
