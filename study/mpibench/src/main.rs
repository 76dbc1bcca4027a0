//! An MPI benchmark for any cluster, with or without netfold's plugin.
//!
//! Each rank notes when it enters and leaves each call. `clock` turns those readings into rank 0's
//! time, and rank 0 makes distributions of them.

mod calls;
mod clock;
mod options;
mod results;
mod timing;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

use self::clock::Clock;
use self::options::Options;
use self::results::Results;

const EXIT_USAGE: u8 = 2;
const EXIT_FAILED: u8 = 125;

fn main() -> ExitCode {
    let universe = mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    let fail = |cause: &dyn std::fmt::Display, status| {
        if world.rank() == 0 {
            writeln!(io::stderr(), "netfold-mpibench: {cause}").ok();
        }
        ExitCode::from(status)
    };
    let options = match Options::try_parse() {
        Ok(options) => options,
        Err(error) => {
            (world.rank() == 0).then(|| error.print());
            return ExitCode::from(error.exit_code() as u8);
        }
    };
    if let Err(cause) = options.check(world.size() as usize) {
        return fail(&cause, EXIT_USAGE);
    }
    let results = (world.rank() == 0)
        .then(|| Results::new(&options, world.size() as usize))
        .transpose();
    let mut failed = 0u8;
    world.all_reduce_into(
        &u8::from(results.is_err()),
        &mut failed,
        SystemOperation::max(),
    );
    match results {
        Err(cause) => fail(&cause, EXIT_USAGE),
        Ok(_) if failed > 0 => EXIT_USAGE.into(),
        Ok(results) => measure(&world, &options, results)
            .map_or_else(|cause| fail(&cause, EXIT_FAILED), |()| ExitCode::SUCCESS),
    }
}

/// Runs every experiment. `results` is `Some` on rank 0 only.
fn measure(
    world: &SimpleCommunicator,
    options: &Options,
    mut results: Option<Results>,
) -> io::Result<()> {
    let mut clock = Clock::new(world);
    for (call, bytes) in options.experiments() {
        let readings = timing::time(world, &mut clock, options, call, bytes);
        if let Some(results) = &mut results {
            results.add(call, bytes, &readings);
        }
    }
    results.map_or(Ok(()), Results::finish)
}
