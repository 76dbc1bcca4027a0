//! Prints, as Markdown, how long planning a group takes. Fails if the default is past its limit.

use std::process::ExitCode;
use std::time::Instant;

use netfold_planning::{Allocator, PlanRequest, Planner, Topology, algorithm};
use netfold_wire::control::{FoldScope, WindowWidth};

/// The median of three, in milliseconds, and whether the group fits.
fn time(topology: &Topology, members: usize, planner: &Planner) -> (f64, bool) {
    let hosts = &Vec::from_iter(0..members);
    let mut runs = [(); 3].map(|()| {
        let (mut allocator, began) = (Allocator::new(topology), Instant::now());
        let plan = planner.plan(PlanRequest {
            topology,
            room: &allocator,
            hosts,
            fold: FoldScope::All,
        });
        let fits = plan.is_ok_and(|plan| {
            allocator
                .allocate(&plan.schedule, 0, WindowWidth::Wide)
                .is_ok()
        });
        (began.elapsed(), fits)
    });
    runs.sort();
    (runs[1].0.as_secs_f64() * 1000.0, runs[1].1)
}

fn main() -> ExitCode {
    let names = Vec::from_iter(algorithm::ALL.iter().map(|algorithm| algorithm.name()));
    println!(
        "| Topology | Members | Default | {} |\n|---|--:|--:|{}",
        names.join(" | "),
        "--:|".repeat(names.len())
    );
    let mut in_time = true;
    for (members, limit, topologies) in [
        (
            1024,
            100.0,
            &[
                "tree:1024",
                "ring:1024",
                "torus:32x32",
                "openflow:1024",
                "fattree:16",
            ][..],
        ),
        (
            10_000,
            2000.0,
            &["tree:10000", "ring:10000", "torus:100x100", "fattree:36"],
        ),
    ] {
        for name in topologies {
            let topology = Topology::load(name).expect("the name is a valid one");
            let (default, fits) = time(&topology, members, &Planner::default());
            in_time &= fits && default < limit;
            let others = algorithm::ALL.iter().map(|&algorithm| {
                let algorithm = Some(algorithm);
                match (members == 1024).then(|| {
                    time(
                        &topology,
                        members,
                        &Planner {
                            algorithm,
                            ..Planner::default()
                        },
                    )
                }) {
                    Some((time, true)) => format!("{time:.0}"),
                    Some((_, false)) => "no room".into(),
                    None => String::new(),
                }
            });
            println!(
                "| {name} | {members} | {default:.0} | {} |",
                Vec::from_iter(others).join(" | ")
            );
        }
    }
    ExitCode::from(u8::from(!in_time))
}
