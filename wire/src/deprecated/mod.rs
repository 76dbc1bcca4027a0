//! Paths of earlier releases, which programs written against them still use.

#[allow(deprecated)]
pub(crate) mod in_frame;

pub(crate) mod in_control {
    #[deprecated(note = "renamed to `MemberConfig`")]
    pub type Seat = crate::control::MemberConfig;
    #[deprecated(note = "renamed to `FoldScope`")]
    pub use crate::control::FoldScope as Fold;
    #[deprecated(note = "renamed to `WindowWidth`")]
    pub use crate::control::WindowWidth as Width;
    #[deprecated(note = "renamed to `StallCause`")]
    pub type Finding = crate::control::StallCause;
    #[deprecated(note = "renamed to `MAX_STALL_CAUSES`")]
    pub use crate::control::MAX_STALL_CAUSES as MOST_FINDINGS;
    #[deprecated(note = "renamed to `NARROW_WINDOW`")]
    pub use crate::control::NARROW_WINDOW as NARROW;
    #[deprecated(note = "renamed to `WIDE_WINDOW`")]
    pub use crate::control::WIDE_WINDOW as WIDE;
}

pub(crate) mod in_tables {
    #[deprecated(note = "renamed to `InputRole`")]
    pub use crate::tables::InputRole as Use;
}

#[deprecated(note = "`calls` has more calls and reasons")]
#[allow(deprecated)]
pub mod tally {
    use serde::{Deserialize, Serialize};

    named_enum! {
        /// A collective call of MPI, by its name in reports.
        #[derive(Serialize, Deserialize)]
        Call {
            Barrier = "barrier",
            Bcast = "bcast",
            Reduce = "reduce",
            Allreduce = "allreduce",
            Gather = "gather",
            Gatherv = "gatherv",
            Scatter = "scatter",
            Scatterv = "scatterv",
            Allgather = "allgather",
            Allgatherv = "allgatherv",
            Alltoall = "alltoall",
            Alltoallv = "alltoallv",
            Alltoallw = "alltoallw",
            ReduceScatter = "reduce_scatter",
            ReduceScatterBlock = "reduce_scatter_block",
            Scan = "scan",
            Exscan = "exscan",
            Ibarrier = "ibarrier",
            Ibcast = "ibcast",
            Ireduce = "ireduce",
            Iallreduce = "iallreduce",
            Igather = "igather",
            Igatherv = "igatherv",
            Iscatter = "iscatter",
            Iscatterv = "iscatterv",
            Iallgather = "iallgather",
            Iallgatherv = "iallgatherv",
            Ialltoall = "ialltoall",
            Ialltoallv = "ialltoallv",
            Ialltoallw = "ialltoallw",
            IreduceScatter = "ireduce_scatter",
            IreduceScatterBlock = "ireduce_scatter_block",
            Iscan = "iscan",
            Iexscan = "iexscan",
        }
    }

    named_enum! {
        /// Why the cards did not do a call.
        #[derive(Serialize, Deserialize)]
        Reason {
            UnsupportedCollective = "unsupported_collective",
            UnsupportedOp = "unsupported_op",
            UnsupportedDatatype = "unsupported_datatype",
            Intercommunicator = "intercommunicator",
            OtherJob = "other_job",
            SingleRank = "single_rank",
            Empty = "empty",
            TooLarge = "too_large",
            InvalidArgument = "invalid_argument",
            SwitchedOff = "switched_off",
            BelowMinSize = "below_min_size",
            AboveMaxSize = "above_max_size",
            NoGain = "no_gain",
            SingleHost = "single_host",
            Interleaved = "interleaved",
            NotSetUp = "not_set_up",
            NoRoom = "no_room",
            SetupFailed = "setup_failed",
            Outage = "outage",
        }
    }

    impl Reason {
        pub const fn explanation(self) -> &'static str {
            crate::calls::Reason::ALL[self as usize].explanation()
        }
    }

    const OUTCOMES: usize = 1 + Reason::ALL.len();
    pub const COUNTS: usize = Call::ALL.len() * OUTCOMES;

    /// The index of the count that a call adds to. `outcome` is `Ok` if the call was offloaded.
    pub fn index(call: Call, outcome: Result<(), Reason>) -> usize {
        call as usize * OUTCOMES + outcome.map_or_else(|reason| 1 + reason as usize, |()| 0)
    }

    impl crate::Collective {
        #[deprecated(note = "a collective has the name of its call")]
        pub const fn call(self) -> Call {
            match self {
                Self::Barrier => Call::Barrier,
                Self::Bcast => Call::Bcast,
                Self::Reduce => Call::Reduce,
                Self::Allreduce => Call::Allreduce,
                Self::Gather => Call::Gather,
                Self::Scatter => Call::Scatter,
                Self::Allgather => Call::Allgather,
                Self::ReduceScatter => Call::ReduceScatter,
                Self::Alltoall => Call::Alltoall,
                Self::Scan => Call::Scan,
                Self::Exscan => Call::Exscan,
            }
        }
    }
}
