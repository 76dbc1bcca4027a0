//! A new group's trial rounds, which find a misconfigured testbed while falling back is still possible. All ranks have
//! just synchronised, so none is late for them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use netfold_driver::{Call, CallError, HostRole, WaitPolicy, WaitStatus};
use netfold_wire::control::FoldScope;
use netfold_wire::frame::{MAX_PAYLOAD, payload_within};

use super::{GroupHandle, StallMonitor};
use crate::raw_fallback;

const TIMEOUT: Duration = Duration::from_secs(5);
/// The time limit where there is something else to try: raw sockets, or smaller frames.
const SHORT_TIMEOUT: Duration = Duration::from_secs(2);
/// The MTUs to try if full frames get no result: those of tunnels, and the least of IPv6 and of IPv4.
const SMALLER_MTUS: [usize; 3] = [1400, 1280, 576];

/// The largest payload that the ways to the cards are not known to drop.
static LIMIT: AtomicUsize = AtomicUsize::new(MAX_PAYLOAD);

/// What got no result. Where ranks differ, the later one counts.
#[derive(Clone, Copy)]
pub enum Failure {
    FullFrames = 1,
    AnyFrames,
    /// This rank has changed to raw sockets.
    Udp,
}

/// Runs a Barrier, and then a round of the largest frames. An error comes with a message for the user.
pub fn run(
    role: &mut HostRole,
    handle: &GroupHandle,
    fold: FoldScope,
    is_first: bool,
) -> Result<(), (Failure, String)> {
    let limit = if raw_fallback::is_possible() {
        SHORT_TIMEOUT
    } else {
        TIMEOUT
    };
    within(limit, handle, |policy| {
        role.run(&mut Call::barrier(), policy)
    })
    .map_err(|found| {
        let has_changed = raw_fallback::activate(&"a trial round got no result");
        let message = format!(
            "a trial round got no result{found}: check each host's name and interface, \
             its firewall and reverse-path filter, and `netfold doctor`"
        );
        (
            if has_changed {
                Failure::Udp
            } else {
                Failure::AnyFrames
            },
            message,
        )
    })?;
    let Some(member) = role.member() else {
        return Ok(());
    };
    within(SHORT_TIMEOUT, handle, |policy| {
        member.run_full_round(fold, is_first, policy)
    })
    .map_err(|found| {
        (
            Failure::FullFrames,
            format!("only the smallest frames get a result{found}: check every link's MTU"),
        )
    })
}

/// If a link is dead, the stall monitor tells the controller, which reroutes the group in time. An error holds the fault
/// that the controller found, if any.
fn within(
    limit: Duration,
    handle: &GroupHandle,
    round: impl FnOnce(&mut WaitPolicy) -> Result<(), CallError>,
) -> Result<(), String> {
    let mut stall = StallMonitor::default();
    let outcome = round(&mut WaitPolicy {
        spin: Duration::ZERO,
        idle: &mut |status: WaitStatus| stall.poll(handle, status) && status.time < limit,
    });
    outcome.map_err(|_| {
        stall
            .fault()
            .map(|fault| format!(" ({fault})"))
            .unwrap_or_default()
    })
}

pub fn known_limit() -> usize {
    LIMIT.load(Ordering::Relaxed)
}

/// Notes that a payload got no result. Returns whether there is a smaller one to try.
pub fn lower_limit(failed: usize, warns: bool) -> bool {
    let Some(mtu) = SMALLER_MTUS
        .into_iter()
        .find(|&mtu| payload_within(mtu) < failed)
    else {
        // The way may have died between the two rounds, which says nothing of later groups.
        LIMIT.store(MAX_PAYLOAD, Ordering::Relaxed);
        return false;
    };
    LIMIT.fetch_min(payload_within(mtu), Ordering::Relaxed);
    if warns {
        crate::warn(format!(
            "small frames get a result, but payloads of {failed} bytes get none: trying an MTU of {mtu}"
        ));
    }
    true
}
