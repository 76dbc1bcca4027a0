//! Draws lines or bars as SVG.

use std::error::Error;
use std::ops::Range;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::{Shape, format_number};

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
const FONT: (&str, u32) = ("sans-serif", 16);
const LINE_HEIGHT: i32 = 20;

type DrawResult = Result<(), Box<dyn Error + Send + Sync>>;
type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

#[derive(Clone, Copy)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    pub interval: Option<(f64, f64)>,
}

pub struct Series {
    pub label: String,
    /// The points, in order of `x`. A bar shows the first point.
    pub points: Vec<Point>,
    pub is_grey: bool,
}

pub struct Chart {
    pub shape: Shape,
    pub title: String,
    /// The labels of the two axes.
    pub x: String,
    pub y: String,
    pub series: Vec<Series>,
}

/// The range of an axis that shows `values`, with a margin. The range is never empty.
fn axis_range(values: impl Iterator<Item = f64>) -> Range<f64> {
    let (least, most) = values.fold((f64::MAX, f64::MIN), |(least, most), value| {
        (least.min(value), most.max(value))
    });
    let margin = if least < most {
        (most - least) / 25.0
    } else {
        0.5
    };
    if least > most {
        0.0..1.0
    } else {
        least - margin..most + margin
    }
}

fn tick_label(value: f64) -> String {
    let text = format_number(if value.abs() < 1e-12 { 0.0 } else { value });
    if text.contains('.') {
        text.trim_end_matches('0').trim_end_matches('.').into()
    } else {
        text
    }
}

impl Chart {
    pub fn to_svg(&self) -> Result<String, Box<dyn Error + Send + Sync>> {
        let length = |series: &Series| series.label.chars().count().min(80);
        let label_width = 8 * self.series.iter().map(length).max().unwrap_or(0) as i32 + 50;
        let list_height = LINE_HEIGHT * self.series.len() as i32 + 70;
        let height = if self.shape == Shape::Bars {
            list_height
        } else {
            list_height.max(380)
        };
        let mut svg = String::new();
        {
            let root = SVGBackend::with_string(&mut svg, (label_width as u32 + 720, height as u32))
                .into_drawing_area();
            root.fill(&WHITE)?;
            let titled = if self.title.is_empty() {
                root.clone()
            } else {
                root.titled(&self.title, FONT)?
            };
            let area = titled.margin(10, 0, 10, 20);
            if self.shape == Shape::Bars {
                self.bars(&area, label_width + 60)
            } else {
                self.lines(&area)
            }?;
            root.present()?;
        }
        // A label may hold a file's name, and XML has no way to write these characters.
        let is_forbidden =
            |c: char| (c.is_control() && c != '\n') || matches!(c, '\u{fffe}' | '\u{ffff}');
        Ok(svg.replace(is_forbidden, "\u{fffd}"))
    }

    fn colour(&self, index: usize) -> RGBColor {
        if self.series[index].is_grey {
            RGBColor(110, 110, 110)
        } else {
            COLOURS[index % COLOURS.len()]
        }
    }

    /// Each point with the index of its series. Points too large to scale are left out.
    fn points(&self) -> impl Iterator<Item = (usize, &Point)> {
        let all = (self.series.iter().enumerate())
            .flat_map(|(index, series)| series.points.iter().map(move |point| (index, point)));
        let fits = |value: f64| value.abs() < 1e30;
        all.filter(move |(_, point)| fits(point.x) && ends(point).into_iter().all(fits))
    }

