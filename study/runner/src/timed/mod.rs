//! `netfold run --timed`: starts a program with the timer preloaded, and simulates its cluster.

mod affinity;
mod ranks;
mod relay;

use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use netfold_driver::variable;
use netfold_lab::programs::{AlgorithmCache, Cluster, Ending, Outcome, simulate};
use netfold_launch::report::{FunctionTime, Report, Timing};
use netfold_launch::simulated::link_counts;
use netfold_launch::{ExitReason, Job, Launcher, Supervisor, preload, streams};
use netfold_network::Recorder;
use netfold_planning::conditions::{Picos, micros};
use netfold_trace::timer;
use tokio::net::UnixListener;
use tokio::sync::oneshot;

use self::ranks::LiveRanks;

/// How long `mpirun` gets to end the job after a rank has died.
const GRACE_PERIOD: Duration = Duration::from_secs(10);

/// What a rank's work between its MPI calls takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compute {
    /// The CPU time of the thread that calls MPI.
    #[default]
    Measured,
    None,
}

impl Compute {
    pub const ALL: [Self; 2] = [Self::Measured, Self::None];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Measured => "measured",
            Self::None => "none",
        }
    }
}

pub struct TimedRun {
    pub cluster: Cluster,
    pub compute: Compute,
    /// After how much wall time without progress to say what holds the run up. Zero is never.
    pub stall_after: Duration,
    pub timeout: Option<Duration>,
}

impl TimedRun {
    /// If the ranks deadlock, the report comes with an error that says what they wait for.
    pub fn run(
        &self,
        launcher: &Launcher,
        recorder: &Recorder,
    ) -> Result<(Result<ExitReason>, Report)> {
        std::thread::scope(|scope| {
            let (connected, connections) = mpsc::channel();
            let (failed, failure) = oneshot::channel();
            let simulator = scope.spawn(move || {
                let mut ranks =
                    LiveRanks::new(connections.iter(), self.cluster.ranks, self.stall_after);
                let outcome = simulate(
                    &self.cluster,
                    &mut ranks,
                    &mut AlgorithmCache::default(),
                    recorder,
                );
                match outcome.as_ref().map(|outcome| &outcome.ending) {
                    Ok(Ending::Finished) => ranks.finish(),
                    Ok(Ending::Stopped) => drop(failed.send((GRACE_PERIOD, ranks.describe_loss()))),
                    Ok(Ending::Stuck(waits)) => {
                        drop(failed.send((Duration::ZERO, format!("no rank can go on: {waits}"))))
                    }
                    Err(cause) => drop(failed.send((Duration::ZERO, cause.to_string()))),
                }
                // The ranks' sockets stay open until the job has ended, so that no rank reports their closing.
                (outcome, ranks)
            });
            let ending =
                netfold_launch::runtime()?.block_on(self.supervise(launcher, connected, failure));
            let (outcome, ranks) = simulator
                .join()
                .map_err(|_| anyhow!("the simulator has crashed"))?;
            Ok((ending, self.report(outcome?, &ranks.tally)))
        })
    }

    /// Runs `mpirun`. `failure` brings a time after which to end the job, and why.
    async fn supervise(
        &self,
        launcher: &Launcher,
        connected: mpsc::Sender<UnixStream>,
        failure: oneshot::Receiver<(Duration, String)>,
    ) -> Result<ExitReason> {
        // The supervisor comes first: once it handles signals, a signal cannot leave files or processes behind.
        let mut supervisor = Supervisor::new()?;
        let (job, ranks) = (Job::new()?, self.cluster.ranks);
        let socket = job.folder().join("simulator");
        let mut variables = vec![(timer::SOCKET, socket.clone().into())];
        variables.extend((self.compute == Compute::None).then(|| (timer::NO_COMPUTE, "1".into())));
        variables.extend(self.cluster.policy.off.then(|| (timer::OFF, "1".into())));
        let topology = &self.cluster.topology;
        let on_host = |host: usize| {
            let name = (variable::HOST, topology.hosts()[host].name.clone().into());
            [&variables[..], &[name]].concat()
        };
        let environments = topology.place(ranks).into_iter().map(on_host);
        job.describe(launcher, preload::TIMER, environments)?;
        let (listener, streams) = (UnixListener::bind(socket)?, streams::share(&job)?);
        let simulation = async {
            for _ in 0..ranks {
                let stream = listener.accept().await?.0.into_std()?;
                stream.set_nonblocking(false)?;
                connected.send(stream).ok();
            }
            drop(listener);
            let Ok((grace, cause)) = failure.await else {
                return std::future::pending().await;
            };
            tokio::time::sleep(grace).await;
            bail!(cause)
        };
        let mpirun = launcher.command(ranks, &job, true)?;
        let ending = tokio::select! {
            ending = supervisor.run(mpirun, self.timeout) => ending.context("cannot run mpirun"),
            failure = simulation => failure,
            Err(error) = streams => Err(error).context("cannot share standard output with the ranks"),
        };
        // Kills the remaining processes, so that the job's folder stays removed.
        drop(supervisor);
        ending
    }

    fn report(&self, outcome: Outcome, tally: &[u64]) -> Report {
        let (cluster, times, seconds) = (&self.cluster, outcome.times, |time: Picos| {
            time as f64 / 1e12
        });
        let mut conditions = serde_json::json!(cluster.conditions);
        conditions["driver_cost_us"] = micros(cluster.simulator.driver_cost).into();
        conditions["set_up_us"] = micros(cluster.set_up).into();
        let functions = times.functions.into_iter().map(|(name, function)| {
            let (calls, seconds) = (function.calls, seconds(function.time));
            (name, FunctionTime { calls, seconds })
        });
        let timing = Timing {
            seconds: seconds(times.total),
            finished: outcome.ending == Ending::Finished,
            compute: self.compute.name(),
            mpi_network: cluster.mpi_network.name(),
            conditions,
            work_seconds: seconds(times.work),
            set_up_seconds: seconds(times.set_up),
            functions: functions.collect(),
        };
        let mut report = Report::timed(cluster.simulator.engine.name(), tally, timing);
        for (card, counters) in cluster.topology.cards().iter().zip(outcome.cards) {
            report.add_card(&card.name, counters);
        }
        report.groups = outcome.groups;
        report
            .links
            .extend(link_counts(outcome.faults, outcome.overflowed));
        report
    }
}
