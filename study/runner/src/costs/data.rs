//! What each transport and each way of waiting cost a host: the real driver, with one simulated card.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use netfold_controller::Controller;
use netfold_controller::openflow::Model;
use netfold_driver::{Call, CallData, CallSpec, Member, Port, Transport, WaitPolicy};
use netfold_lab::costs::{LARGE, SMALL};
use netfold_launch::simulated::HostEndpoints;
use netfold_network::Faults;
use netfold_network::live::{self, Network};
use netfold_network::timed::set_up_group;
use netfold_planning::Topology;
use netfold_study::report::{Plot, Table};
use netfold_study::stats::Sample;
use netfold_wire::Op;
use netfold_wire::codec::Element;
use netfold_wire::control::FoldScope;
use nix::time::ClockId;
use serde_json::{Value, json};

/// How many small calls are timed for each large call.
const SMALL_CALLS: u32 = 40;
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns the µs of each call, and the percentage of the time that this thread was on a core.
fn time(member: &mut Member, spin: Duration, bytes: usize, calls: u32) -> Result<(Sample, f64)> {
    let (input, mut output, mut times) = (vec![7; bytes], vec![0; bytes], Vec::new());
    let cpu = || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from);
    let (began, cpu_before) = (Instant::now(), cpu()?);
    for _ in 0..calls {
        let spec = CallSpec::fold(Op::Sum, Element::U64, bytes, 0..bytes);
        let mut call = Call::new(spec, CallData::Exchange(&input, &mut output));
        let mut policy = WaitPolicy {
            spin,
            idle: &mut |waiting| waiting.time < CALL_TIMEOUT,
        };
        let start = Instant::now();
        member.run(&mut call, &mut policy)?;
        times.push(start.elapsed().as_secs_f64() * 1e6);
    }
    let cpu_percent = 100.0 * (cpu()? - cpu_before).div_duration_f64(began.elapsed());
    ensure!(input == output, "a result was wrong: please report this");
    Ok((Sample::new(times), cpu_percent))
}

fn row(mut member: Member, transport: Transport, polls: bool, repeats: u32) -> Result<Value> {
    let (spin, waiting) = if polls {
        (CALL_TIMEOUT, "polling")
    } else {
        (Duration::ZERO, "blocking")
    };
    let (small, small_cpu) = time(&mut member, spin, SMALL, SMALL_CALLS * repeats)?;
    let (large, large_cpu) = time(&mut member, spin, LARGE, repeats)?;
    Ok(json!({
        "case": format!("{}, {waiting}", transport.name()), "transport": transport.name(), "waiting": waiting, "source": "measured",
        "latency_us": small.median(), "low": small.quantile(0.05), "high": small.quantile(0.95),
        "gigabits": 8e-3 * LARGE as f64 / large.median(), "small_cpu": small_cpu, "large_cpu": large_cpu,
    }))
}

/// `best` is the raw transport if this process has its own network namespace.
pub fn table(best: Transport, repeats: u32) -> Result<Table> {
    let mut table = Table::new(
        "transports",
        "The same calls by one host, with the real driver and one simulated card",
        &[
            ("case", "Transport"),
            ("source", "Source"),
            ("latency_us", "Latency, µs"),
            ("low", "5%"),
            ("high", "95%"),
            ("gigabits", "Bandwidth, Gb/s"),
            ("small_cpu", "CPU %, small"),
            ("large_cpu", "CPU %, large"),
        ],
    );
    let topology = Topology::from_name("star:1")?;
    let over_ethernet = (best == Transport::Raw).then_some(&[Transport::Raw, Transport::Udp][..]);
    for transports in over_ethernet.into_iter().chain([&[Transport::Unix][..]]) {
        let endpoints = HostEndpoints::new(1, transports[0])?;
        let mut network = Network::new(topology.clone(), Faults::default())?;
        let cards = network.cards().to_vec();
        let mut controller = Controller::new(topology.clone(), cards, Vec::<Model>::new())?;
        netfold_launch::runtime()?.block_on(async {
            let mut ports = endpoints.open_host_ports().await.context("cannot cable the host")?;
            for (&transport, polls) in transports.iter().flat_map(|transport| [(transport, true), (transport, false)]) {
                let config = set_up_group(&mut controller, &[0], FoldScope::All)?[0];
                let interface = endpoints.interface(0);
                let host = tokio::task::spawn_blocking(move || {
                    let port = Port::open(transport, &interface, Duration::ZERO, &config)?;
                    row(Member::new(config, port, live::timing(&Faults::default())), transport, polls, repeats)
                });
                table.push(tokio::select! {
                    row = host => row?,
                    Err(error) = ports.serve(&mut network) => Err(error).context("the simulated network failed"),
                }?);
            }
            anyhow::Ok(())
        })?;
    }
    let plot = Plot::bars("case", "latency_us").with_interval("low", "high");
    table.plots.push(plot);
    Ok(table)
}