    fn bars(&self, area: &Area, left: i32) -> DrawResult {
        let values = self.points().flat_map(|(_, point)| ends(point));
        let longest = values.fold(1e-9, f64::max);
        let to_x = |value: f64| left + (600.0 * value.max(0.0) / longest) as i32;
        for (index, point) in self.points() {
            let (top, [_, low, high]) = (index as i32 * LINE_HEIGHT, ends(point));
            let label = self.series[index].label.as_str();
            area.draw(&Text::new(label, (0, top), FONT))?;
            let bar = [(left, top), (to_x(point.y), top + 14)];
            area.draw(&Rectangle::new(bar, self.colour(index).filled()))?;
            let interval = [(to_x(low), top + 7), (to_x(high), top + 7)];
            area.draw(&PathElement::new(interval, BLACK.stroke_width(2)))?;
            area.draw(&Text::new(format_number(point.y), (left - 80, top), FONT))?;
        }
        let bottom = self.series.len() as i32 * LINE_HEIGHT + 4;
        Ok(area.draw(&Text::new(self.y.as_str(), (left, bottom), FONT))?)
    }

    fn lines(&self, area: &Area) -> DrawResult {
        // A logarithmic axis is drawn as a linear axis of logarithms, because plotters would label only powers of ten.
        let is_log = self.shape != Shape::Lines;
        let scale = |value: f64| {
            if is_log && value > 0.0 {
                value.log10()
            } else {
                value
            }
        };
        let label = |&value: &f64| match is_log {
            true => tick_label(
                (10f64.powf(value - value.floor() + 1.0)).round() * 10f64.powf(value.floor() - 1.0),
            ),
            false => tick_label(value),
        };
        let floor = match self.shape {
            Shape::Lines => Some(0.0),
            Shape::Histogram => Some(scale(0.5)),
            _ => None,
        };
        let xs = axis_range(self.points().map(|(_, point)| scale(point.x)));
        let ys = self.points().flat_map(|(_, point)| ends(point).map(scale));
        let ys = axis_range(ys.chain(floor));
        let bottom = floor.map_or(ys.start, |floor| {
            floor.min(ys.start + (ys.end - ys.start) / 27.0)
        });
        let (left, legend) = area.split_horizontally(690);
        let mut chart = (ChartBuilder::on(&left)
            .x_label_area_size(50)
            .y_label_area_size(75)
            .margin_right(20))
        .build_cartesian_2d(xs, bottom..ys.end)?;
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(&self.x)
            .y_desc(&self.y)
            .x_label_formatter(&label)
            .y_label_formatter(&label);
        mesh.x_labels(8)
            .y_labels(8)
            .label_style(FONT)
            .max_light_lines(0)
            .bold_line_style(RGBColor(225, 225, 225))
            .draw()?;
        for (index, series) in self.series.iter().enumerate() {
            let style = self
                .colour(index)
                .stroke_width(1 + u32::from(index < COLOURS.len()));
            let points = || {
                self.points()
                    .filter(|found| found.0 == index)
                    .map(|found| found.1)
            };
            let stem = |point: &Point| {
                let [y, low, high] = ends(point).map(scale);
                let x = scale(point.x);
                if self.shape != Shape::Histogram {
                    return PathElement::new([(x, low), (x, high)], style);
                }
                // The series stand side by side within their bin, so that no stem hides another.
                let x = x + 0.03 * index as f64 / self.series.len() as f64;
                PathElement::new([(x, bottom), (x, y)], style)
            };
            chart.draw_series(points().map(stem))?;
            if self.shape != Shape::Histogram {
                let line = points().map(|point| (scale(point.x), scale(point.y)));
                chart.draw_series(LineSeries::new(line, style.filled()).point_size(3))?;
            }
            if !series.label.is_empty() {
                let top = index as i32 * LINE_HEIGHT + 10;
                legend.draw(&PathElement::new([(5, top + 6), (25, top + 6)], style))?;
                legend.draw(&Text::new(series.label.as_str(), (32, top), FONT))?;
            }
        }
        Ok(())
    }
}

/// A point's value, and the two ends of its interval.
fn ends(point: &Point) -> [f64; 3] {
    let (low, high) = point.interval.unwrap_or((point.y, point.y));
    [point.y, low, high]
}
