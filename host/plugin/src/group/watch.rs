//! The thread that keeps in touch with the controller: it answers notices, unpins idle groups, reports their use, and
//! reconnects. A restarted controller keeps only the groups whose ranks reconnect, so none of this can wait for the
//! program's next call.

use std::os::fd::AsFd;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use netfold_wire::jobs::{JobRequest, Notice, Usage};
use nix::poll::{PollFd, PollFlags, poll};

use super::GroupState;
use crate::lock;
use crate::session::Session;

const POLL_MS: u16 = 100;
const REPORT_PERIOD: Duration = Duration::from_secs(1);
const RECONNECT_DELAY: Duration = Duration::from_millis(250);
/// How long a notice waits for its group's set-up to end.
const NOTICE_LIFE: Duration = Duration::from_secs(60);

/// Groups that have been set up since the thread last looked.
static NEW_GROUPS: Mutex<Vec<Weak<GroupState>>> = Mutex::new(Vec::new());

struct Watched {
    state: Weak<GroupState>,
    /// The latest report's time, the connection's epoch, and the report unless it must be sent again.
    reported: Option<(Instant, u64, Option<Usage>)>,
}

#[derive(Default)]
struct Watcher {
    groups: Vec<Watched>,
    notices: Vec<(Instant, Notice)>,
}

pub fn add(state: &Arc<GroupState>) {
    lock(&NEW_GROUPS).push(Arc::downgrade(state));
}

pub fn watch(session: &Session) {
    let mut watcher = Watcher::default();
    loop {
        let (socket, epoch) = {
            let control = session.control();
            (control.channel().watch().ok(), control.epoch())
        };
        while watcher.look(session) == Some(epoch) {
            // With no descriptor to spare, this only sleeps.
            let socket = socket
                .iter()
                .map(|socket| PollFd::new(socket.as_fd(), PollFlags::POLLIN));
            poll(&mut Vec::from_iter(socket), POLL_MS).ok();
        }
        let is_broken = || session.control().channel().is_broken();
        while is_broken() && session.reconnect().is_err() {
            std::thread::sleep(RECONNECT_DELAY);
        }
    }
}

impl Watcher {
    /// Does what is due, and returns the connection's epoch unless the connection has ended.
    fn look(&mut self, session: &Session) -> Option<u64> {
        let (mut control, now) = (session.control(), Instant::now());
        let is_connected = control.poll().is_ok() && !control.channel().is_broken();
        self.notices.extend(
            control
                .take_notices()
                .into_iter()
                .map(|notice| (now, notice)),
        );
        let epoch = control.epoch();
        drop(control);

        let new = std::mem::take(&mut *lock(&NEW_GROUPS)).into_iter();
        self.groups.extend(new.map(|state| Watched {
            state,
            reported: None,
        }));
        self.groups.retain_mut(|watched| {
            let Some(state) = watched.state.upgrade() else {
                return false;
            };
            let is_own =
                |&mut (_, Notice::Recall { group } | Notice::Evicted { group, .. }): &mut _| {
                    group == state.handle.key
                };
            (self.notices.extract_if(.., is_own))
                .for_each(|(_, notice)| state.handle.handle_notice(notice));
            if state.handle.is_unpin_due(epoch) {
                state.unpin_if_settled();
            }
            if state.handle.world_rank == state.handle.world_ranks[0] {
                watched.report(&state, epoch);
            }
            true
        });
        self.notices
            .retain(|(came_at, _)| now < *came_at + NOTICE_LIFE);
        is_connected.then_some(epoch)
    }
}

impl Watched {
    fn report(&mut self, state: &GroupState, epoch: u64) {
        let usage = Usage {
            ranks: state.handle.world_ranks.len(),
            is_persistent: lock(&state.handle.pin).is_persistent,
            calls: state.calls.load(Ordering::Relaxed),
            bytes: state.bytes.load(Ordering::Relaxed),
        };
        let is_due = match self.reported {
            Some((at, then, reported)) => {
                then != epoch || (Some(usage) != reported && at.elapsed() >= REPORT_PERIOD)
            }
            // Most groups that come and go are not worth a report.
            None => state.handle.opened_at.elapsed().as_millis() >= POLL_MS.into(),
        };
        if is_due {
            let (group, age_seconds) =
                (state.handle.key, state.handle.opened_at.elapsed().as_secs());
            let report = JobRequest::Report {
                group,
                age_seconds,
                usage,
            };
            let is_taken = state.handle.session.control().tell(&report).is_ok();
            // A controller refuses while the group's card is missing, so a report that fails is sent again.
            self.reported = Some((Instant::now(), epoch, is_taken.then_some(usage)));
        }
    }
}
