//! `netfold tune`: one rank of the measurement, under the user's own launcher.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use netfold_driver::{ControlClient, OffloadPolicy, variable};
use netfold_launch::failure::{print, say};
use netfold_planning::estimate::Tuning;
use netfold_runner::tune::{Mpi, Tuner};
use netfold_study::report::OutputFile;
use netfold_study::units::size;
use netfold_wire::Collective;

use super::exec::{self, RankOptions};

const MAX_SIZE: usize = 1 << 30;

#[derive(clap::Args)]
pub struct Options {
    /// Where rank 0 writes the table, for `netfold controller --tuning`
    #[arg(short, long, value_name = "FILE", default_value = "tuning.json")]
    output: PathBuf,
    /// The largest call to measure. Larger calls are offloaded only if that one gains, and the estimate agrees
    #[arg(long, value_name = "SIZE", default_value = "2MiB", value_parser = max_size)]
    max_size: usize,
    /// The calls to time at each size, on each side
    #[arg(long, value_name = "N", default_value = "25")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    iterations: u32,
    /// The MPI library to load [default: the launcher's, by its usual name]
    #[arg(long, value_name = "FILE")]
    mpi_library: Option<OsString>,
    #[command(flatten)]
    rank: RankOptions,
}

fn max_size(text: &str) -> Result<usize, &'static str> {
    (Some(size(text)?).filter(|size| (8..=MAX_SIZE).contains(size))).ok_or("give 8 bytes to 1GiB")
}

#[allow(unsafe_code)]
pub fn run(options: &Options) -> Result<ExitCode> {
    let output =
        netfold_abi::launch::is_rank_zero().then(|| OutputFile::open("--output", &options.output));
    let output = output.transpose()?;
    let settings = options.rank.settings(OffloadPolicy::ANYTHING)?;
    let secret = options.rank.connection.secret.read()?;
    let mut control = ControlClient::connect(&settings.controller, secret.as_ref())?;
    let (host, simulated) = (control.host(&settings.host)?, control.status()?.simulated);
    let tally = tempfile::tempdir()?;
    let mut variables = options.rank.environment(&settings);
    variables.push((variable::TALLY, tally.path().into()));
    for (name, value) in variables {
        // SAFETY: no other thread has started yet.
        unsafe { env::set_var(name, value) };
    }
    let libraries: &[&OsStr] = match (&options.mpi_library, env::var_os("OMPI_COMM_WORLD_RANK")) {
        (Some(path), _) => &[path],
        (None, None) if env::var_os("PMI_RANK").is_some() => {
            &["libmpich.so.12".as_ref(), "libmpi.so.12".as_ref()]
        }
        (None, _) => &[
            "libmpi.so.40".as_ref(),
            "libmpich.so.12".as_ref(),
            "libmpi.so.12".as_ref(),
        ],
    };
    let mpi = Mpi::start(&exec::install_plugin()?, libraries)?;
    let tuner = Tuner {
        mpi: &mpi,
        max_bytes: options.max_size,
        iterations: options.iterations as usize,
        tally: &tally.path().join(std::process::id().to_string()),
    };
    let tuning = Tuning::new(mpi.version()?, simulated, tuner.run(host.number)?);
    mpi.finalize()?;
    if let Some(output) = output {
        output.write(&tuning.to_json())?;
        print(summary(&tuning))?;
        say(format!(
            "wrote {}: give it to `netfold controller --tuning`",
            options.output.display()
        ));
    }
    Ok(ExitCode::SUCCESS)
}

fn summary(tuning: &Tuning) -> String {
    let cards = if tuning.simulated {
        "simulated cards"
    } else {
        "the cards"
    };
    let mut text = format!("The sizes, in bytes, at which {cards} beat {}:", tuning.mpi);
    for rows in tuning
        .rows
        .chunk_by(|a, b| (a.hosts, a.collective) == (b.hosts, b.collective))
    {
        let faster = rows.iter().filter(|row| row.offload_us < row.host_us);
        let sizes = match Vec::from_iter(faster.map(|row| row.bytes.to_string())).join(", ") {
            sizes if sizes.is_empty() => "none".into(),
            _ if rows[0].collective == Collective::Barrier => "all".into(),
            sizes => sizes,
        };
        text += &format!(
            "\n{:5} hosts  {:14}  {sizes}",
            rows[0].hosts,
            rows[0].collective.name()
        );
    }
    text
}
