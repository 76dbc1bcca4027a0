//! Draws times as SVG.

use std::error::Error;

use plotters::prelude::*;

/// Colours that the colour-blind can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(120, 80, 40),
];
const FONT: (&str, u32) = ("sans-serif", 15);
const LINE: u32 = 20;

pub struct Series {
    pub label: String,
    /// Microseconds by bytes, in order of size.
    pub times: Vec<(usize, f64)>,
    /// It is drawn in grey.
    pub is_baseline: bool,
}

/// A line for each series, or a bar where all have one size.
pub fn plot(title: &str, series: &[Series]) -> Result<String, Box<dyn Error + Send + Sync>> {
    let points = || series.iter().flat_map(|series| &series.times);
    let (least, most) = (
        points().map(|p| p.0).min().unwrap_or(1),
        points().map(|p| p.0).max().unwrap_or(1),
    );
    let longest = points().map(|point| point.1).fold(1.0, f64::max);
    let shortest = points()
        .map(|point| point.1)
        .fold(longest, f64::min)
        .max(0.01);
    let labels = series
        .iter()
        .map(|series| series.label.chars().count() as u32)
        .max()
        .unwrap_or(0)
        * 8
        + 50;
    let listed = LINE * series.len() as u32 + 90;

    let mut svg = String::new();
    let height = if least == most {
        listed
    } else {
        listed.max(480)
    };
    let root = SVGBackend::with_string(&mut svg, (labels + 700, height)).into_drawing_area();
    root.fill(&WHITE)?;
    let size = (least == most).then(|| format!(", {least} bytes"));
    let page = root
        .titled(&(title.to_owned() + &size.unwrap_or_default()), FONT)?
        .margin(10, 10, 10, 20);
    let colour = |index: usize| match series[index].is_baseline {
        true => RGBColor(110, 110, 110),
        false => COLOURS[index % COLOURS.len()],
    };
    if least == most {
        for (index, Series { label, times, .. }) in series.iter().enumerate() {
            let (top, left, time) = (index as i32 * LINE as i32 + 10, labels as i32, times[0].1);
            let right = left + (600.0 * time / longest) as i32;
            page.draw(&Text::new(label.as_str(), (0, top), FONT))?;
            page.draw(&Rectangle::new(
                [(left, top), (right, top + 14)],
                colour(index).filled(),
            ))?;
            page.draw(&Text::new(format!("{time:.1}"), (right + 6, top), FONT))?;
        }
    } else {
        let (left, legend) = page.split_horizontally(680);
        let mut chart = (ChartBuilder::on(&left)
            .x_label_area_size(45)
            .y_label_area_size(60))
        .build_cartesian_2d(
            (least.max(1) as f64..most as f64).log_scale(),
            // A logarithmic axis would have labels only at powers of ten.
            (0.9 * shortest).log10()..(1.1 * longest).log10(),
        )?;
        let plain = |value: &f64| format!("{value}");
        let power = |&value: &f64| format!("{:.*}", usize::from(value < 2.0), 10f64.powf(value));
        let mut mesh = chart.configure_mesh();
        mesh.x_desc("bytes")
            .y_desc("µs")
            .x_label_formatter(&plain)
            .y_label_formatter(&power);
        mesh.label_style(FONT)
            .light_line_style(RGBColor(240, 240, 240))
            .draw()?;
        for (index, Series { label, times, .. }) in series.iter().enumerate() {
            let style = colour(index).stroke_width(1 + u32::from(index < COLOURS.len()));
            chart.draw_series(
                LineSeries::new(
                    times
                        .iter()
                        .map(|&(bytes, time)| (bytes as f64, time.log10())),
                    style.filled(),
                )
                .point_size(3),
            )?;
            let top = index as i32 * LINE as i32 + 10;
            legend.draw(&PathElement::new([(15, top + 6), (35, top + 6)], style))?;
            legend.draw(&Text::new(label.as_str(), (42, top), FONT))?;
        }
    }
    root.present()?;
    drop((page, root));
    Ok(svg)
}
