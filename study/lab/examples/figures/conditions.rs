//! How the speed-up changes with each assumed condition, as a plot and a table.

use std::error::Error;
use std::path::Path;

use netfold_lab::Collective::{self, Allreduce, Bcast};
use netfold_network::Recorder;
use netfold_network::timed::SimulatorOptions;
use netfold_planning::conditions::{Conditions, DRIVER_COST, Picos};
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::{TOPOLOGIES, US, bench, size};

const CALLS: [(Collective, usize, RGBColor); 5] = [
    (Bcast, 8, RGBColor(86, 180, 233)),
    (Allreduce, 8, RGBColor(0, 114, 178)),
    (Allreduce, 64 << 10, RGBColor(0, 158, 115)),
    (Bcast, 1 << 20, RGBColor(230, 159, 0)),
    (Allreduce, 1 << 20, RGBColor(213, 94, 0)),
];

/// One condition, changed while the others keep their defaults.
struct Axis {
    name: &'static str,
    unit: &'static str,
    values: &'static [f64],
    default: f64,
    /// Sets a value in the conditions, or as the driver's cost.
    set: fn(&mut Conditions, &mut Picos, f64),
}

fn picos(micros: f64) -> Picos {
    (micros * US as f64).round() as Picos
}

fn axes() -> [Axis; 5] {
    let (reference, micros) = (Conditions::default(), |time| time as f64 / US as f64);
    [
        Axis {
            name: "Call cost",
            unit: "µs",
            values: &[0.0, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0],
            default: micros(reference.call_cost),
            set: |conditions, _, value| conditions.call_cost = picos(value),
        },
        Axis {
            name: "Host to wire",
            unit: "µs",
            values: &[0.0, 2.0, 5.0, 10.0, 22.0, 35.0, 50.0],
            default: micros(reference.host_to_wire),
            set: |conditions, _, value| conditions.host_to_wire = picos(value),
        },
        Axis {
            name: "MAC",
            unit: "µs",
            values: &[0.0, 0.6, 2.0, 4.0, 6.0, 8.0, 10.0],
            default: micros(reference.mac),
            set: |conditions, _, value| conditions.mac = picos(value),
        },
        Axis {
            name: "Link rate",
            unit: "Gb/s",
            values: &[1.0, 5.0, 10.0, 15.0, 25.0, 40.0],
            default: reference.link_rate as f64 / 1e9,
            set: |conditions, _, value| conditions.link_rate = (value * 1e9) as u64,
        },
        Axis {
            name: "Driver cost",
            unit: "µs",
            values: &[0.0, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0],
            default: micros(DRIVER_COST),
            set: |_, driver_cost, value| *driver_cost = picos(value),
        },
    ]
}

/// For each of [`CALLS`], the speed-up by the axis's value.
type Curves = [Vec<(f64, f64)>; CALLS.len()];

fn measure(topology: &str, axis: &Axis) -> Curves {
    CALLS.map(|(collective, bytes, _)| {
        let point = |&value| {
            let (mut bench, mut driver_cost) = (bench(topology, collective), DRIVER_COST);
            (axis.set)(&mut bench.conditions, &mut driver_cost, value);
            let options = SimulatorOptions {
                driver_cost,
                ..Default::default()
            };
            let row = bench.measure_with(bytes, options, &Recorder::default(), drop);
            let row = row.expect("the run completes");
            assert!(row.verified);
            (value, row.speed_up())
        };
        axis.values.iter().map(point).collect()
    })
}

fn label(collective: Collective, bytes: usize) -> String {
    format!("{collective:?}, {}", size(bytes))
}

