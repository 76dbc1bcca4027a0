//! Prints one of the tables of `docs/performance.md`, or its plot. `scripts/figures` runs it.

mod conditions;

use netfold_lab::Collective::{self, Allreduce, Bcast, Gather, Reduce};
use netfold_lab::bench::{Bench, Workload};
use netfold_lab::{Breakdown, OverlapRatio, Row};
use netfold_planning::conditions::{Picos, micros};
use netfold_planning::{Topology, algorithm};
use netfold_wire::control::FoldScope;
use netfold_wire::frame::MAX_PAYLOAD;
use plotters::prelude::*;

const TOPOLOGIES: [&str; 2] = ["tree:8", "tree:64"];
const SIZES: [usize; 4] = [8, 4 << 10, 64 << 10, 1 << 20];
const US: Picos = 1_000_000;

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("calls") => calls(),
        Some("attached") => attached(),
        Some("blocks") => blocks(),
        Some("overlap") => overlap(),
        Some("algorithms") => algorithms(),
        Some("stripes") => stripes(),
        Some("multicast") => multicast(),
        Some("frames") => frames(),
        Some("loss") => loss(),
        Some("loops") => loops(),
        Some("conditions") => {
            let plot = std::env::args_os().nth(2).expect("name the plot's file");
            conditions::conditions(plot.as_ref()).expect("the plot can be written");
        }
        Some("plot") => print!("{}", plot().expect("drawing into a string cannot fail")),
        _ => {
            eprintln!(
                "name one of calls, attached, blocks, overlap, algorithms, stripes, multicast, frames, loss, loops, conditions and plot"
            );
            std::process::exit(2);
        }
    }
}

fn bench(topology: &str, collective: Collective) -> Bench {
    let topology = Topology::load(topology).expect("the name is a valid one");
    Bench::new(topology, Workload::once(collective))
}

fn measure(bench: &Bench, bytes: usize) -> Row {
    let row = bench.measure(bytes, |_| {}).expect("the run completes");
    assert!(row.verified);
    row
}

fn size(bytes: usize) -> String {
    let unit = bytes.max(1).ilog(1024);
    let name = ["B", "KiB", "MiB"][unit as usize];
    format!("{} {name}", bytes >> (10 * unit))
}

fn bold_if(is_bold: bool, text: String) -> String {
    if is_bold { format!("**{text}**") } else { text }
}

fn algorithms() {
    let names = Vec::from_iter(algorithm::ALL.iter().map(|algorithm| algorithm.name()));
    println!(
        "| Topology | {} |\n|---|{}",
        names.join(" | "),
        "--:|".repeat(names.len())
    );
    for topology in [
        "tree:8",
        "ring:8",
        "torus:4x4",
        "hypercube:3",
        "openflow:8",
        "fattree:4",
    ] {
        let mut bench = bench(topology, Allreduce);
        let default = bench
            .planner
            .plan_alone(&bench.topology, bench.ranks, FoldScope::All)
            .expect("all links are up")
            .by;
        let cells = algorithm::ALL.iter().map(|&algorithm| {
            bench.planner.algorithm = Some(algorithm);
            let times = SIZES[..3]
                .iter()
                .map(|&bytes| format!("{:.1}", micros(measure(&bench, bytes).offload)));
            let text = Vec::from_iter(times).join(" / ");
            bold_if(algorithm.name() == default, text)
        });
        println!("| {topology} | {} |", Vec::from_iter(cells).join(" | "));
    }
}

fn stripes() {
    println!(
        "| Topology | Size | `tree` | `striped` | Host MPI | Speed-up |\n|---|--:|--:|--:|--:|--:|"
    );
    for (topology, bytes) in [
        ("openflow:8", 64 << 10),
        ("openflow:8", 1 << 20),
        ("openflow:12", 512 << 10),
    ] {
        let [tree, striped] = [
            &algorithm::Tree as &dyn algorithm::Algorithm,
            &algorithm::Striped,
        ]
        .map(|algorithm| {
            let mut bench = bench(topology, Allreduce);
            bench.planner.algorithm = Some(algorithm);
            measure(&bench, bytes)
        });
        let times = [tree.offload, striped.offload, striped.host]
            .map(|time| format!("{:.1}", micros(time)));
        println!(
            "| {topology} | {} | {} | {:.3} |",
            size(bytes),
            times.join(" | "),
            striped.speed_up()
        );
    }
}

fn multicast() {
    println!(
        "| Topology | Algorithm | Multicast on | Off | On, with a late rank | Off, with a late rank |"
    );
    println!("|---|---|--:|--:|--:|--:|");
    for topology in ["openflow:8", "hypercube:3"] {
        for &algorithm in algorithm::ALL {
            let times =
                [(true, 0), (false, 0), (true, 100 * US), (false, 100 * US)].map(|(on, late)| {
                    let mut bench = bench(topology, Allreduce);
                    (bench.planner.algorithm, bench.planner.multicast) = (Some(algorithm), on);
                    bench.workload.late = late;
                    format!("{:.1}", micros(measure(&bench, 8).offload))
                });
            println!("| {topology} | {algorithm:?} | {} |", times.join(" | "));
        }
    }
}

