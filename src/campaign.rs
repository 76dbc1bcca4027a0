//! `netfold campaign`.

use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use netfold_lab::campaign::{Totals, play};
use netfold_launch::failure::{print, say};

const VERSION: u32 = 1;
const BETWEEN_NOTICES: u64 = 100;

#[derive(clap::Args)]
pub struct Options {
    /// How many to play, each of about 250 collectives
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
    let (next, totals, failed) = (
        AtomicU64::new(0),
        Mutex::new(Totals::default()),
        Mutex::new(Vec::new()),
    );
    let (log, cores): (fn(String), _) = match options.verbose {
        true => (say, 1),
        false => (drop, std::thread::available_parallelism()?.into()),
    };
    let work = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for turn in turns.take_while(|&turn| turn < options.scenarios) {
            if turn > 0 && turn.is_multiple_of(BETWEEN_NOTICES) {
                say(format!("scenario {turn} of {}", options.scenarios));
            }
            let seed = options.seed.wrapping_add(turn);
            match play(seed, log) {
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

    let (totals, mut failed) = (
        serde_json::to_value(totals.into_inner()?)?,
        failed.into_inner()?,
    );
    failed.sort_unstable();
    if options.json {
        print(format!(
            "{:#}",
            serde_json::json!({"version": VERSION, "passed": totals, "failed_seeds": failed})
        ))?;
    } else {
        for (name, count) in totals.as_object().into_iter().flatten() {
            print(format!(
                "{:>10} {}",
                count.to_string(),
                name.replace('_', " ")
            ))?;
        }
        print(format!("{:>10} failures", failed.len()))?;
    }
    Ok(ExitCode::from(u8::from(!failed.is_empty())))
}
