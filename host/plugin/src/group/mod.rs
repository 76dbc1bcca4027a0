//! A rank's place in a group on the cards.

mod background;
mod set_up;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use netfold_driver::{Layout, Patience, Role, Waiting};
use netfold_wire::control::Finding;

use self::background::Worker;
pub use self::background::{Task, pause};
pub use self::set_up::set_up;
use crate::abi::{Mpi, Progress, with_default_floats};
use crate::job::Job;
use crate::session::Session;

/// Before this call a group rests between calls, and a busier communicator may take its room.
pub const BUSY: u64 = 16;
/// The most causes, or ranks, that the report of a stall lists.
const LISTED: usize = 4;

/// Keeps a group on the cards.
struct Hold {
    session: &'static Session,
    key: u64,
}

impl Hold {
    /// A controller that cannot be told takes no room either.
    fn rest(&self, call: u64) {
        if call < BUSY {
            self.session.control().rest(self.key, call).ok();
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // A controller that cannot be told has lost the connection, which releases the group too.
        self.session.control().release(self.key).ok();
    }
}

pub struct Group {
    pub window: u16,
    shared: Arc<Shared>,
    worker: Option<Worker>,
}

/// What the program's thread and the worker both use.
struct Shared {
    hold: Hold,
    layout: Arc<Layout>,
    /// The rank in `MPI_COMM_WORLD` of each rank.
    world_ranks: Vec<u64>,
    rank: usize,
    /// Never contended: the program's thread takes it only when the worker has nothing to do.
    role: Mutex<Role>,
}

impl Group {
    /// Whether the group is still there for a call.
    pub fn claim(&self, call: u64) -> bool {
        let Hold { session, key } = &self.shared.hold;
        call > BUSY || session.control().claim(*key, call).unwrap_or(true)
    }

    /// Lets a group that was set up in advance give way, as if it had made this call.
    pub fn rest(&self, call: u64) {
        self.shared.hold.rest(call);
    }

    /// Runs a blocking call, after the nonblocking ones that came before it.
    pub fn run(&mut self, mpi: &Mpi, job: &mut Job, call: u64) {
        let mut progress = Progress::new(mpi);
        self.drain(&mut progress);
        let spin = self.shared.hold.session.settings.spin;
        if let Err(cause) = self.shared.run(job, call, spin, || progress.make()) {
            mpi.abort(cause);
        }
    }

    pub fn start(&mut self, job: Job, call: u64) -> Arc<Task> {
        self.worker
            .get_or_insert_with(Worker::spawn)
            .start(&self.shared, job, call)
    }

    /// Releases the group before it returns. Dropping it leaves that to the worker's last call.
    pub fn end(mut self, mpi: &Mpi) {
        self.drain(&mut Progress::new(mpi));
    }

    fn drain(&mut self, progress: &mut Progress) {
        if let Some(last) = self.worker.as_mut().and_then(|worker| worker.last.take()) {
            while !last.is_done() {
                pause(Duration::MAX, || last.is_done());
                progress.make();
            }
        }
    }
}

impl Shared {
    fn run(
        &self,
        job: &mut Job,
        call: u64,
        spin: Duration,
        mut idle: impl FnMut(),
    ) -> Result<(), String> {
        let mut ask_at = self.hold.session.settings.stall_after;
        let idle = &mut |Waiting { time, round }| {
            idle();
            if let Some(round) = round.filter(|_| time >= ask_at && !ask_at.is_zero()) {
                ask_at = 2 * time;
                self.report_stall(time, round);
            }
            true
        };
        let mut role = self.role.lock().unwrap_or_else(PoisonError::into_inner);
        with_default_floats(|| role.run(&mut job.call(), &mut Patience { spin, idle }))
            .map_err(|cause| format!("rank {}: {cause}", self.world_ranks[self.rank]))?;
        self.hold.rest(call);
        Ok(())
    }

    fn report_stall(&self, time: Duration, round: u32) {
        let member = self.layout.members[self.rank] as u32;
        let findings = self
            .hold
            .session
            .control()
            .stalled(self.hold.key, member, round);
        let causes = match findings {
            Ok(findings) if findings.is_empty() => return,
            Ok(findings) => some(findings.iter().map(|finding| self.blame(finding)), "; "),
            Err(error) => format!("it cannot learn why, as {error}"),
        };
        let (rank, seconds) = (self.world_ranks[self.rank], time.as_secs_f64());
        crate::warn(format!(
            "rank {rank} has waited {seconds:.0} s for the cards: {causes}"
        ));
    }

    fn blame(&self, Finding { member, message }: &Finding) -> String {
        let Some(ranks) = member.map(|member| self.layout.ranks(member as usize)) else {
            return message.clone();
        };
        let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
        let names = ranks.iter().map(|&rank| self.world_ranks[rank].to_string());
        format!("{noun} {}: {message}", some(names, ", "))
    }
}

fn some(items: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    let more = (items.len() > LISTED).then(|| format!("and {} more", items.len() - LISTED));
    Vec::from_iter(items.take(LISTED).chain(more)).join(separator)
}
