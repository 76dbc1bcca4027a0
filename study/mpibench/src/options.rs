//! The command line.

use std::path::PathBuf;

use netfold_study::units;
use netfold_wire::Collective;

use crate::calls::Call;

/// The limit on iterations times ranks, because rank 0 holds every rank's readings of one size at once.
const MAX_READINGS: usize = 50_000_000;
/// The most that one rank may send in a call.
const MAX_BYTES: usize = 1 << 30;

/// Times every MPI call on every rank against a synchronised clock. Start it with mpirun or srun.
#[derive(clap::Parser)]
#[command(
    version,
    after_help = "Example:\n  mpirun -n 8 netfold-mpibench latency allreduce --sizes 8,4KiB --html times.html"
)]
pub struct Options {
    /// latency, bandwidth, barrier, bcast, reduce, allreduce, gather, scatter, allgather, reduce_scatter,
    /// alltoall, scan or exscan [default: all]
    #[arg(value_delimiter = ',', value_parser = Call::parse)]
    calls: Vec<Call>,
    /// The bytes of a message, or of one rank's block
    #[arg(long, value_delimiter = ',', default_value = "8,64,512,4KiB,32KiB,256KiB", value_parser = units::size)]
    sizes: Vec<usize>,
    /// How many calls to time at each size [default: 1000, and 100 above 8 KiB or for bandwidth]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    iterations: Option<u32>,
    /// Have every rank of the first half send to one of the second at once, and not just rank 0
    #[arg(long)]
    pub all_pairs: bool,
    /// Have every rank send a further message of this size during each call
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    pub contention: Option<usize>,
    /// Write when each rank entered and left each call, as CSV
    #[arg(long, value_name = "FILE")]
    pub samples: Option<PathBuf>,
    /// Print JSON, which `netfold predict --measured` reads
    #[arg(long, help_heading = "Results")]
    pub json: bool,
    #[command(flatten)]
    pub files: netfold_study::report::Options,
}

impl Options {
    pub fn experiments(&self) -> impl Iterator<Item = (Call, usize)> {
        let calls = if self.calls.is_empty() {
            Call::all()
        } else {
            self.calls.clone()
        };
        calls.into_iter().flat_map(|call| {
            let sizes = if call == Call::Collective(Collective::Barrier) {
                &[0]
            } else {
                &self.sizes[..]
            };
            sizes.iter().map(move |&bytes| (call, bytes))
        })
    }

    pub fn iterations(&self, call: Call, bytes: usize) -> usize {
        let is_slow = bytes > 8 << 10 || call == Call::Bandwidth;
        self.iterations.unwrap_or(if is_slow { 100 } else { 1000 }) as usize
    }

    pub fn check(&self, ranks: usize) -> Result<(), String> {
        if ranks < 2 {
            return Err("it needs two ranks or more: start it with `mpirun -n 2`, of the MPI that it was built with".into());
        }
        for (call, bytes) in self.experiments() {
            let (name, sent) = (call.name(), call.buffer_bytes(bytes, ranks));
            if sent.max(self.contention.unwrap_or(0)) > MAX_BYTES {
                return Err(format!(
                    "{name} of {bytes} bytes: a rank may send 1 GiB in a call, so give smaller sizes"
                ));
            } else if call.folds() && bytes % 4 != 0 {
                return Err(format!(
                    "{name} sums floats: give sizes that are multiples of 4"
                ));
            } else if self.iterations(call, bytes) * ranks > MAX_READINGS {
                return Err(format!(
                    "--iterations: give at most {} for {ranks} ranks",
                    MAX_READINGS / ranks
                ));
            }
        }
        Ok(())
    }
}
