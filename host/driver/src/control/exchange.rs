//! Matches replies with requests, among the controller's notices and the replies that come too late.

use std::io;
use std::time::{Duration, Instant};

use netfold_channel::Channel;
use netfold_wire::control::{Reply, Request};
use netfold_wire::jobs::Notice;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{ControlClient, ControlError};

impl ControlClient {
    /// Sends a request and returns its reply. A refusal is an error.
    pub(super) fn exchange<R: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        timeout: Duration,
    ) -> Result<R, ControlError> {
        self.poll()?;
        if self.unanswered == 0 {
            self.post(request)?;
            if let Some(reply) = self.next_reply(Instant::now() + timeout)? {
                return match serde_json::from_slice(&reply) {
                    Ok(Reply::NoRoom { message }) => Err(ControlError::NoRoom(message)),
                    Ok(Reply::Refused { message }) => Err(ControlError::Refused(message)),
                    _ => serde_json::from_slice(&reply).map_err(|error| self.failure(error.into())),
                };
            }
            self.pin_all()?;
        }
        Err(self.failure(Channel::timed_out()))
    }

    /// Takes back all that this client has said of being idle. The controller evicts nothing until it has read that.
    fn pin_all(&mut self) -> Result<(), ControlError> {
        self.epoch += 1;
        let mut joined = self.joined.clone().into_iter();
        joined.try_for_each(|(group, labels)| {
            self.post(&Request::Hold {
                group,
                sender: labels.first(),
            })
        })
    }

    /// Sends a request without waiting for its reply.
    pub(super) fn post(&mut self, request: &impl Serialize) -> Result<(), ControlError> {
        self.channel
            .send(request)
            .map_err(|error| self.failure(error))?;
        self.unanswered += 1;
        Ok(())
    }

    /// Reads whatever has arrived. Fails if the connection has ended.
    pub fn poll(&mut self) -> Result<(), ControlError> {
        while let Some(late) = self.next_reply(Instant::now())? {
            if let Ok(Reply::Opened { group }) = serde_json::from_slice(&late) {
                self.post(&Request::Release { group })?;
            }
        }
        Ok(())
    }

    fn next_reply(&mut self, deadline: Instant) -> Result<Option<Vec<u8>>, ControlError> {
        while let Some(message) = self
            .channel
            .receive(deadline)
            .map_err(|error| self.failure(error))?
        {
            let Ok(notice) = serde_json::from_slice(&message) else {
                self.unanswered = self.unanswered.saturating_sub(1);
                return Ok(Some(message));
            };
            self.note(notice);
        }
        Ok(None)
    }

    pub(super) fn note(&mut self, notice: Notice) {
        if let Notice::Evicted { group, last_call } = notice
            && self.joined.contains_key(&group)
        {
            // A restarted controller may evict the group again, at a later call.
            self.last_calls.entry(group).or_insert(last_call);
        }
        self.notices.push(notice);
    }

    fn failure(&self, error: io::Error) -> ControlError {
        ControlError::Io(self.address.clone(), error)
    }
}
