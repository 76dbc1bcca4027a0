//! `netfold profile`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result};
use netfold_launch::failure::{FAILED, say, usage_error};
use netfold_launch::preload;
use netfold_runner::metered::{self, Metered};
use netfold_study::census::census;
use netfold_trace::meter::{self, MeterConfig};
use netfold_trace::rank_file;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    launch: metered::Options,
    /// The folder for the trace, which replaces any that is there [default: PROGRAM.trace]
    #[arg(long, short = 'o', value_name = "FOLDER", visible_alias = "output")]
    trace: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    files: netfold_study::report::Options,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let program = Path::new(&options.command[0]);
    let mut name = program.file_name().unwrap_or_default().to_owned();
    name.push(".trace");
    let folder = options.trace.clone().unwrap_or(name.into());
    let unwritable = |cause| {
        let folder = folder.display();
        usage_error(format!(
            "--trace {folder}: cannot make this folder: {cause}"
        ))
    };
    let is_launched = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"]
        .iter()
        .any(|name| env::var_os(name).is_some());
    if is_launched && options.launch.ranks.is_none() {
        if options.files.is_wanted() {
            return Err(usage_error(
                "under a launcher this only records: give --report and --html to `netfold census`",
            ));
        }
        let program = preload::find_program(&options.command[0], ".".as_ref())?;
        fs::create_dir_all(&folder).map_err(unwritable)?;
        let words = [&[program.into()], &options.command[1..]].concat();
        preload::refuse_static(&words, ".".as_ref())?;
        return become_rank(&words, &folder);
    }

    let files = options.files.open()?;
    let mut metered = Metered::new(&options.launch, &options.command)?;
    // Record into a temporary folder, so that an earlier trace is kept if this run makes none.
    let staging = fs::create_dir_all(&folder)
        .and_then(|()| tempfile::tempdir_in(std::path::absolute(&folder)?));
    let staging = staging.map_err(unwritable)?;
    let run = metered.run(None, 0, Some(staging.path()))?;
    let status = run.ending.status();
    if !(0..metered.ranks as u32).all(|rank| rank_file(staging.path(), rank).exists()) {
        drop(staging);
        fs::remove_dir(&folder).ok();
        say(if status == 0 {
            metered::NO_MPI_INIT
        } else {
            "there is no trace, as the program ended before MPI_Init did"
        });
        return Ok(ExitCode::from(if status == 0 { FAILED } else { status }));
    }
    for rank in 0..metered.ranks as u32 {
        fs::rename(rank_file(staging.path(), rank), rank_file(&folder, rank))?;
    }
    // Remove the files that an earlier trace with more ranks left.
    (metered.ranks as u32..).find(|&rank| fs::remove_file(rank_file(&folder, rank)).is_err());

    let mut report = census(&super::open_program(&folder, None)?)?;
    report.warn(run.unmetered_warning());
    say(&report);
    super::write_report(files, &report)?;
    Ok(status.into())
}

/// Execs the program with the meter preloaded, as one rank under the user's own launcher.
fn become_rank(words: &[OsString], folder: &Path) -> Result<ExitCode> {
    let folder = std::path::absolute(folder)?;
    let library = preload::install(preload::METER, || Ok(folder.clone()))?;
    let mut command = preload::preloaded(&library, words);
    let config = serde_json::to_string(&MeterConfig::default())?;
    command
        .env(meter::CONFIG, config)
        .env(meter::TRACE, &folder);
    Err(command.exec()).with_context(|| format!("cannot run {}", words[0].display()))
}
