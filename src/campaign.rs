//! `netfold campaign`.

use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use netfold_lab::campaign::{self, Counts};
use netfold_launch::failure::{print, say};
use serde_json::json;

const JSON_VERSION: u32 = 1;
const PROGRESS_INTERVAL: u64 = 100;

#[derive(clap::Args)]
pub struct Options {
    /// How many to play, each of about 300 collectives
    #[arg(long, value_name = "N", default_value = "20", value_parser = clap::value_parser!(u64).range(1..))]
    scenarios: u64,
    /// The seed of the first; each of the others takes the next
    #[arg(long, value_name = "S", default_value = "0")]
    seed: u64,
    /// Tell of each event, and play one scenario at a time
    #[arg(long)]
    verbose: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let next = AtomicU64::new(0);
    let totals = Mutex::new(Counts::default());
    let failed = Mutex::new(Vec::new());
    let (log, cores): (fn(String), _) = match options.verbose {
        true => (say, 1),
        false => (drop, std::thread::available_parallelism()?.into()),
    };
    let work = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for index in indices.take_while(|&index| index < options.scenarios) {
            if index > 0 && index.is_multiple_of(PROGRESS_INTERVAL) {
                say(format!("scenario {index} of {}", options.scenarios));
            }
            let seed = options.seed.wrapping_add(index);
            match campaign::run(seed, log) {
                Ok(more) => *totals.lock().expect("adding does not panic") += more,
                Err(failure) => {
                    say(format!(
                        "{failure}: netfold campaign --seed {seed} --scenarios 1 --verbose"
                    ));
                    failed.lock().expect("pushing does not panic").push(seed);
                }
            }
        }
    };
    std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));

    let totals = serde_json::to_value(totals.into_inner()?)?;
    let mut failed = failed.into_inner()?;
    failed.sort_unstable();
    if options.json {
        let document = json!({"version": JSON_VERSION, "passed": totals, "failed_seeds": failed});
        print(format!("{document:#}"))?;
    } else {
        for (name, count) in totals.as_object().into_iter().flatten() {
            let label = name.replace('_', " ");
            print(format!("{:>10} {label}", count.to_string()))?;
        }
        print(format!("{:>10} failures", failed.len()))?;
    }
    Ok(ExitCode::from(u8::from(!failed.is_empty())))
}
