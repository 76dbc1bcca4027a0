//! A connection to the controller. Closing it releases the groups that it holds.

mod exchange;
mod pin;
mod sharing;

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use netfold_channel::{Channel, Secret};
use netfold_wire::control::{
    Envelope, FoldScope, GroupDetails, HostInfo, MemberConfig, Reply, Request, StallCause, Status,
    StripeLabels, WindowWidth,
};
use netfold_wire::jobs::{Notice, Owner};
use netfold_wire::{Address, Label};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::pin::Pin;
pub use self::sharing::Claim;

const TIMEOUT: Duration = Duration::from_secs(60);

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
    /// The groups that this client has joined, with its sender labels in each.
    joined: BTreeMap<u64, StripeLabels>,
    timeout: Duration,
    /// Requests whose replies are no longer awaited, and have not come.
    unanswered: usize,
    epoch: u64,
    owner: Option<Owner>,
    notices: Vec<Notice>,
    /// The last call of each joined group that has been evicted.
    last_calls: BTreeMap<u64, u64>,
}

/// Sends a request, and turns any reply but the expected one into an error.
macro_rules! ask {
    ($control:ident, $request:expr, $reply:pat => $value:expr) => {{
        $control
            .exchange(&$request, $control.timeout)
            .and_then(|reply| match reply {
                $reply => Ok($value),
                _ => Err(out_of_turn()),
            })
    }};
}
use ask;

fn out_of_turn() -> ControlError {
    ControlError::Refused("it replied out of turn".into())
}

impl ControlClient {
    pub fn connect(address: &Address, secret: Option<&Secret>) -> Result<Self, ControlError> {
        Self::connect_within(address, secret, TIMEOUT)
    }

    /// A controller that takes over `timeout` to reply counts as hung. Requests then fail at once, until it has caught up.
    pub fn connect_within(
        address: &Address,
        secret: Option<&Secret>,
        timeout: Duration,
    ) -> Result<Self, ControlError> {
        let channel = Channel::connect(address, secret, timeout);
        Ok(Self {
            channel: channel.map_err(|error| ControlError::Io(address.clone(), error))?,
            address: address.clone(),
            joined: BTreeMap::new(),
            timeout,
            unanswered: 0,
            epoch: 0,
            owner: None,
            notices: Vec::new(),
            last_calls: BTreeMap::new(),
        })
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
        Ok(self.ask_to_join(group, member)?.0)
    }

    pub fn join_with_details(
        &mut self,
        group: u64,
        member: u32,
    ) -> Result<(MemberConfig, GroupDetails), ControlError> {
        let (config, details) = self.ask_to_join(group, member)?;
        Ok((config, details.ok_or_else(out_of_turn)?))
    }

    fn ask_to_join(
        &mut self,
        group: u64,
        member: u32,
    ) -> Result<(MemberConfig, Option<GroupDetails>), ControlError> {
        let Envelope { reply, details } =
            self.exchange(&Request::Join { group, member }, self.timeout)?;
        let Reply::Joined(config) = reply else {
            return Err(out_of_turn());
        };
        let labels = StripeLabels::new(&config, details.as_ref().unwrap_or(&Default::default()));
        self.joined.insert(group, labels);
        Ok((config, details))
    }

    /// Switches to a fresh connection, and holds again each joined group that the controller still has.
    pub fn resume(&mut self, mut fresh: Self) -> Result<(), ControlError> {
        if let Some(owner) = &self.owner {
            fresh.introduce(owner.clone())?;
        }
        for (&group, labels) in &self.joined {
            let sender = labels.first();
            match ask!(fresh, Request::Hold { group, sender }, Reply::Held => ()) {
                Ok(()) | Err(ControlError::Refused(_)) => {}
                failure => return failure,
            }
        }
        self.poll().ok();
        (self.channel, self.unanswered) = (fresh.channel, 0);
        self.epoch += 1;
        fresh
            .notices
            .into_iter()
            .for_each(|notice| self.note(notice));
        Ok(())
    }

    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// Protects the group from eviction during `call`. Returns false if it has been evicted already.
    pub fn pin(&mut self, group: u64, call: u64) -> Result<bool, ControlError> {
        ask!(self, Request::Claim { group, call }, Reply::Claimed { held } => held)
    }

    pub fn unpin(&mut self, group: u64, call: u64) -> Result<(), ControlError> {
        ask!(self, Request::Rest { group, call }, Reply::Rested => ())
    }

    /// See [`Request::Stalled`]. Returns the causes, and whether any of them has yet to be printed.
    pub fn stalled(
        &mut self,
        group: u64,
        round: u32,
        telling: bool,
    ) -> Result<(Vec<StallCause>, bool), ControlError> {
        let sender =
            (self.joined.get(&group)).map_or_else(Label::default, |labels| labels.of_round(round));
        let request = Request::Stalled {
            group,
            sender,
            round,
            telling,
        };
        ask!(self, request, Reply::Found { findings, news } => (findings, news))
    }

    pub fn release(&mut self, group: u64) -> Result<(), ControlError> {
        self.let_go(group, &Request::Release { group }, Reply::Released)
    }

    /// Forgets a group and sends `request`. Waits for the `expected` reply, unless the controller is behind.
    fn let_go<R: DeserializeOwned + PartialEq>(
        &mut self,
        group: u64,
        request: &impl Serialize,
        expected: R,
    ) -> Result<(), ControlError> {
        self.joined.remove(&group);
        self.last_calls.remove(&group);
        self.poll()?;
        if self.unanswered > 0 {
            return self.post(request);
        }
        let reply: R = self.exchange(request, self.timeout)?;
        (reply == expected).then_some(()).ok_or_else(out_of_turn)
    }

    pub fn status(&mut self) -> Result<Status, ControlError> {
        ask!(self, Request::Status, Reply::Status(status) => status)
    }
}
