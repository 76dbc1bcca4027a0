//! The thread that finishes what calls leave behind when they return early: it picks results up, resends lost frames,
//! and then unpins the group. It never calls MPI, so it runs whether the rank computes, sleeps or blocks.

use std::io;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use netfold_abi::exit;
use netfold_driver::{CallError, MAX_REPAIR_PERIOD, MIN_REPAIR_PERIOD};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use super::{Activity, GroupState};
use crate::lock;

struct Schedule {
    groups: Vec<Arc<GroupState>>,
    /// When the timer has been set to expire. With `None` it expires within [`MAX_REPAIR_PERIOD`].
    wake_at: Option<Instant>,
}

static SCHEDULE: Mutex<Schedule> = Mutex::new(Schedule {
    groups: Vec::new(),
    wake_at: None,
});
/// Held while the thread has taken groups off the schedule.
static ROUND: Mutex<()> = Mutex::new(());
/// A rank sets the timer in one system call, where a condition variable would also wake the thread.
static TIMER: OnceLock<TimerFd> = OnceLock::new();

/// Starts the thread, unless it is running.
pub fn start() -> io::Result<()> {
    let _schedule = lock(&SCHEDULE);
    if TIMER.get().is_none() {
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
        let timer = TIMER.get_or_init(|| timer);
        set_timer(MAX_REPAIR_PERIOD);
        crate::spawn(move || {
            while timer.wait().is_ok() {
                let _round = lock(&ROUND);
                take_groups().into_iter().for_each(repair);
            }
            exit("the program has closed a file descriptor of netfold's");
        });
    }
    Ok(())
}

fn set_timer(delay: Duration) {
    let expiration = Expiration::IntervalDelayed(delay.into(), MAX_REPAIR_PERIOD.into());
    TIMER
        .get()
        .map(|timer| timer.set(expiration, TimerSetTimeFlags::empty()));
}

fn take_groups() -> Vec<Arc<GroupState>> {
    let mut schedule = lock(&SCHEDULE);
    schedule.wake_at = None;
    std::mem::take(&mut schedule.groups)
}

/// Has the thread look at a group after about `delay`.
pub fn schedule(group: &Arc<GroupState>, delay: Duration) {
    let mut schedule = lock(&SCHEDULE);
    if !schedule
        .groups
        .iter()
        .any(|other| Arc::ptr_eq(other, group))
    {
        schedule.groups.push(Arc::clone(group));
    }
    if delay < MAX_REPAIR_PERIOD {
        let at = Instant::now() + delay;
        if schedule
            .wake_at
            .is_none_or(|set| set > at + MIN_REPAIR_PERIOD)
        {
            schedule.wake_at = Some(at);
            set_timer(delay);
        }
    }
}

fn repair(group: Arc<GroupState>) {
    // If the group is in a call, the end of that call schedules it again.
    let Ok(mut activity) = group.activity.try_lock() else {
        return;
    };
    let (delay, finished) = (repair_rounds(&group, &mut activity), activity.finished);
    drop(activity);
    match delay {
        Some(delay) => schedule(&group, delay),
        // Unpinning and releasing wait for the controller, which must not hold up the repair of other groups.
        None if group.handle.wants_unpin(finished) || Arc::strong_count(&group) == 1 => {
            crate::spawn(move || {
                if group.handle.wants_unpin(finished) {
                    group.handle.unpin(finished);
                }
            });
        }
        None => {}
    }
}

/// Returns when to come back, if the member still owes a round.
fn repair_rounds(
    group: &GroupState,
    Activity { role, stall, .. }: &mut Activity,
) -> Option<Duration> {
    let member = role.member()?;
    let outcome = member.repair().and_then(|status| match status {
        Some(status) if !stall.poll_quietly(&group.handle, status) => Err(CallError::GaveUp),
        _ => Ok(()),
    });
    if let Err(error) = outcome {
        exit(stall.explain(&group.handle, &error));
    }
    member.repair_delay()
}

/// Returns once this process owes no round in any group. It makes no MPI call.
pub fn settle_all() {
    let _round = lock(&ROUND);
    for group in take_groups() {
        group.settle(|| {}).unwrap_or_else(|cause| exit(cause));
    }
}

/// Unpins now the groups that the thread would unpin later, so that a group that is about to be set up can evict them.
pub fn unpin_settled() {
    let _round = lock(&ROUND);
    let groups = lock(&SCHEDULE).groups.clone();
    for group in groups {
        let Ok(mut activity) = group.activity.try_lock() else {
            continue;
        };
        if activity.repair_delay().is_none() && group.handle.wants_unpin(activity.finished) {
            group.handle.unpin(activity.finished);
        }
    }
}
