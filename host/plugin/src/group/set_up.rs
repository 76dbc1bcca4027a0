//! Sets a group up. The ranks agree on each step through MPI, so all get a group or none does.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use netfold_abi::{Handle, Mpi};
use netfold_driver::choice::GroupInfo;
use netfold_driver::{ControlError, HostRole, Leader, Pin, Pipes, RankLayout};
use netfold_wire::calls::Reason;
use netfold_wire::control::{FoldScope, WindowWidth};

use super::trial::{self, Failure};
use super::{Activity, Group, GroupHandle, GroupState, StallMonitor, repair, watch};
use crate::descriptors::Allowance;
use crate::session::{self, Session, reported};
use crate::{pool, raw_fallback};

/// What ranks tell each other in place of a key. Keys are random, so none is one of these.
const OUTAGE: u64 = u64::MAX;
const NO_ROOM: u64 = u64::MAX - 1;

/// The pauses between requests, while the controller makes room, double within these bounds.
const MIN_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_millis(32);

/// A communicator, and its rank for each rank of the group.
struct Ranks<'a>(&'a Mpi, Handle, Vec<usize>);

impl Ranks<'_> {
    /// Every rank's value, in the group's order.
    fn gather(&self, mine: u64) -> Vec<u64> {
        let all = self.0.allgather(self.1, [mine]);
        self.2.iter().map(|&rank| all[rank][0]).collect()
    }

    /// Returns this rank's value if every rank succeeded. An outage is temporary, so any other failure
    /// outranks it.
    fn all_ok<T>(&self, mine: Result<T, Reason>) -> Result<T, Reason> {
        let code = match mine {
            Ok(_) => 0,
            Err(Reason::Outage) => 1,
            Err(_) => 2,
        };
        match self.gather(code).into_iter().max() {
            Some(1) => Err(Reason::Outage),
            Some(2) => Err(Reason::SetupFailed),
            _ => mine,
        }
    }
}

