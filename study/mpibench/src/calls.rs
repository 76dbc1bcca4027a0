//! The calls that are timed.

use mpi::collective::SystemOperation;
use mpi::request::WaitGuard;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use netfold_study::units;
use netfold_wire::Collective;

/// How many messages a bandwidth test sends at once.
pub const WINDOW: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    /// One message, one way.
    Latency,
    /// A stream of [`WINDOW`] messages, one way.
    Bandwidth,
    Collective(Collective),
}

impl Call {
    pub fn all() -> Vec<Self> {
        [Self::Latency, Self::Bandwidth]
            .into_iter()
            .chain(Collective::ALL.iter().copied().map(Self::Collective))
            .collect()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Latency => "latency",
            Self::Bandwidth => "bandwidth",
            Self::Collective(collective) => collective.name(),
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        match units::normalize_name(text).trim_start_matches("osu_") {
            "latency" | "send" => Ok(Self::Latency),
            "bandwidth" | "bw" => Ok(Self::Bandwidth),
            name => units::collective(name)
                .map(Self::Collective)
                .map_err(|choices| format!("{choices}, latency, bandwidth")),
        }
    }

    pub fn folds(self) -> bool {
        matches!(self, Self::Collective(collective) if collective.folds())
    }

    /// The most bytes that one rank sends or receives.
    pub fn buffer_bytes(self, bytes: usize, ranks: usize) -> usize {
        match self {
            Self::Latency => bytes,
            Self::Bandwidth => bytes.saturating_mul(WINDOW),
            Self::Collective(collective) => collective.message(bytes, ranks),
        }
    }
}

/// A call with its buffers. Rank 0 is the root.
pub struct Caller<'a> {
    world: &'a SimpleCommunicator,
    call: Call,
    bytes: usize,
    /// The peer in a point-to-point test, if this rank takes part.
    partner: Option<i32>,
    data: [Vec<u8>; 2],
    numbers: [Vec<f32>; 2],
}

impl<'a> Caller<'a> {
    pub fn new(
        world: &'a SimpleCommunicator,
        call: Call,
        bytes: usize,
        partner: Option<i32>,
    ) -> Self {
        let length = call.buffer_bytes(bytes, world.size() as usize);
        let (data, numbers) = if call.folds() {
            (0, length / 4)
        } else {
            (length, 0)
        };
        Self {
            world,
            call,
            bytes,
            partner,
            data: [(); 2].map(|()| vec![1; data]),
            numbers: [(); 2].map(|()| vec![1.0; numbers]),
        }
    }

    pub fn call(&mut self) {
        match (self.call, self.partner) {
            (Call::Collective(collective), _) => self.collective(collective),
            (_, None) => {}
            (_, Some(partner)) => self.transfer(partner),
        }
    }

    fn transfer(&mut self, partner: i32) {
        let (sends, bytes) = (self.world.rank() < partner, self.bytes);
        let partner = self.world.process_at_rank(partner);
        let [input, output] = &mut self.data;
        match (self.call, sends) {
            (Call::Latency, true) => partner.send(&input[..]),
            (Call::Latency, false) => drop(partner.receive_into_with_tag(&mut output[..], 0)),
            _ => mpi::request::scope(|scope| {
                let mut rest = &mut output[..];
                let start = |_| {
                    let block = rest
                        .split_off_mut(..bytes)
                        .expect("there is one for each message");
                    match sends {
                        true => WaitGuard::from(partner.immediate_send(scope, &input[..bytes])),
                        false => partner
                            .immediate_receive_into_with_tag(scope, block, 0)
                            .into(),
                    }
                };
                drop(Vec::from_iter((0..WINDOW).map(start)));
            }),
        }
    }

    fn collective(&mut self, collective: Collective) {
        let (world, bytes, sum) = (self.world, self.bytes, SystemOperation::sum());
        let root = world.process_at_rank(0);
        let ([input, output], [terms, sums]) = (&mut self.data, &mut self.numbers);
        match (collective, world.rank() == 0) {
            (Collective::Barrier, _) => world.barrier(),
            (Collective::Bcast, _) => root.broadcast_into(&mut output[..]),
            (Collective::Reduce, true) => root.reduce_into_root(&terms[..], &mut sums[..], sum),
            (Collective::Reduce, false) => root.reduce_into(&terms[..], sum),
            (Collective::Allreduce, _) => world.all_reduce_into(&terms[..], &mut sums[..], sum),
            (Collective::Gather, true) => root.gather_into_root(&input[..bytes], &mut output[..]),
            (Collective::Gather, false) => root.gather_into(&input[..bytes]),
            (Collective::Scatter, true) => root.scatter_into_root(&input[..], &mut output[..bytes]),
            (Collective::Scatter, false) => root.scatter_into(&mut output[..bytes]),
            (Collective::Allgather, _) => world.all_gather_into(&input[..bytes], &mut output[..]),
            (Collective::ReduceScatter, _) => {
                world.reduce_scatter_block_into(&terms[..], &mut sums[..bytes / 4], sum)
            }
            (Collective::Alltoall, _) => world.all_to_all_into(&input[..], &mut output[..]),
            (Collective::Scan, _) => world.scan_into(&terms[..], &mut sums[..], sum),
            (Collective::Exscan, _) => world.exclusive_scan_into(&terms[..], &mut sums[..], sum),
        }
    }
}
