//! How a rank counts its calls: a flat array of native `u64`s, which the plugin keeps in a shared
//! file so that the counts outlive a rank that crashes.

use serde::{Deserialize, Serialize};

named_enum! {
    /// A collective call of MPI, by its name in reports. A persistent collective is counted each time it is started.
    #[non_exhaustive]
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
        BarrierInit = "barrier_init",
        BcastInit = "bcast_init",
        ReduceInit = "reduce_init",
        AllreduceInit = "allreduce_init",
        GatherInit = "gather_init",
        GathervInit = "gatherv_init",
        ScatterInit = "scatter_init",
        ScattervInit = "scatterv_init",
        AllgatherInit = "allgather_init",
        AllgathervInit = "allgatherv_init",
        AlltoallInit = "alltoall_init",
        AlltoallvInit = "alltoallv_init",
        AlltoallwInit = "alltoallw_init",
        ReduceScatterInit = "reduce_scatter_init",
        ReduceScatterBlockInit = "reduce_scatter_block_init",
        ScanInit = "scan_init",
        ExscanInit = "exscan_init",
        NeighborAllgather = "neighbor_allgather",
        NeighborAllgatherv = "neighbor_allgatherv",
        NeighborAlltoall = "neighbor_alltoall",
        NeighborAlltoallv = "neighbor_alltoallv",
        NeighborAlltoallw = "neighbor_alltoallw",
        IneighborAllgather = "ineighbor_allgather",
        IneighborAllgatherv = "ineighbor_allgatherv",
        IneighborAlltoall = "ineighbor_alltoall",
        IneighborAlltoallv = "ineighbor_alltoallv",
        IneighborAlltoallw = "ineighbor_alltoallw",
        NeighborAllgatherInit = "neighbor_allgather_init",
        NeighborAllgathervInit = "neighbor_allgatherv_init",
        NeighborAlltoallInit = "neighbor_alltoall_init",
        NeighborAlltoallvInit = "neighbor_alltoallv_init",
        NeighborAlltoallwInit = "neighbor_alltoallw_init",
    }
}

named_enum! {
    /// Why the cards did not do a call.
    #[non_exhaustive]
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
        CountsAtRoot = "counts_at_root",
        FewDescriptors = "few_descriptors",
    }
}

impl Reason {
    pub const fn explanation(self) -> &'static str {
        match self {
            Self::UnsupportedCollective => "the cards do not do this collective",
            Self::UnsupportedOp => {
                "the op is the program's own, and the call too large for hosts to fold"
            }
            Self::UnsupportedDatatype => {
                "the cards do not fold this datatype, and the call is too large for hosts to"
            }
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
            Self::CountsAtRoot => "only the root knows the sizes",
            Self::FewDescriptors => "a rank was short of file descriptors",
        }
    }
}

const OUTCOMES: usize = 1 + Reason::ALL.len();
pub const COUNTS: usize = Call::ALL.len() * OUTCOMES;

/// The index of the count that a call adds to. `outcome` is `Ok` if the call was offloaded.
pub fn index(call: Call, outcome: Result<(), Reason>) -> usize {
    call as usize * OUTCOMES + outcome.map_or_else(|reason| 1 + reason as usize, |()| 0)
}