/// The stretches of a curve that lie below 1, with their ends interpolated.
fn below_one(curve: &[(f64, f64)], unit: &str) -> String {
    let crossings = curve.windows(2).filter_map(|pair| {
        let ((x0, y0), (x1, y1)) = (pair[0], pair[1]);
        let x = x0 + (x1 - x0) * (1.0 - y0) / (y1 - y0);
        let digits = usize::from(x < 10.0) + usize::from(x < 1.0);
        let side = if y1 < 1.0 { "over" } else { "under" };
        ((y0 < 1.0) != (y1 < 1.0)).then(|| format!("{side} {x:.digits$} {unit}"))
    });
    match Vec::from_iter(crossings).join(", ") {
        text if text.is_empty() && curve[0].1 < 1.0 => "always".into(),
        text => text,
    }
}

fn draw(
    area: &DrawingArea<SVGBackend, Shift>,
    topology: &str,
    axis: &Axis,
    curves: &Curves,
) -> Result<(), Box<dyn Error>> {
    let top = (curves.iter().flatten()).fold(3.0, |top, point| point.1.ceil().max(top));
    let last = axis.values[axis.values.len() - 1];
    let mut chart = ChartBuilder::on(area)
        .margin(12)
        .x_label_area_size(42)
        .y_label_area_size(45)
        .build_cartesian_2d(0.0..last, 0.0..top)?;
    (chart.configure_mesh().max_light_lines(0))
        .bold_line_style(RGBColor(225, 225, 225))
        .label_style(("sans-serif", 14))
        .x_label_formatter(&|value| format!("{value}"))
        .y_label_formatter(&|value| format!("{value}"))
        .x_labels(6)
        .y_labels(7)
        .x_desc(format!("{}, {}, on {topology}", axis.name, axis.unit))
        .y_desc("Speed-up")
        .draw()?;
    chart.draw_series(LineSeries::new([(0.0, 1.0), (last, 1.0)], BLACK))?;
    let default = [(axis.default, 0.0), (axis.default, top)];
    chart.draw_series(DashedLineSeries::new(default, 4, 4, BLACK.into()))?;
    for (curve, (.., colour)) in curves.iter().zip(CALLS) {
        let style = colour.filled().stroke_width(2);
        chart.draw_series(LineSeries::new(curve.iter().copied(), style).point_size(2))?;
    }
    Ok(())
}

/// Writes the plot, and prints where each speed-up is below 1.
pub fn conditions(plot: &Path) -> Result<(), Box<dyn Error>> {
    let axes = axes();
    let root = SVGBackend::new(plot, (960, 1300)).into_drawing_area();
    root.fill(&WHITE)?;
    let (legend, panels) = root.split_vertically(60);
    let (font, title) = (
        ("sans-serif", 16),
        "Simulated speed-up of one call over host MPI. The dashed line marks the default.",
    );
    legend.draw(&Text::new(title, (57, 10), font))?;
    for (left, (collective, bytes, colour)) in (57..).step_by(180).zip(CALLS) {
        let line = [(left, 44), (left + 20, 44)];
        legend.draw(&PathElement::new(line, colour.stroke_width(2)))?;
        legend.draw(&Text::new(label(collective, bytes), (left + 26, 38), font))?;
    }
    let labels = CALLS.map(|(collective, bytes, _)| label(collective, bytes));
    println!("| Condition | Tried | Topology | {} |", labels.join(" | "));
    println!("|---|---|---|{}", "---|".repeat(CALLS.len()));
    let cases = (axes.iter()).flat_map(|axis| TOPOLOGIES.map(|topology| (axis, topology)));
    let areas = panels.split_evenly((axes.len(), TOPOLOGIES.len()));
    for (area, (axis, topology)) in areas.iter().zip(cases) {
        let curves = measure(topology, axis);
        draw(area, topology, axis, &curves)?;
        let Axis {
            name, unit, values, ..
        } = axis;
        let (first, last) = (values[0], values[values.len() - 1]);
        let cells = curves.map(|curve| below_one(&curve, unit)).join(" | ");
        println!("| {name} | {first} to {last} {unit} | {topology} | {cells} |");
    }
    Ok(root.present()?)
}
