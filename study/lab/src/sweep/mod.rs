//! Measures the rows of a sweep on all cores, and keeps them in a store.

mod experiment;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use netfold_network::Recorder;
use netfold_planning::conditions::Picos;
use netfold_study::StudyError;
use netfold_study::sweep::RowStore;

pub use self::experiment::{Experiment, Outcome};
use crate::BenchError;

/// The longest time between two [`Event::Progress`].
const PROGRESS_PERIOD: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum SweepError {
    #[error(transparent)]
    Store(#[from] StudyError),
    /// The text names the row.
    #[error("{0}")]
    Row(String, #[source] BenchError),
}

pub enum Event<'a> {
    /// Rows come in the order of the experiments.
    Row(&'a Experiment, Outcome),
    Progress(Progress),
}

#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The rows that are finished, with those from the store.
    pub done: usize,
    /// `None` until a row has been measured.
    pub left: Option<Duration>,
    /// How far one of the running simulations has come.
    pub simulated: Option<Picos>,
}

fn stored(experiment: &Experiment, store: &RowStore) -> Result<Option<Outcome>, StudyError> {
    store.get(&experiment.settings().into(), &experiment.fingerprint)
}

fn measure(
    experiment: &Experiment,
    store: Option<&RowStore>,
    recorder: &Recorder,
    simulated: &AtomicU64,
) -> Result<Outcome, SweepError> {
    let Experiment {
        algorithm,
        topology,
        bytes,
        fingerprint,
        ..
    } = experiment;
    let outcome = experiment.measure(recorder, |time| simulated.store(time.unwrap_or(0), Relaxed));
    let outcome = outcome.map_err(|cause| {
        SweepError::Row(format!("{algorithm} on {topology}, {bytes} bytes"), cause)
    })?;
    if let Some(store) = store {
        store.put(&experiment.settings().into(), fingerprint, &outcome)?;
    }
    Ok(outcome)
}

/// Measures the experiments that `store` lacks, and puts each into it as soon as it is finished. An error from
/// `on_event` ends the sweep once the running rows have finished.
pub fn run<'a, E: From<SweepError>>(
    experiments: &[&'a Experiment],
    store: Option<&RowStore>,
    recorder: &Recorder,
    mut on_event: impl FnMut(Event<'a>) -> Result<(), E>,
) -> Result<(), E> {
    let (mut finished, mut todo) = (BTreeMap::new(), Vec::new());
    for (index, experiment) in experiments.iter().enumerate() {
        match store
            .map_or(Ok(None), |store| stored(experiment, store))
            .map_err(SweepError::from)?
        {
            Some(outcome) => drop(finished.insert(index, Ok(outcome))),
            None => todo.push(index),
        }
    }
    // A recording holds the rows one after another, so it needs a single thread.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = todo.len().min(if recorder.is_on() { 1 } else { cores });
    let clocks = Vec::from_iter((0..threads).map(|_| PaddedClock::default()));
    let (next, (sender, outcomes)) = (AtomicUsize::new(0), mpsc::channel());
    let work = |sender: mpsc::Sender<_>, clock: &PaddedClock| {
        while let Some(&index) = todo.get(next.fetch_add(1, Relaxed)) {
            let outcome = measure(experiments[index], store, recorder, &clock.0);
            clock.0.store(0, Relaxed);
            if sender.send((index, outcome)).is_err() {
                return;
            }
        }
    };
    let weight: f64 = todo.iter().map(|&index| experiments[index].weight()).sum();
    std::thread::scope(|scope| {
        for (sender, clock) in std::iter::repeat_n(sender, threads).zip(&clocks) {
            scope.spawn(|| work(sender, clock));
        }
        // Dropping the receiver on an early return tells the threads to stop.
        let (outcomes, started) = (outcomes, Instant::now());
        let (mut shown, mut weight_done, mut whole) = (0, 0.0, None);
        loop {
            while let Some(outcome) = finished.remove(&shown) {
                on_event(Event::Row(experiments[shown], outcome?))?;
                shown += 1;
            }
            on_event(Event::Progress(Progress {
                done: shown + finished.len(),
                left: whole.map(|whole: Duration| whole.saturating_sub(started.elapsed())),
                simulated: clocks
                    .iter()
                    .map(|clock| clock.0.load(Relaxed))
                    .find(|&time| time > 0),
            }))?;
            match outcomes.recv_timeout(PROGRESS_PERIOD) {
                Ok((index, outcome)) => {
                    finished.insert(index, outcome);
                    weight_done += experiments[index].weight();
                    whole = Duration::try_from_secs_f64(
                        started.elapsed().as_secs_f64() * weight / weight_done,
                    )
                    .ok();
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
    })
}

/// A thread's simulated time. It is written at every event, so it has a cache line to itself.
#[derive(Default)]
#[repr(align(128))]
struct PaddedClock(AtomicU64);