/// `call` is the number of the call that needs the group. Unless it is for scans, the group has its ranks in the world's
/// order, so it folds alike for every communicator that it comes to serve.
pub fn set_up(
    mpi: &Mpi,
    comm: Handle,
    given: (&RankLayout, &[u32]),
    fold: FoldScope,
    width: WindowWidth,
    call: u64,
) -> Result<Group, Reason> {
    let mut order = Vec::from_iter(0..given.1.len());
    if fold == FoldScope::All {
        order.sort_unstable_by_key(|&rank| given.1[rank]);
    }
    let hosts = order
        .iter()
        .map(|&rank| given.0.hosts[given.0.members[rank]]);
    let layout = &Arc::new(RankLayout::new(hosts));
    let world_ranks: Arc<[u32]> = order.iter().map(|&rank| given.1[rank]).collect();
    let own = mpi.rank_and_size(comm).0;
    let rank = order.iter().take_while(|&&rank| rank != own).count();
    let ranks = Ranks(mpi, comm, order);
    let session = Session::get().expect("every rank has said which host it is on");
    let descriptors = Allowance::new().or_else(|| {
        pool::clear();
        Allowance::new()
    });
    // Once the ranks have met, the controller has seen every release that they sent.
    let max_payload = session.max_payload().min(trial::known_limit()) as u64;
    let all = mpi.allgather(comm, [descriptors.is_some().into(), call, max_payload]);
    if all.iter().any(|&[_, other, _]| other != call) {
        mpi.abort(format!(
            "rank {}: a group was lost while its ranks were in different calls",
            world_ranks[rank]
        ));
    }
    let descriptors = descriptors
        .filter(|_| all.iter().all(|&[has, ..]| has == 1))
        .ok_or(Reason::FewDescriptors)?;
    let max_payload = all
        .iter()
        .fold(max_payload, |least, &[.., own]| least.min(own)) as usize;

    let opened = (rank == 0).then(|| open(session, &layout.hosts, fold, width, call));
    let key = match ranks.gather(opened.unwrap_or(0))[0] {
        NO_ROOM => return Err(Reason::NoRoom),
        OUTAGE => return Err(Reason::Outage),
        key => key,
    };

    let handle = GroupHandle {
        session,
        key,
        layout: Arc::clone(layout),
        world_rank: world_ranks[rank],
        world_ranks,
        opened_at: Instant::now(),
        pin: Pin::new(Duration::ZERO, call).into(),
        is_released: false.into(),
        _descriptors: descriptors,
    };
    let member = layout.members[rank];
    let joined = reported(session.control().join_with_details(key, member as u32));
    let failure = if joined.is_some() {
        Reason::SetupFailed
    } else {
        Reason::Outage
    };
    let local_ranks = layout.ranks(member);
    let pipes = share_pipes(&ranks, key, &local_ranks, rank);
    let role = joined.zip(pipes).and_then(|((config, details), pipes)| {
        reported(repair::start())?;
        let role = match (local_ranks[1..].binary_search(&rank), pipes) {
            (Ok(number), Some(pipes)) => HostRole::Follower(pipes, number),
            (_, pipes) => HostRole::Leader(Box::new(Leader {
                member: reported(session.member(config, &details, max_payload))?,
                number: member,
                members: layout.members.clone(),
                followers: pipes.map(|pipes| (local_ranks[1..].into(), pipes)),
            })),
        };
        Some((role, config.window, details))
    });
    let (mut role, window, details) = ranks.all_ok(role.ok_or(failure))?;
    if session::is_on_testbed() {
        let outcome = trial::run(&mut role, &handle, fold, member == 0);
        let worst = ranks.gather(outcome.as_ref().err().map_or(0, |failure| failure.0 as u64));
        let worst = worst.into_iter().max().unwrap_or_default();
        if worst > 0 {
            drop((role, handle));
            let tries_again = match worst == Failure::FullFrames as u64 {
                true => trial::lower_limit(max_payload, rank == 0),
                false => worst == Failure::Udp as u64,
            };
            if tries_again {
                return set_up(mpi, comm, given, fold, width, call);
            }
            reported(outcome.map_err(|failure| failure.1));
            return Err(Reason::SetupFailed);
        }
        if rank == local_ranks[0] {
            raw_fallback::announce(&session.settings.host);
        }
    }
    let activity = Mutex::new(Activity {
        role,
        finished: 0,
        stall: StallMonitor::default(),
    });
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    let group = Group {
        serial: SERIAL.fetch_add(1, Ordering::Relaxed),
        info: GroupInfo {
            is_squeezed: details.is_squeezed,
            window,
            requested: width,
            table: details.table.into(),
        },
        earlier_calls: 0,
        renumbering: None,
        rooted_calls: 0,
        state: GroupState {
            handle,
            activity,
            calls: 0.into(),
            bytes: 0.into(),
        }
        .into(),
        worker: None,
    };
    watch::add(&group.state);
    Ok(group.adopt(given.1))
}

/// Creates or opens the pipes of this host's ranks. `None` on failure, and `Some(None)` for a rank that is
/// alone.
fn share_pipes(
    ranks: &Ranks,
    key: u64,
    local_ranks: &[usize],
    rank: usize,
) -> Option<Option<Pipes>> {
    let (leader, followers) = (local_ranks[0], local_ranks.len() - 1);
    let made = (rank == leader && followers > 0).then(|| Pipes::create(key, 2 * followers));
    let address = ranks.gather(made.iter().flatten().next().map_or(0, Pipes::address))[leader];
    let pipes = made.or_else(|| (rank != leader).then(|| Pipes::open(key, address)));
    let cause = |error| format!("the ranks of this host cannot share memory: {error}");
    reported(pipes.transpose().map_err(cause))
}

/// Returns the group's key, or [`NO_ROOM`] or [`OUTAGE`].
fn open(session: &Session, hosts: &[u32], fold: FoldScope, width: WindowWidth, call: u64) -> u64 {
    let mut pause = MIN_PAUSE;
    loop {
        let opened = session.control().try_open(hosts.into(), fold, width, call);
        match opened {
            Ok(None) => std::thread::sleep(pause),
            Err(ControlError::NoRoom(_)) => return NO_ROOM,
            other => return reported(other).flatten().unwrap_or(OUTAGE),
        }
        pause = MAX_PAUSE.min(2 * pause);
    }
}
