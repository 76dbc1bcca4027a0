//! What groups of each size cost to set up and to release.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Context, Result};
use netfold_controller::Controller;
use netfold_controller::openflow::Model;
use netfold_controller::service::Listener;
use netfold_driver::ControlClient;
use netfold_lab::Collective;
use netfold_lab::bench::{Bench, Workload};
use netfold_launch::Job;
use netfold_launch::failure::say;
use netfold_network::SharedCard;
use netfold_planning::conditions::micros;
use netfold_planning::{Planner, Topology};
use netfold_study::report::{Plot, Shape, Table};
use netfold_study::stats::Sample;
use netfold_wire::Address;
use netfold_wire::control::{FoldScope, WindowWidth};
use netfold_wire::registers::Registers;
use serde_json::json;

const HOSTS: [usize; 6] = [2, 4, 8, 16, 64, 256];
/// The assumed time of a register access over PCIe, in µs.
const REGISTER_ACCESS_US: f64 = 1.0;

/// Counts register accesses.
#[derive(Clone)]
struct CountingRegisters(SharedCard, Arc<AtomicU64>);

impl Registers for CountingRegisters {
    fn read(&mut self, address: u16) -> io::Result<u32> {
        self.1.fetch_add(1, Ordering::Relaxed);
        self.0.read(address)
    }

    fn write(&mut self, address: u16, value: u32) -> io::Result<()> {
        self.1.fetch_add(1, Ordering::Relaxed);
        self.0.write(address, value)
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let (start, result) = (Instant::now(), work());
    (start.elapsed().as_secs_f64() * 1e6, result)
}

/// Plans, sets up and releases one group. Returns the µs of each step, then the register accesses of the last two.
fn measure_group(
    topology: &Topology,
    control: &mut ControlClient,
    accesses: &AtomicU64,
) -> Result<[f64; 5]> {
    let hosts = topology.hosts().len();
    let (planning, plan) = timed(|| Planner::default().plan_alone(topology, hosts, FoldScope::All));
    plan?;
    accesses.store(0, Ordering::Relaxed);
    let (set_up, group) = timed(|| {
        let group = control.open(
            (0..hosts as u32).collect(),
            FoldScope::All,
            WindowWidth::Narrow,
            1,
        )?;
        (0..hosts as u32)
            .try_for_each(|member| control.join(group, member).map(drop))
            .map(|()| group)
    });
    let (group, installing) = (group?, accesses.swap(0, Ordering::Relaxed));
    let (release, released) = timed(|| control.release(group));
    released?;
    let removing = accesses.load(Ordering::Relaxed) as f64;
    Ok([planning, set_up, release, installing as f64, removing])
}

fn measure_groups(topology: &Topology, repeats: u32) -> Result<Vec<[f64; 5]>> {
    let (job, accesses) = (Job::new()?, Arc::new(AtomicU64::new(0)));
    let cards = topology
        .cards()
        .iter()
        .map(|_| CountingRegisters(SharedCard::default(), accesses.clone()));
    let controller = Controller::new(topology.clone(), cards.collect(), Vec::<Model>::new())?;
    let address = Address::Unix(job.folder().join("controller"));
    let topology = topology.clone();
    netfold_launch::runtime()?.block_on(async {
        let listener = Listener::bind(&address, None).await?;
        let client = tokio::task::spawn_blocking(move || {
            let mut control = ControlClient::connect(&address, None)?;
            (0..repeats).map(|_| measure_group(&topology, &mut control, &accesses)).collect()
        });
        tokio::select! {
            runs = client => runs?,
            Err(error) = listener.serve(Arc::new(Mutex::new(controller)), say) => Err(error).context("the controller failed"),
        }
    })
}

pub fn tables(repeats: u32) -> Result<[Table; 2]> {
    let mut costs = Table::new(
        "operations",
        "Operations that move no data, for a narrow group on tree:HOSTS",
        &[
            ("operation", "Operation"),
            ("hosts", "Hosts"),
            ("source", "Source"),
            ("time_us", "µs"),
            ("low", "5%"),
            ("high", "95%"),
            ("accesses", "Register accesses"),
        ],
    );
    let mut payback = Table::new(
        "payback",
        "The Allreduces of 8 B after which a group has paid for itself",
        &[
            ("hosts", "Hosts"),
            ("cost_us", "Set-up and release, measured µs"),
            ("gain_us", "Gain of a call, simulated µs"),
            ("calls", "Calls, if ever"),
        ],
    );
    for hosts in HOSTS {
        let topology = Topology::from_name(&format!("tree:{hosts}"))?;
        let runs = measure_groups(&topology, repeats)?;
        let [planning, set_up, release, installing, removing] =
            std::array::from_fn(|part| Sample::new(runs.iter().map(|run| run[part])));
        for (operation, times) in [
            ("plan", &planning),
            ("set up", &set_up),
            ("release", &release),
        ] {
            costs.push(json!({
                "operation": operation, "hosts": hosts, "source": "measured",
                "time_us": times.median(), "low": times.quantile(0.05), "high": times.quantile(0.95),
            }));
        }
        for (operation, accesses) in [
            ("install rules", installing.median()),
            ("remove rules", removing.median()),
        ] {
            costs.push(json!({ "operation": operation, "hosts": hosts, "source": "simulated", "time_us": accesses * REGISTER_ACCESS_US, "accesses": accesses as u64 }));
        }
        let row = Bench::new(topology, Workload::once(Collective::Allreduce)).measure(8, drop)?;
        let cost = set_up.median() + release.median();
        let gain = micros(row.host) - micros(row.offload);
        payback.push(json!({ "hosts": hosts, "cost_us": cost, "gain_us": gain, "calls": (gain > 0.0).then(|| (cost / gain).ceil() as u64) }));
    }
    costs.rows.sort_by_key(|row| {
        ["plan", "install rules", "set up", "remove rules", "release"]
            .iter()
            .position(|name| row["operation"] == *name)
    });
    costs.plots.push(Plot {
        panels: Some("source".into()),
        shape: Shape::LogLines,
        series: Some("operation".into()),
        ..Plot::lines("hosts", "time_us")
    });
    Ok([costs, payback])
}
