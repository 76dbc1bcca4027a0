//! What each transport and each way of waiting cost a host: the real driver, with one simulated card.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use netfold_controller::openflow::Model;
use netfold_controller::{Client, Controller, Service};
use netfold_driver::{Call, CallData, CallSpec, Member, Port, Transport, WaitPolicy};
use netfold_lab::costs::{LARGE, SMALL};
use netfold_launch::simulated::Site;
use netfold_network::Faults;
use netfold_network::live::{self, Network};
use netfold_planning::Topology;
use netfold_study::report::{Plot, Table};
use netfold_study::stats::Sample;
use netfold_wire::control::{FoldScope, MemberConfig, Reply, Request, WindowWidth};
use netfold_wire::{Element, Op};
use nix::time::ClockId;
use serde_json::{Value, json};

/// For each large one.
const SMALL_CALLS: u32 = 40;
const PATIENCE: Duration = Duration::from_secs(10);

/// The µs of each call, and the percentage of them that this thread was on a core.
fn time(member: &mut Member, spin: Duration, bytes: usize, calls: u32) -> Result<(Sample, f64)> {
    let (input, mut output, mut times) = (vec![7; bytes], vec![0; bytes], Vec::new());
    let cpu = || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from);
    let (began, cpu_before) = (Instant::now(), cpu()?);
    for _ in 0..calls {
        let mut call = Call::new(
            CallSpec::fold(Op::Sum, Element::U64, bytes, 0..bytes),
            CallData::Exchange(&input, &mut output),
        );
        let start = Instant::now();
        member.run(
            &mut call,
            &mut WaitPolicy {
                spin,
                idle: &mut |waiting| waiting.time < PATIENCE,
            },
        )?;
        times.push(start.elapsed().as_secs_f64() * 1e6);
    }
    let share = 100.0 * (cpu()? - cpu_before).div_duration_f64(began.elapsed());
    ensure!(input == output, "a result was wrong: please report this");
    Ok((Sample::new(times), share))
}

fn row(mut member: Member, transport: Transport, polls: bool, repeats: u32) -> Result<Value> {
    let (spin, waiting) = if polls {
        (PATIENCE, "polling")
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

fn seat(controller: &mut impl Service<Request = Request, Reply = Reply>) -> Result<MemberConfig> {
    let mut ask = |request| controller.handle_request(Client(0), request);
    let reply = match ask(Request::Open {
        hosts: vec![0],
        fold: FoldScope::All,
        width: WindowWidth::Wide,
        call: 1,
    }) {
        Reply::Opened { group } => ask(Request::Join { group, member: 0 }),
        other => other,
    };
    let Reply::Joined(seat) = reply else {
        bail!("the group was not set up: {reply:?}")
    };
    Ok(seat)
}

/// `best` is raw if this process has a network namespace.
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
    let cabled = (best == Transport::Raw).then_some(&[Transport::Raw, Transport::Udp][..]);
    for transports in cabled.into_iter().chain([&[Transport::Unix][..]]) {
        let (site, mut network) = (
            Site::new(1, transports[0])?,
            Network::new(topology.clone(), Faults::default())?,
        );
        let mut controller = Controller::new(
            topology.clone(),
            network.cards().to_vec(),
            Vec::<Model>::new(),
        )?;
        netfold_launch::runtime()?.block_on(async {
            let mut edge = site.edge().await.context("cannot cable the host")?;
            for (&transport, polls) in transports.iter().flat_map(|transport| [(transport, true), (transport, false)]) {
                let (seat, interface) = (seat(&mut controller)?, site.interface(0));
                let host = tokio::task::spawn_blocking(move || {
                    let port = Port::open(transport, &interface, Duration::ZERO, &seat)?;
                    row(Member::new(seat, port, live::timing(&Faults::default())), transport, polls, repeats)
                });
                table.push(tokio::select! {
                    row = host => row?,
                    Err(error) = edge.serve(&mut network) => Err(error).context("the simulated network failed"),
                }?);
            }
            anyhow::Ok(())
        })?;
    }
    table.plots.push(Plot {
        interval: Some(["low".into(), "high".into()]),
        ..Plot::bars("case", "latency_us")
    });
    Ok(table)
}
