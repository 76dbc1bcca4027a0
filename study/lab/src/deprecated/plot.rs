//! Draws times as SVG.

use std::error::Error;

use netfold_study::report::Shape;
use netfold_study::report::chart::{self, Chart, Point};

#[deprecated(note = "draw with `netfold_study::report::chart`")]
pub struct Series {
    pub label: String,
    /// Microseconds by bytes, in order of size.
    pub times: Vec<(usize, f64)>,
    /// A baseline is drawn in grey.
    pub is_baseline: bool,
}

/// Draws a line for each series, or a bar if all series have the same single size.
#[deprecated(note = "draw with `netfold_study::report::chart`")]
pub fn plot(title: &str, series: &[Series]) -> Result<String, Box<dyn Error + Send + Sync>> {
    let mut sizes = series
        .iter()
        .flat_map(|series| &series.times)
        .map(|time| time.0);
    let (shape, title) = match sizes.next() {
        Some(first) if sizes.all(|size| size == first) => {
            (Shape::Bars, format!("{title}, {first} bytes"))
        }
        _ => (Shape::LogLines, title.into()),
    };
    let point = |&(bytes, y): &(usize, f64)| Point {
        x: bytes as f64,
        y,
        interval: None,
    };
    let series = series.iter().map(|series| chart::Series {
        label: series.label.clone(),
        points: series.times.iter().map(point).collect(),
        is_grey: series.is_baseline,
    });
    Chart {
        shape,
        title,
        x: "bytes".into(),
        y: "µs".into(),
        series: series.collect(),
    }
    .to_svg()
}
