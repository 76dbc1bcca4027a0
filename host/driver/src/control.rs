//! A connection to the controller. Closing it releases the groups that it holds.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use netfold_channel::{Channel, Secret};
use netfold_wire::control::{
    FoldScope, HostInfo, MemberConfig, Reply, Request, StallCause, Status, WindowWidth,
};
use netfold_wire::{Address, Label};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error("cannot use a controller at {0}: {1}")]
    Io(Address, io::Error),
    #[error("{0}")]
    NoRoom(String),
    #[error("the controller refused: {0}")]
    Refused(String),
}

pub struct ControlClient {
    channel: Channel,
    address: Address,
    /// The groups that it has joined, with its sender in each.
    seats: BTreeMap<u64, Label>,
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

impl ControlClient {
    pub fn connect(address: &Address, secret: Option<&Secret>) -> Result<Self, ControlError> {
        let (channel, address) = (Channel::connect(address, secret, PATIENCE), address.clone());
        match channel {
            Ok(channel) => Ok(Self {
                channel,
                address,
                seats: BTreeMap::new(),
            }),
            Err(error) => Err(ControlError::Io(address, error)),
        }
    }

    pub fn host(&mut self, name: &str) -> Result<HostInfo, ControlError> {
        ask!(self, Request::Host { name: name.into() }, Reply::Host(info) => info)
    }

    pub fn open(
        &mut self,
        hosts: Vec<u32>,
        fold: FoldScope,
        width: WindowWidth,
        call: u64,
    ) -> Result<u64, ControlError> {
        ask!(self, Request::Open { hosts, fold, width, call }, Reply::Opened { group } => group)
    }

    pub fn join(&mut self, group: u64, member: u32) -> Result<MemberConfig, ControlError> {
        let seat = ask!(self, Request::Join { group, member }, Reply::Joined(seat) => seat)?;
        self.seats.insert(group, seat.sender);
        Ok(seat)
    }

    /// Goes over to a fresh connection, with those of its groups that the controller still has.
    pub fn resume(&mut self, mut fresh: Self) -> Result<(), ControlError> {
        for (&group, &sender) in &self.seats {
            match ask!(fresh, Request::Hold { group, sender }, Reply::Held => ()) {
                Ok(()) | Err(ControlError::Refused(_)) => {}
                failure => return failure,
            }
        }
        self.channel = fresh.channel;
        Ok(())
    }

    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// Whether the group is still there.
    pub fn pin(&mut self, group: u64, call: u64) -> Result<bool, ControlError> {
        ask!(self, Request::Claim { group, call }, Reply::Claimed { held } => held)
    }

    pub fn unpin(&mut self, group: u64, call: u64) -> Result<(), ControlError> {
        ask!(self, Request::Rest { group, call }, Reply::Rested => ())
    }

    /// See [`Request::Stalled`]. Returns the findings, and whether they are news.
    pub fn stalled(
        &mut self,
        group: u64,
        round: u32,
        telling: bool,
    ) -> Result<(Vec<StallCause>, bool), ControlError> {
        let sender = self.seats.get(&group).copied().unwrap_or_default();
        let request = Request::Stalled {
            group,
            sender,
            round,
            telling,
        };
        ask!(self, request, Reply::Found { findings, news } => (findings, news))
    }

    pub fn release(&mut self, group: u64) -> Result<(), ControlError> {
        self.seats.remove(&group);
        ask!(self, Request::Release { group }, Reply::Released => ())
    }

    pub fn status(&mut self) -> Result<Status, ControlError> {
        ask!(self, Request::Status, Reply::Status(status) => status)
    }
}