fn attached() {
    let calls = [
        (Allreduce, &[8, 256, 1024, 4096][..]),
        (Bcast, &[8, 4096, 64 << 10]),
    ];
    print!("| Topology |");
    for (collective, sizes) in calls {
        sizes
            .iter()
            .for_each(|&bytes| print!(" {collective:?}, {} |", size(bytes)));
    }
    println!(
        " Allreduce is offloaded up to | Bcast, up to |\n|---|{}",
        "--:|".repeat(9)
    );
    for hosts in [
        "8",
        "16",
        "16:flooding",
        "24",
        "32",
        "48",
        "64",
        "64:flooding",
    ] {
        let topology = format!("attached:{hosts}");
        print!("| {topology} |");
        let table = bench(&topology, Bcast).table().expect("the group fits");
        for (collective, sizes) in calls {
            let mut bench = bench(&topology, collective);
            // A switch floods results back to every port but the first member's.
            bench.workload.root = 1;
            for &bytes in sizes {
                let gain = format!("{:.2}", measure(&bench, bytes).speed_up());
                print!(" {} |", bold_if(bench.is_chosen(&table, bytes), gain));
            }
        }
        for (collective, _) in calls {
            match table
                .sizes(collective)
                .last()
                .map_or(0, |range| *range.end())
            {
                u64::MAX => print!(" Any size |"),
                bytes => print!(" {} |", size(bytes as usize)),
            }
        }
        println!();
    }
}

fn blocks() {
    println!("| Topology | Call | 8 B | 64 B | 512 B | 4 KiB |\n|---|---|--:|--:|--:|--:|");
    for (topology, hosts) in [("tree:8", 8), ("tree:64", 64)] {
        for &collective in Collective::ALL.iter().filter(|c| c.has_blocks()) {
            let cells = [8, 64, 512, 4096].map(|block| {
                let vector = collective.vector(block, hosts);
                if vector > 1 << 18 {
                    return String::new();
                }
                let bench = bench(topology, collective);
                let (gain, table) = (measure(&bench, block).speed_up(), bench.table());
                let is_offloaded = bench.is_chosen(&table.expect("the group fits"), block);
                bold_if(is_offloaded, format!("{gain:.2}"))
            });
            let name = collective.name();
            println!("| {topology} | {name} | {} |", cells.join(" | "));
        }
    }
}

fn overlap() {
    println!(
        "| Topology | Size | Start and wait | Hidden with a spare core | Hidden on one core |"
    );
    println!("|---|--:|--:|--:|--:|");
    for (topology, &bytes) in TOPOLOGIES
        .iter()
        .flat_map(|t| SIZES[..3].iter().map(move |s| (t, s)))
    {
        let mut bench = bench(topology, Allreduce);
        bench.workload.nonblocking = true;
        let row = measure(&bench, bytes);
        let OverlapRatio {
            spare_core,
            one_core,
        } = row.hidden.expect("the call is nonblocking");
        let (time, spare, one) = (micros(row.offload), 100.0 * spare_core, 100.0 * one_core);
        println!(
            "| {topology} | {} | {time:.1} | {spare:.1}% | {one:.1}% |",
            size(bytes)
        );
    }
}

fn calls() {
    println!(
        "| Topology | Call | Size | Offload | Host / wire / MAC / card | Over floor | Host MPI | Speed-up | Host algorithm |"
    );
    println!("|---|---|--:|--:|---|--:|--:|--:|---|");
    for topology in TOPOLOGIES {
        for (collective, bytes) in [Bcast, Allreduce]
            .into_iter()
            .flat_map(|c| SIZES.map(|s| (c, s)))
        {
            let row = measure(&bench(topology, collective), bytes);
            let Breakdown {
                host,
                wire,
                mac,
                card,
            } = row.breakdown;
            println!(
                "| {topology} | {collective:?} | {} | {:.1} | {host:.1} / {wire:.1} / {mac:.1} / {card:.1} | {:.3} | {:.1} | {:.2} | {} |",
                size(bytes),
                micros(row.offload),
                row.over_floor(),
                micros(row.host),
                row.speed_up(),
                row.host_algorithm,
            );
        }
    }
}

