//! Watches a call that gets no result: asks the controller why, warns the user, and gives up on a lasting
//! fault.

use std::io;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use netfold_driver::{CallError, ControlError, WaitStatus};
use netfold_wire::control::StallCause;

use super::GroupHandle;

/// The controller tells a late member from a dead link by which members query it, so a member keeps querying.
const MAX_QUERY_PERIOD: Duration = Duration::from_secs(1);
const MIN_QUERY_PERIOD: Duration = Duration::from_millis(50);
/// A controller that takes longer has hung.
const REPLY_TIMEOUT: Duration = Duration::from_secs(8);
const NO_REPLY: &str = "it cannot learn why, as the controller does not reply";
/// The most causes, or ranks, that a report lists.
const MAX_LISTED: usize = 4;

type StallReply = Result<(Vec<StallCause>, bool), ControlError>;

#[derive(Default)]
pub struct StallMonitor {
    /// When the controller was last queried. All times here count from the call's last result.
    queried_at: Duration,
    /// The query in progress. It runs on its own thread, so that a hung controller does not block the call.
    query: Option<Receiver<StallReply>>,
    /// The time since which every reply has reported a fault, and the causes in the latest reply.
    fault: Option<(Duration, String)>,
    /// The round that was awaited at the last poll.
    round: Option<u32>,
    has_given_up: bool,
    warned_unknown: bool,
}

impl StallMonitor {
    /// Queries the controller when a query is due, and handles the reply. Returns whether to keep waiting.
    pub fn poll(&mut self, handle: &GroupHandle, status: WaitStatus) -> bool {
        self.step(handle, status, true)
    }

    /// As [`Self::poll`], for a rank that has returned and so is not kept waiting itself: it never warns.
    pub fn poll_quietly(&mut self, handle: &GroupHandle, status: WaitStatus) -> bool {
        self.step(handle, status, false)
    }

    fn step(
        &mut self,
        handle: &GroupHandle,
        WaitStatus { time, round }: WaitStatus,
        warns: bool,
    ) -> bool {
        let GroupHandle { session, key, .. } = *handle;
        let (warn_at, limit) = (session.settings.stall_after, session.settings.give_up_after);
        if std::mem::replace(&mut self.round, round) != round || time < self.queried_at {
            (self.queried_at, self.fault) = (Duration::ZERO, None);
        }
        // Every waiting member must have queried a few times before the first warning.
        let period = match warn_at {
            Duration::ZERO => MAX_QUERY_PERIOD,
            _ => (warn_at / 4).clamp(MIN_QUERY_PERIOD, MAX_QUERY_PERIOD),
        };
        let may_warn = warns && !warn_at.is_zero() && time >= warn_at;
        let Some(query) = &self.query else {
            if let Some(round) = round.filter(|_| time >= self.queried_at + period) {
                let (sender, receiver) = mpsc::channel();
                crate::spawn(move || {
                    drop(sender.send(session.control().stalled(key, round, may_warn)))
                });
                (self.queried_at, self.query) = (time, Some(receiver));
            }
            return true;
        };
        let Ok(reply) = query.try_recv() else {
            if may_warn && time >= self.queried_at + REPLY_TIMEOUT && !self.warned_unknown {
                self.warned_unknown = true;
                warn(handle, time, NO_REPLY);
            }
            return true;
        };
        self.query = None;
        let (causes, fault, is_new) = match reply {
            Ok((found, is_new)) => {
                let causes = join_first(found.iter().map(|cause| describe(handle, cause)), "; ");
                (causes, found.iter().any(|cause| cause.fault), is_new)
            }
            Err(error) => {
                let is_new = may_warn && !std::mem::replace(&mut self.warned_unknown, true);
                match error {
                    ControlError::Refused(_) => {
                        ("the controller has lost its group".into(), true, is_new)
                    }
                    ControlError::Io(_, error) if error.kind() == io::ErrorKind::TimedOut => {
                        (NO_REPLY.into(), false, is_new)
                    }
                    _ => (format!("it cannot learn why, as {error}"), false, is_new),
                }
            }
        };
        if is_new {
            warn(handle, time, &causes);
        }
        let since = self.fault.take().map_or(time, |fault| fault.0);
        self.fault = fault.then_some((since, causes));
        self.has_given_up = fault && !limit.is_zero() && time >= since + limit;
        !self.has_given_up
    }

    /// The fault that was last found.
    pub fn fault(&self) -> Option<&str> {
        Some(&self.fault.as_ref()?.1)
    }

    /// The message with which a failed wait ends the job.
    pub fn explain(&self, handle: &GroupHandle, error: &CallError) -> String {
        let (rank, seconds) = (handle.world_rank, self.queried_at.as_secs());
        match self.fault().filter(|_| self.has_given_up) {
            Some(fault) => format!("rank {rank}: giving up after {seconds} s: {fault}"),
            None => format!("rank {rank}: {error}"),
        }
    }
}

fn warn(handle: &GroupHandle, time: Duration, causes: &str) {
    let (rank, seconds) = (handle.world_rank, time.as_secs_f64());
    let message = format!("rank {rank} has waited {seconds:.0} s for the cards: {causes}");
    crate::warn(message);
}

/// The cause's message, after the ranks of the host that it concerns.
fn describe(handle: &GroupHandle, StallCause { host, message, .. }: &StallCause) -> String {
    let (layout, world_ranks) = (&handle.layout, &handle.world_ranks);
    let member = layout.hosts.iter().position(|&own| Some(own) == *host);
    let Some(ranks) = member.map(|member| layout.ranks(member)) else {
        return message.clone();
    };
    let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
    let names = ranks.iter().map(|&rank| world_ranks[rank].to_string());
    format!("{noun} {}: {message}", join_first(names, ", "))
}

fn join_first(items: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    let more = (items.len() > MAX_LISTED).then(|| "and more".to_owned());
    Vec::from_iter(items.take(MAX_LISTED).chain(more)).join(separator)
}
