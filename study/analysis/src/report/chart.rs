//! Draws lines or bars as SVG.

use std::error::Error;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::axis::Axis;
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
/// About the width of a character.
const CHARACTER_WIDTH: i32 = 7;
/// The size of a chart of lines without its legend. In one column of a paper, its text is then about 7 points high.
const PLOT_SIZE: (i32, i32) = (460, 300);
/// The corners of each marker. Markers tell series apart in black and white.
const MARKERS: [&[(i32, i32)]; 5] = [
    &[
        (-2, -4),
        (2, -4),
        (4, -2),
        (4, 2),
        (2, 4),
        (-2, 4),
        (-4, 2),
        (-4, -2),
    ],
    &[(0, -5), (5, 4), (-5, 4)],
    &[(-4, -4), (4, -4), (4, 4), (-4, 4)],
    &[(0, -5), (5, 0), (0, 5), (-5, 0)],
    &[(0, 5), (5, -4), (-5, -4)],
];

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

/// How the charts of a sweep differ from the plain ones of their shape.
#[derive(Clone, Debug, Default)]
pub struct Axes {
    /// Whether x and y are logarithmic.
    pub is_log: Option<[bool; 2]>,
    /// If there are any, the labels of the places 0, 1 and so on along the x axis. Bars then stand upright, in groups.
    pub categories: Vec<String>,
    /// A value of y that gets a line across the chart.
    pub reference: Option<f64>,
}

fn text_width(text: &str) -> i32 {
    CHARACTER_WIDTH * text.chars().count().min(200) as i32
}

impl Chart {
    pub fn to_svg(&self) -> Result<String, Box<dyn Error + Send + Sync>> {
        self.to_svg_with(&Axes::default())
    }

