//! A collective, as the plugin's own code turns it into a call for the cards. The simulator chooses, and runs the call.

use std::ffi::c_int;

use netfold_abi::{CollectiveArgs, Handle, Mpi};
use netfold_collectives::job::Job;
use netfold_collectives::{Communicators, Offloader, Outcome};
use netfold_driver::CallSpec;
use netfold_trace::action::{Action, Answer};
use netfold_trace::timer::Request;
use netfold_wire::calls::Reason;

use crate::communicators::Communicator;
use crate::requests::{Operation, Pending};
use crate::timer::Timer;

/// The communicator of the call in progress.
struct TimedComm<'a> {
    timer: &'a mut Timer,
    comm: &'a Communicator,
}

impl Communicators for TimedComm<'_> {
    type State = Self;

    fn with(&mut self, _: &Mpi, _: Handle, job: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
        match self.timer.is_off {
            true => Err(Reason::SwitchedOff),
            false => job(self),
        }
    }
}

impl Offloader for TimedComm<'_> {
    fn rank_and_size(&self) -> (usize, usize) {
        (self.comm.rank, self.comm.members.len())
    }

    fn offload(
        &mut self,
        _: &Mpi,
        args: &CollectiveArgs,
        spec: CallSpec,
        job: impl FnOnce(CallSpec) -> Result<Job, Reason>,
    ) -> Outcome {
        let choose = Action::Choose {
            comm: self.comm.id,
            collective: args.data.collective(),
            spec: spec.clone(),
            blocks: args.request.is_none(),
        };
        if let Answer::Chosen(outcome) = self.timer.simulator.ask(choose) {
            outcome?;
        }
        let (job, id) = (job(spec)?, self.timer.requests.next_id());
        let input = job.input();
        (self.timer.simulator).tell(Action::Offload(id, input.to_vec().into()), input.len());
        (self.timer).begin(
            Operation::Pending(id, Pending::Offloaded(job)),
            args.request,
        );
        Ok(None)
    }
}

impl Timer {
    /// Returns `None` for arguments that MPI should refuse.
    pub fn collective(&mut self, args: &CollectiveArgs) -> Option<c_int> {
        let (mpi, comm) = (self.mpi, &*self.communicator(args.comm)?);
        let outcome =
            netfold_collectives::offload(mpi, args, TimedComm { timer: self, comm }).map(drop);
        self.simulator.queue(Request::Count(args.call, outcome), 0);
        match outcome {
            Ok(()) => Some(0),
            Err(Reason::InvalidArgument) => None,
            Err(_) => self.fall_back(comm, args).map(|()| 0),
        }
    }
}
