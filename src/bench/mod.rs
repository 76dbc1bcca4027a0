//! `netfold bench`.

mod export;
mod options;
mod sweep;
mod table;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use netfold_lab::BenchError;
use netfold_launch::failure::{StdoutClosed, print, print_line, say, usage_error};
use netfold_network::timed;
use netfold_study::report::OutputFile;

use self::table::Table;

pub use self::options::{Options, ops};

pub fn run(options: &Options) -> Result<ExitCode> {
    let experiments = sweep::experiments(options)?;
    let plot = OutputFile::open_optional("--plot", options.plot.as_deref())?;
    if options.recording.has_waveform() && experiments.len() * options.sizes().len() > 1 {
        return Err(usage_error(
            "--waveform is of one row: give --sizes one size, and sweep nothing",
        ));
    }
    let engine = experiments[0].simulator.engine;
    let recording = options
        .recording
        .open(&experiments[0].bench.topology, engine)?;
    let recorder = recording.start()?;
    let (table, mut rows, mut unfit) = (Table::new(&experiments), Vec::new(), Vec::new());
    let measured = sweep::measure(
        &experiments,
        options.sizes(),
        &recorder,
        |setting, bytes, outcome| {
            let (algorithm, topology) = (&setting.algorithm, &setting.topology);
            let row = match outcome {
                Err(BenchError::Simulation(timed::Error::NoRoom(cause))) => {
                    if unfit.last() != Some(&setting) {
                        say(format!("{algorithm} does not fit {topology}: {cause}"));
                        unfit.push(setting);
                    }
                    return Ok(());
                }
                other => {
                    other.with_context(|| format!("{algorithm} on {topology}, {bytes} bytes"))?
                }
            };
            if !options.json && !options.csv {
                if rows.is_empty() {
                    print(table.heading(setting, &row.row))?;
                }
                let has_reader = print_line(table.line(setting, &row))?;
                ensure!(
                    has_reader || plot.is_some() || recorder.is_on() || !row.row.verified,
                    StdoutClosed
                );
            }
            rows.push((setting, row));
            Ok(())
        },
    );
    let recorded = recorder.finish();
    measured?;
    if rows.is_empty() {
        return Err(usage_error(
            "nothing was measured: give another algorithm, or fewer ranks",
        ));
    }

    if options.json {
        let document = export::json(&experiments[0], &rows, &unfit);
        print(format!("{document:#}"))?;
    } else if options.csv {
        print(export::csv(&rows, engine)?.trim_end())?;
    }
    if let Some(file) = plot {
        file.write(&export::plot(&table, &rows)?)?;
    }
    recorded?;
    ensure!(
        rows.iter().all(|(_, row)| row.row.verified),
        "a result was wrong: please report this"
    );
    Ok(ExitCode::SUCCESS)
}