    pub fn to_svg_with(&self, axes: &Axes) -> Result<String, Box<dyn Error + Send + Sync>> {
        let is_list = self.shape == Shape::Bars && axes.categories.is_empty();
        let category_width = axes
            .categories
            .iter()
            .map(|label| text_width(label) + 14)
            .max();
        let categories_width =
            category_width.unwrap_or(0) * axes.categories.len().min(100) as i32 + 110;
        let labels = self.series.iter().map(|series| text_width(&series.label));
        let label_width = labels.max().unwrap_or(0) + 50;
        let (count, columns) = (self.series.len() as i32, (PLOT_SIZE.0 / label_width).max(1));
        let (width, height) = match is_list {
            true => (label_width + 500, LINE_HEIGHT * count + 40),
            false => (
                PLOT_SIZE.0.max(label_width + 20).max(categories_width),
                PLOT_SIZE.1 + LINE_HEIGHT * ((count + columns - 1) / columns) + 20,
            ),
        };
        let width = width.max(text_width(&self.title) + 20);
        let height = height + if self.title.is_empty() { 0 } else { 30 };
        let mut svg = String::new();
        {
            let root = SVGBackend::with_string(&mut svg, (width as u32, height as u32))
                .into_drawing_area();
            root.fill(&WHITE)?;
            let titled = if self.title.is_empty() {
                root.clone()
            } else {
                root.titled(&self.title, FONT)?
            };
            let area = titled.margin(10, 0, 10, 10);
            if is_list {
                self.bars(&area, label_width + 40)
            } else {
                let (plot, legend) = area.split_vertically(PLOT_SIZE.1);
                self.plot(&plot, axes)
                    .and_then(|()| self.legend(&legend, columns, label_width))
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
        let to_x = |value: f64| left + (430.0 * value.max(0.0) / longest) as i32;
        for (index, point) in self.points() {
            let (top, [_, low, high]) = (index as i32 * LINE_HEIGHT, ends(point));
            let label = self.series[index].label.as_str();
            area.draw(&Text::new(label, (0, top), FONT))?;
            let bar = [(left, top), (to_x(point.y), top + 14)];
            area.draw(&Rectangle::new(bar, self.colour(index).filled()))?;
            let interval = [(to_x(low), top + 7), (to_x(high), top + 7)];
            area.draw(&PathElement::new(interval, BLACK.stroke_width(2)))?;
            area.draw(&Text::new(format_number(point.y), (left - 70, top), FONT))?;
        }
        let bottom = self.series.len() as i32 * LINE_HEIGHT + 4;
        Ok(area.draw(&Text::new(self.y.as_str(), (left, bottom), FONT))?)
    }

    fn plot(&self, area: &Area, axes: &Axes) -> DrawResult {
        let is_log = matches!(self.shape, Shape::LogLines | Shape::Histogram);
        let [log_x, log_y] = axes.is_log.unwrap_or([is_log; 2]);
        let floor = match self.shape {
            Shape::Histogram => Some(0.5),
            _ => (!log_y).then_some(0.0),
        };
        let points = || {
            let is_shown =
                move |point: &Point| (!log_x || point.x > 0.0) && (!log_y || point.y > 0.0);
            self.points().filter(move |(_, point)| is_shown(point))
        };
        let xs = Vec::from_iter(points().map(|(_, point)| point.x));
        let ys = Vec::from_iter(
            points()
                .flat_map(|(_, point)| ends(point))
                .chain(axes.reference),
        );
        let x_axis = match axes.categories.is_empty() {
            true => Axis::new(&xs, log_x, None).with_ticks_at(&xs),
            false => Axis::of_categories(&axes.categories),
        };
        // Lines about a reference would be flattened by an axis from 0.
        let y_axis = Axis::new(
            &ys,
            log_y,
            floor.filter(|_| axes.reference.is_none() || self.shape == Shape::Bars),
        );
        // A label that is longer than its axis goes on two lines.
        let is_long = text_width(&self.y) > PLOT_SIZE.1 - 45;
        let (first_line, y_label) =
            (self.y.split_once(", ").filter(|_| is_long)).unwrap_or(("", &self.y));
        let mut area = area.clone();
        if !first_line.is_empty() {
            let upright = TextStyle::from(FONT).transform(FontTransform::Rotate270);
            let centred = upright.pos(Pos::new(HPos::Center, VPos::Top));
            area.draw_text(first_line, &centred, (0, (PLOT_SIZE.1 - 45) / 2))?;
            area = area.margin(0, 0, LINE_HEIGHT - 4, 0);
        }
        let mut chart = ChartBuilder::on(&area)
            .x_label_area_size(45)
            .y_label_area_size(65)
            .margin_right(20)
            .build_cartesian_2d(x_axis.clone(), y_axis.clone())?;
        let is_size = self.x.eq_ignore_ascii_case("bytes");
        chart
            .configure_mesh()
            .x_desc(&self.x)
            .y_desc(y_label)
            .x_label_formatter(&|&position| x_axis.label(position, is_size))
            .y_label_formatter(&|&position| y_axis.label(position, false))
            .label_style(FONT)
            .x_labels(axes.categories.len().max(10))
            .max_light_lines(0)
            .bold_line_style(RGBColor(225, 225, 225))
            .draw()?;
        let at = |x, y| (x_axis.position(x), y_axis.position(y));
        if let Some(y) = axes.reference {
            let ends = [x_axis.range().start, x_axis.range().end];
            chart.draw_series([PathElement::new(
                ends.map(|x| (x, y_axis.position(y))),
                BLACK,
            )])?;
        }
        for (index, series) in self.series.iter().enumerate() {
            let own = || {
                points()
                    .filter(move |found| found.0 == index)
                    .map(|found| found.1)
            };
            let style = self.colour(index).stroke_width(2);
            if self.shape == Shape::Histogram {
                // The series stand side by side within their bin, so that no stem hides another.
                let shift = 1.0 + 0.07 * index as f64 / self.series.len() as f64;
                let stem = |point: &Point| {
                    PathElement::new([0.5, point.y].map(|y| at(point.x * shift, y)), style)
                };
                chart.draw_series(own().map(stem))?;
                continue;
            }
            let is_bars = self.shape == Shape::Bars;
            let width = if is_bars {
                0.8 / self.series.len() as f64
            } else {
                0.0
            };
            let shift = (index as f64 - (self.series.len() - 1) as f64 / 2.0) * width;
            let line = own().map(|point| at(point.x, point.y));
            let bar = |(x, y)| {
                let corners = [
                    (x + shift - 0.45 * width, y_axis.range().start),
                    (x + shift + 0.45 * width, y),
                ];
                Rectangle::new(corners, self.colour(index).mix(0.55).filled())
            };
            match (is_bars, series.is_grey) {
                (true, _) => chart.draw_series(line.map(bar))?,
                (false, true) => {
                    chart.draw_series(DashedLineSeries::new(Vec::from_iter(line), 6, 4, style))?
                }
                (false, false) => chart.draw_series(LineSeries::new(line, style))?,
            };
            let thin = self.colour(index).stroke_width(1);
            for point in own() {
                let [centre, low, high] = ends(point).map(|y| at(point.x + shift, y));
                if low != high {
                    let cap =
                        |end| EmptyElement::at(end) + PathElement::new([(-5, 0), (5, 0)], thin);
                    chart.draw_series([PathElement::new([low, high], thin)])?;
                    chart.draw_series([low, high].map(cap))?;
                }
                chart.draw_series([EmptyElement::at(centre) + self.marker(index)])?;
            }
        }
        Ok(())
    }

    fn marker(&self, index: usize) -> Polygon<(i32, i32)> {
        Polygon::new(MARKERS[index % MARKERS.len()], self.colour(index).filled())
    }

    fn legend(&self, area: &Area, columns: i32, column_width: i32) -> DrawResult {
        for (index, series) in self
            .series
            .iter()
            .enumerate()
            .filter(|(_, series)| !series.label.is_empty())
        {
            let (left, top) = (
                index as i32 % columns * column_width,
                index as i32 / columns * LINE_HEIGHT + 8,
            );
            let line = PathElement::new([(-12, 0), (12, 0)], self.colour(index).stroke_width(2));
            area.draw(&(EmptyElement::at((left + 14, top + 6)) + line + self.marker(index)))?;
            area.draw(&Text::new(series.label.as_str(), (left + 32, top), FONT))?;
        }
        Ok(())
    }
}

/// A point's value, and the two ends of its interval.
fn ends(point: &Point) -> [f64; 3] {
    let (low, high) = point.interval.unwrap_or((point.y, point.y));
    [point.y, low, high]
}
