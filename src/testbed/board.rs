//! The options that say how to reach the registers of the card in this machine.

use std::os::unix::fs::FileTypeExt;

use anyhow::{Context, Result};
use netfold_controller::agent::{Board, Device, Family, Ioctl, MappedBar};

pub type AnyBoard = Board<Box<dyn Ioctl + Send>>;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum BoardName {
    Sume,
    Plus,
    Opennic,
}

#[derive(clap::Args)]
pub struct BoardOptions {
    /// An interface of the card's driver, or the path of a board of `netfold sim`
    #[arg(long, env = "NETFOLD_AGENT_DEVICE", default_value = "nf0")]
    pub device: String,
    /// The board, or the shell that netfold is built into
    #[arg(
        long,
        env = "NETFOLD_AGENT_BOARD",
        default_value = "sume",
        ignore_case = true
    )]
    board: BoardName,
    /// Where the registers are, in hex [default: whichever of the board's usual addresses has netfold's ID]
    #[arg(long, env = "NETFOLD_AGENT_BASE", value_name = "ADDRESS", value_parser = hex)]
    base: Option<u32>,
}

fn hex(text: &str) -> Result<u32, &'static str> {
    let digits = text.trim().to_lowercase().replace('_', "");
    u32::from_str_radix(digits.trim_start_matches("0x"), 16)
        .map_err(|_| "give an address such as 0x44020000")
}

impl BoardOptions {
    pub fn is_stand_in(&self) -> bool {
        let is_socket = |file: std::fs::Metadata| file.file_type().is_socket();
        self.device.contains('/') && std::fs::metadata(&self.device).is_ok_and(is_socket)
    }

    pub fn open(&self) -> Result<AnyBoard> {
        let cause = || format!("--device {}", self.device);
        let driver: Box<dyn Ioctl + Send> =
            match self.board == BoardName::Opennic && !self.is_stand_in() {
                true => Box::new(MappedBar::open(&self.device).with_context(cause)?),
                false => Box::new(Device::open(&self.device).with_context(cause)?),
            };
        let family = match self.board {
            BoardName::Sume => Family::Sume,
            BoardName::Plus => Family::Plus,
            BoardName::Opennic => return Ok(Board::open_nic(driver, self.base)),
        };
        Ok(match self.base {
            Some(base) => Board::new(driver, family, base),
            None => Board::at_any_base(driver, family),
        })
    }
}
