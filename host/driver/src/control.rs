//! A connection to the controller. Closing it releases the groups that it holds.

use std::io;
use std::time::Duration;

use netfold_channel::{Address, Channel, Secret};
use netfold_wire::control::{Finding, Fold, HostInfo, Reply, Request, Seat, Status, Width};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error("no controller answers at {0}: {1}")]
    Io(Address, io::Error),
    #[error("{0}")]
    NoRoom(String),
    #[error("the controller refused: {0}")]
    Refused(String),
}

pub struct Control {
    channel: Channel,
    address: Address,
}

/// Asks, and expects one kind of reply.
macro_rules! ask {
    ($control:ident, $request:expr, $reply:pat => $value:expr) => {
        match $control.channel.ask(&$request) {
            Ok($reply) => Ok($value),
            Ok(Reply::NoRoom { message }) => Err(ControlError::NoRoom(message)),
            Ok(Reply::Refused { message }) => Err(ControlError::Refused(message)),
            Ok(_) => Err(ControlError::Refused("it replied out of turn".into())),
            Err(error) => Err(ControlError::Io($control.address.clone(), error)),
        }
    };
}

impl Control {
    pub fn connect(address: &Address, secret: Option<&Secret>) -> Result<Self, ControlError> {
        let (channel, address) = (Channel::connect(address, secret, PATIENCE), address.clone());
        match channel {
            Ok(channel) => Ok(Self { channel, address }),
            Err(error) => Err(ControlError::Io(address, error)),
        }
    }

    pub fn host(&mut self, name: &str) -> Result<HostInfo, ControlError> {
        ask!(self, Request::Host { name: name.into() }, Reply::Host(info) => info)
    }

    pub fn open(
        &mut self,
        hosts: Vec<u32>,
        fold: Fold,
        width: Width,
        call: u64,
    ) -> Result<u64, ControlError> {
        ask!(self, Request::Open { hosts, fold, width, call }, Reply::Opened { group } => group)
    }

    pub fn join(&mut self, group: u64, member: u32) -> Result<Seat, ControlError> {
        ask!(self, Request::Join { group, member }, Reply::Joined(seat) => seat)
    }

    /// Whether the group is still there.
    pub fn claim(&mut self, group: u64, call: u64) -> Result<bool, ControlError> {
        ask!(self, Request::Claim { group, call }, Reply::Claimed { held } => held)
    }

    pub fn rest(&mut self, group: u64, call: u64) -> Result<(), ControlError> {
        ask!(self, Request::Rest { group, call }, Reply::Rested => ())
    }

    pub fn stalled(
        &mut self,
        group: u64,
        member: u32,
        round: u32,
    ) -> Result<Vec<Finding>, ControlError> {
        ask!(self, Request::Stalled { group, member, round }, Reply::Found { findings } => findings)
    }

    pub fn release(&mut self, group: u64) -> Result<(), ControlError> {
        ask!(self, Request::Release { group }, Reply::Released => ())
    }

    pub fn status(&mut self) -> Result<Status, ControlError> {
        ask!(self, Request::Status, Reply::Status(status) => status)
    }
}
