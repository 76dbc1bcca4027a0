//! A rank's place in a group on the cards.

mod background;
mod set_up;
mod stall;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use netfold_abi::{Mpi, Progress};
use netfold_driver::{HostRole, RankLayout, WaitPolicy};

use self::background::Worker;
pub use self::background::{Task, pause};
pub use self::set_up::set_up;
use self::stall::Stall;
use crate::float_mode::with_default_floats;
use crate::job::Job;
use crate::session::Session;

/// Before this call a group rests between calls, and a busier communicator may take its room.
pub const BUSY: u64 = 16;

/// Keeps a group on the cards.
struct Hold {
    session: &'static Session,
    key: u64,
}

impl Hold {
    /// A controller that cannot be told takes no room either.
    fn unpin(&self, call: u64) {
        if call < BUSY {
            self.session.control().unpin(self.key, call).ok();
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
    layout: Arc<RankLayout>,
    /// The rank in `MPI_COMM_WORLD` of each rank.
    world_ranks: Vec<u64>,
    rank: usize,
    /// Never contended: the program's thread takes it only when the worker has nothing to do.
    role: Mutex<HostRole>,
}

impl Group {
    /// Whether the group is still there for a call.
    pub fn pin(&self, call: u64) -> bool {
        let Hold { session, key } = &self.shared.hold;
        call > BUSY || session.control().pin(*key, call).unwrap_or(true)
    }

    /// Lets a group that was set up in advance give way, as if it had made this call.
    pub fn unpin(&self, call: u64) {
        self.shared.hold.unpin(call);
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
        let mut stall = Stall::new(&self.hold, &self.layout, &self.world_ranks, self.rank);
        let idle = &mut |waiting| {
            idle();
            stall.look_into(waiting)
        };
        let mut role = self.role.lock().unwrap_or_else(PoisonError::into_inner);
        with_default_floats(|| role.run(&mut job.call(), &mut WaitPolicy { spin, idle })).map_err(
            |error| {
                let cause = stall.verdict().unwrap_or(error.to_string());
                format!("rank {}: {cause}", self.world_ranks[self.rank])
            },
        )?;
        self.hold.unpin(call);
        Ok(())
    }
}