fn frames() {
    println!("| Topology | Size | Chosen frames | Full frames | Floor |\n|---|--:|--:|--:|--:|");
    for topology in TOPOLOGIES {
        for bytes in [1 << 10, 4 << 10, 16 << 10] {
            let mut bench = bench(topology, Allreduce);
            let chosen = measure(&bench, bytes).offload;
            bench.tuning.payload = Some(MAX_PAYLOAD);
            let Row { offload, floor, .. } = measure(&bench, bytes);
            let [chosen, full, floor] = [chosen, offload, floor].map(micros);
            println!(
                "| {topology} | {} | {chosen:.1} | {full:.1} | {floor:.1} |",
                size(bytes)
            );
        }
    }
}

fn loss() {
    println!("| Loss | Mean | Worst |\n|--:|--:|--:|");
    let mut bench = bench("tree:8", Bcast);
    for loss in [0.0001, 0.001, 0.01] {
        let kept = [0, 1, 2, 3, 4].map(|seed| {
            (bench.faults.loss, bench.faults.seed) = (loss, seed);
            100.0 / measure(&bench, 4 << 20).over_floor()
        });
        let mean = kept.iter().sum::<f64>() / 5.0;
        let worst = kept.into_iter().fold(100.0, f64::min);
        println!("| {loss} | {mean:.1}% | {worst:.1}% |");
    }
}

fn loops() {
    println!(
        "| Calls | Size | Skew | tree:8: offload / host MPI | Speed-up | tree:64: offload / host MPI | Speed-up |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (collectives, root, bytes) in [
        (&[Bcast][..], 0, 8),
        (&[Bcast], 0, 4096),
        (&[Bcast], Workload::ROTATE, 8),
        (&[Reduce], 0, 8),
        (&[Gather], 0, 8),
        (&[Allreduce], 0, 8),
        (&[Bcast, Allreduce], 0, 8),
    ] {
        for skew in [0, 100] {
            let rows = TOPOLOGIES.map(|topology| {
                let mut bench = bench(topology, Bcast);
                bench.workload = Workload {
                    collectives: collectives.into(),
                    repeats: 400,
                    skew: skew * US,
                    root,
                    ..bench.workload
                };
                measure(&bench, bytes)
            });
            let rotate = if root == 0 { "" } else { " --root rotate" };
            print!(
                "| `{}{rotate}` | {} | {skew} |",
                rows[0].collective,
                size(bytes)
            );
            for row in rows {
                let [offload, host] = [row.offload, row.host].map(micros);
                print!(" {offload:.2} / {host:.2} | {:.2} |", row.speed_up());
            }
            println!();
        }
    }
}

fn plot() -> Result<String, Box<dyn std::error::Error>> {
    let mut svg = String::new();
    let root = SVGBackend::with_string(&mut svg, (960, 400)).into_drawing_area();
    root.fill(&WHITE)?;
    for (area, topology) in root.split_evenly((1, 2)).iter().zip(TOPOLOGIES) {
        let mut chart = ChartBuilder::on(area)
            .caption(format!("{topology}, simulated"), ("sans-serif", 20))
            .margin(20)
            .x_label_area_size(30)
            .y_label_area_size(55)
            .build_cartesian_2d(2..20, (8f64..2500.0).log_scale())?;
        (chart
            .configure_mesh()
            .max_light_lines(0)
            .label_style(("sans-serif", 14)))
        .x_label_formatter(&|&power: &i32| size(1usize << power))
        .y_label_formatter(&|time| format!("{time}"))
        .y_desc("µs a call")
        .x_labels(5)
        .draw()?;
        let powers = [3, 6, 8, 10, 12, 14, 16, 18, 20];
        let [bcast, allreduce] = [Bcast, Allreduce]
            .map(|c| powers.map(|power| measure(&bench(topology, c), 1 << power)));
        let host = |rows: &[Row; 9]| rows.each_ref().map(|row| row.host);
        let offload = |rows: &[Row; 9]| rows.each_ref().map(|row| row.offload);
        for (label, times, colour) in [
            (
                "Allreduce, host MPI",
                host(&allreduce),
                RGBColor(213, 94, 0),
            ),
            ("Bcast, host MPI", host(&bcast), RGBColor(230, 159, 0)),
            (
                "Allreduce, netfold",
                offload(&allreduce),
                RGBColor(0, 114, 178),
            ),
            ("Bcast, netfold", offload(&bcast), RGBColor(86, 180, 233)),
            ("Floor", bcast.each_ref().map(|row| row.floor), BLACK),
        ] {
            let style = colour.stroke_width(if colour == BLACK { 1 } else { 2 });
            (chart.draw_series(LineSeries::new(
                powers.into_iter().zip(times.map(micros)),
                style,
            ))?)
            .label(label)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        (chart
            .configure_series_labels()
            .position(SeriesLabelPosition::UpperLeft))
        .label_font(("sans-serif", 14))
        .background_style(WHITE)
        .draw()?;
    }
    root.present()?;
    drop(root);
    Ok(svg)
}
