//! `netfold bench`.

mod documents;
mod options;
mod sweep;
mod table;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use netfold_lab::BenchError;
use netfold_launch::failure::{Unread, mistake, print, print_line, say};
use netfold_network::timed;
use netfold_study::report::OutputFile;

use self::table::Table;

pub use self::options::{Options, ops};

pub fn bench(options: &Options) -> Result<ExitCode> {
    let experiments = sweep::experiments(options)?;
    let plot = options
        .plot
        .as_deref()
        .map(|path| OutputFile::open("--plot", path))
        .transpose()?;
    if options.recording.has_waveform() && experiments.len() * options.sizes().len() > 1 {
        return Err(mistake(
            "--waveform is of one row: give --sizes one size, and sweep nothing",
        ));
    }
    let recorder = options
        .recording
        .open(&experiments[0].bench.topology)?
        .start()?;
    let (table, mut rows, mut unfit) = (Table::new(&experiments), Vec::new(), Vec::new());
    let measured = sweep::measure(
        &experiments,
        options.sizes(),
        &recorder,
        |setting, bytes, outcome| {
            let row = match outcome {
                Err(BenchError::Simulation(timed::Error::NoRoom(cause))) => {
                    if unfit.last() != Some(&setting) {
                        say(format!(
                            "{} does not fit {}: {cause}",
                            setting.algorithm, setting.topology
                        ));
                        unfit.push(setting);
                    }
                    return Ok(());
                }
                other => other.with_context(|| {
                    format!(
                        "{} on {}, {bytes} bytes",
                        setting.algorithm, setting.topology
                    )
                })?,
            };
            if !options.json && !options.csv {
                if rows.is_empty() {
                    print(table.heading(setting, &row))?;
                }
                let is_read = print_line(table.line(setting, &row))?;
                ensure!(
                    is_read || plot.is_some() || recorder.is_on() || !row.verified,
                    Unread
                );
            }
            rows.push((setting, row));
            Ok(())
        },
    );
    let recorded = recorder.finish();
    measured?;
    if rows.is_empty() {
        return Err(mistake(
            "nothing was measured: give another algorithm, or fewer ranks",
        ));
    }

    if options.json {
        print(format!(
            "{:#}",
            documents::json(&experiments[0], &rows, &unfit)
        ))?;
    } else if options.csv {
        print(documents::csv(&rows)?.trim_end())?;
    }
    if let Some(file) = plot {
        file.write(&documents::plot(&table, &rows)?)?;
    }
    recorded?;
    ensure!(
        rows.iter().all(|(_, row)| row.verified),
        "a result was wrong: please report this"
    );
    Ok(ExitCode::SUCCESS)
}
