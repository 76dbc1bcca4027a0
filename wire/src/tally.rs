//! How a rank counts its calls: a flat array of native `u64`s, which the plugin keeps in a shared
//! file so that the counts outlive a rank that crashes.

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
        match self {
            Self::UnsupportedCollective => "the cards do not do this collective",
            Self::UnsupportedOp => "the op is the program's own",
            Self::UnsupportedDatatype => "the cards do not fold this datatype with this op",
            Self::Intercommunicator => "an intercommunicator",
            Self::OtherJob => "the communicator has spawned or connected ranks",
            Self::SingleRank => "the communicator has one rank",
            Self::Empty => "no bytes to move",
            Self::TooLarge => "2 GiB or more, in a call that is not a reduction",
            Self::InvalidArgument => "an argument that MPI must judge",
            Self::SwitchedOff => "a rank has netfold switched off",
            Self::BelowMinSize => "smaller than a rank's --min-size",
            Self::AboveMaxSize => "larger than a rank's --max-size",
            Self::NoGain => "the MPI library is faster at this size (--always overrides that)",
            Self::SingleHost => "all its ranks are on one host",
            Self::Interleaved => "a scan in which a host's ranks are not consecutive",
            Self::NotSetUp => "a nonblocking call cannot wait for a group to be set up",
            Self::NoRoom => "the fabric had no room for the communicator",
            Self::SetupFailed => "a rank could not set the group up",
            Self::Outage => "the controller, an agent or a switch was down",
        }
    }
}

const OUTCOMES: usize = 1 + Reason::ALL.len();
pub const COUNTS: usize = Call::ALL.len() * OUTCOMES;

/// The index of the count that a call adds to. `outcome` is `Ok` if the call was offloaded.
pub fn index(call: Call, outcome: Result<(), Reason>) -> usize {
    call as usize * OUTCOMES + outcome.map_or_else(|reason| 1 + reason as usize, |()| 0)
}
