//! The range and the ticks of a chart's axis.

use std::ops::Range;

use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint, Ranged};
use plotters::coord::types::RangedCoordf64;

use super::short_number;

/// The most ticks, and so the inverse of the least distance between two.
const TICKS: usize = 9;

/// A logarithmic axis is a linear axis of logarithms, because plotters would label only powers of ten.
#[derive(Clone)]
pub struct Axis {
    is_log: bool,
    range: Range<f64>,
    /// The values that have a tick.
    ticks: Vec<f64>,
    /// The ticks' labels, if they are not numbers.
    categories: Vec<String>,
}

impl Axis {
    /// An axis that shows `values` with a margin, and has ticks at round numbers. It starts at `floor` if no value is less.
    pub fn new(values: &[f64], is_log: bool, floor: Option<f64>) -> Self {
        let mut axis = Self {
            is_log,
            range: 0.0..1.0,
            ticks: Vec::new(),
            categories: Vec::new(),
        };
        let positions = || {
            values
                .iter()
                .chain(&floor)
                .map(|&value| axis.position(value))
        };
        let [least, most] =
            [f64::min, f64::max].map(|pick| positions().reduce(pick).unwrap_or(0.5));
        let margin = if most - least > 1e-9 * most.abs() {
            (most - least) / 25.0
        } else {
            0.1 * most.abs().max(1.0)
        };
        let is_floor = floor.is_some_and(|floor| axis.position(floor) == least);
        axis.range = if is_floor { least } else { least - margin }..most + margin;
        let linear = |range: Range<f64>| RangedCoordf64::from(range).key_points(TICKS - 2);
        let shown = axis.value(axis.range.start)..axis.value(axis.range.end);
        let decades = axis.range.end - axis.range.start;
        let steps: &[f64] = if decades < 3.0 {
            &[1.0, 2.0, 5.0]
        } else {
            &[1.0]
        };
        let round =
            (-30..=30).flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
        axis.ticks = match is_log && (decades > 0.9 || shown.is_empty()) {
            true => axis.spaced(round.filter(|value| shown.contains(value))),
            false => linear(shown),
        };
        axis
    }

    /// An axis with a category at each of 0, 1 and so on.
    pub fn of_categories(categories: &[String]) -> Self {
        Self {
            is_log: false,
            range: -0.5..categories.len() as f64 - 0.5,
            ticks: (0..categories.len()).map(|place| place as f64).collect(),
            categories: categories.into(),
        }
    }

    /// Puts the ticks at the values themselves, if enough of them have room.
    pub fn with_ticks_at(mut self, values: &[f64]) -> Self {
        let mut values = values.to_vec();
        values.sort_by(f64::total_cmp);
        values.dedup();
        let spaced = self.spaced(values.iter().copied());
        let is_short = |value: &f64| value.fract() == 0.0 || short_number(*value, 6).len() <= 5;
        if (2 * spaced.len() > values.len() || self.is_log && spaced.len() > 4)
            && spaced.iter().all(is_short)
        {
            self.ticks = spaced;
        }
        self
    }

    /// Leaves out each of the rising values that is too near the one before.
    fn spaced(&self, values: impl Iterator<Item = f64>) -> Vec<f64> {
        let (gap, mut kept) = (
            (self.range.end - self.range.start) / TICKS as f64,
            Vec::from_iter(values),
        );
        kept.dedup_by(|next, last| self.position(*next) - self.position(*last) < gap);
        kept
    }

    pub fn position(&self, value: f64) -> f64 {
        if self.is_log {
            value.max(1e-30).log10()
        } else {
            value
        }
    }

    fn value(&self, position: f64) -> f64 {
        if self.is_log {
            10f64.powf(position)
        } else {
            position
        }
    }

    /// The text of the tick at `position`. Sizes get binary units where those are exact.
    pub fn label(&self, position: f64, is_size: bool) -> String {
        if let Some(category) = self.categories.get(position as usize) {
            return category.clone();
        }
        let found = self
            .ticks
            .iter()
            .find(|&&tick| self.position(tick) == position);
        let value = found.copied().unwrap_or_else(|| self.value(position));
        let mut units = [("GiB", 30), ("MiB", 20), ("KiB", 10)]
            .into_iter()
            .map(|(unit, bits)| (unit, value / 2f64.powi(bits)));
        match units.find(|(_, count)| is_size && *count >= 1.0 && count.fract() == 0.0) {
            Some((unit, count)) => format!("{count} {unit}"),
            None => short_number(value, 6),
        }
    }
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, position: &f64, pixels: (i32, i32)) -> i32 {
        RangedCoordf64::from(self.range()).map(position, pixels)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let ticks = self.ticks.iter().take(hint.max_num_points());
        ticks.map(|&tick| self.position(tick)).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}
