//! A rank's side of [`netfold_wire::jobs`].

use std::time::Duration;

use netfold_wire::control::{FoldScope, Reply, Request, WindowWidth};
use netfold_wire::jobs::{JobReply, JobRequest, Notice, Owner, Survey};
use serde::Deserialize;

use super::{ControlClient, ControlError, ask, out_of_turn};

/// The further time that setting a group up may take for each of its hosts.
const TIME_PER_HOST: Duration = Duration::from_millis(20);

/// Whether a call may use its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    Held,
    /// All ranks learn this at the same call.
    Evicted,
    /// The group is gone, at a call that its ranks have not agreed on.
    Lost,
    /// The controller does not say, and has not evicted the group.
    Unanswered,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum AnyReply {
    Control(Reply),
    Job(JobReply),
}

impl ControlClient {
    /// Says whose the connection is. Later connections from [`Self::resume`] say so too, even if this fails.
    pub fn introduce(&mut self, owner: Owner) -> Result<(), ControlError> {
        self.owner = Some(owner.clone());
        self.tell(&JobRequest::Introduce { owner })
    }

    /// Makes a request that has nothing to reply.
    pub fn tell(&mut self, request: &JobRequest) -> Result<(), ControlError> {
        ask!(self, *request, JobReply::Noted => ())
    }

    /// As [`Self::open`], for a connection that has been introduced. `None` means [`JobReply::Later`].
    pub fn try_open(
        &mut self,
        hosts: Vec<u32>,
        fold: FoldScope,
        width: WindowWidth,
        call: u64,
    ) -> Result<Option<u64>, ControlError> {
        let timeout = self.timeout + TIME_PER_HOST * hosts.len() as u32;
        match self.exchange(
            &Request::Open {
                hosts,
                fold,
                width,
                call,
            },
            timeout,
        )? {
            AnyReply::Control(Reply::Opened { group }) => Ok(Some(group)),
            AnyReply::Job(JobReply::Later) => Ok(None),
            _ => Err(out_of_turn()),
        }
    }

    /// As [`Self::pin`], but heeds the notices, and so has an answer when the controller has none.
    pub fn begin_call(&mut self, group: u64, call: u64) -> Claim {
        self.poll().ok();
        let is_held = (!self.is_evicted(group)).then(|| self.pin(group, call).ok());
        match (self.last_calls.get(&group), is_held.flatten()) {
            (Some(&last_call), _) if call > last_call => Claim::Evicted,
            (Some(_), _) | (None, Some(true)) => Claim::Held,
            (None, Some(false)) => Claim::Lost,
            (None, None) => Claim::Unanswered,
        }
    }

    /// As [`Self::release`], for a group that other ranks may still need up to `call`, this rank's latest.
    pub fn leave(&mut self, group: u64, call: u64) -> Result<(), ControlError> {
        self.let_go(group, &JobRequest::Leave { group, call }, JobReply::Noted)
    }

    /// Whether a notice has named the group's last call.
    pub fn is_evicted(&self, group: u64) -> bool {
        self.last_calls.contains_key(&group)
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    /// Changes whenever the controller forgets that this client has rested, yielded or reported.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub fn survey(&mut self) -> Result<Survey, ControlError> {
        ask!(self, JobRequest::Survey, JobReply::Survey(survey) => survey)
    }
}
