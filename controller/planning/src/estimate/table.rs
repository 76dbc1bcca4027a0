//! Turns two times for each size into the sizes at which offload gains.

use std::ops::RangeInclusive;

use netfold_wire::Collective;
use netfold_wire::control::OffloadTable;

use super::{Estimate, Measurement, Tuning, frames, host_time, on_wire, tuning};

/// The estimated speed-up from which a call is offloaded. Estimates err both ways, and this lies midway between losing
/// 3% and leaving out a gain of 15%.
const MIN_SPEED_UP: f64 = 1.055;
/// The estimate of a Barrier, or of a tiny Bcast, Reduce or Allreduce, is within about 1%. Such a call is offloaded
/// unless it loses.
const TINY: u64 = 64;
const MIN_TINY_SPEED_UP: f64 = 0.98;
/// Host MPI reaches its best rate only in very long loops, so the cards may be this much slower than that.
const MAX_LOOP_SLOWDOWN: f64 = 1.3;
/// Beyond this size both times grow in proportion to the bytes, so the choice stays the same.
const LARGEST: u64 = 1 << 30;
/// What a host is assumed to take to fold gathered inputs, in picoseconds: a call of `MPI_Reduce_local` for each input,
/// and for each byte a copy and a simple op.
const FOLD_PER_INPUT: u64 = 50_000;
const FOLD_PER_BYTE: u64 = 250;

impl Estimate {
    /// The speed-up over the fastest host algorithm, for a call whose whole vector has `bytes` bytes.
    pub fn speed_up(&self, collective: Collective, bytes: usize) -> f64 {
        let rows = collective.vector(1, self.members) / collective.message(1, self.members).max(1);
        let message = bytes.div_ceil(rows.max(1));
        let host = host_time(&self.conditions, collective, self.members, message);
        host as f64 / self.time(collective, bytes) as f64
    }

    /// The speed-up of a reduction whose inputs, of `bytes` bytes in all, the cards gather and hosts fold.
    pub fn gathered_speed_up(&self, reduction: Collective, bytes: usize) -> f64 {
        let input = bytes.div_ceil(self.members);
        let host = host_time(&self.conditions, reduction, self.members, input);
        let fold = FOLD_PER_INPUT * self.members as u64 + FOLD_PER_BYTE * bytes as u64;
        host as f64 / (self.time(reduction.gathered_by(), bytes) + fold) as f64
    }

    /// Whether the fabric lets a loop go about as fast as under host MPI, where each call with a root takes a link for its
    /// bytes once, and a core for one send.
    fn keeps_up(&self, collective: Collective, bytes: usize) -> bool {
        let (conditions, frames) = (&self.conditions, frames(bytes));
        let core = conditions.cost(frames) + conditions.frame_cost * frames as u64;
        let host = on_wire(conditions, bytes).max(core) as f64;
        self.members == 1 || self.period(collective, bytes) as f64 <= MAX_LOOP_SLOWDOWN * host
    }

    /// The calls that gain, by the measured times. Beyond those, or with a squeezed window, the estimate must
    /// agree. A group of one member has nothing to be
    /// compared with, and offloads all.
    pub fn table(
        &self,
        measured: Option<&Tuning>,
        has_collective: impl Fn(Collective) -> bool,
    ) -> OffloadTable {
        let gains = |collective: Collective| {
            let curve = measured.map(|tuning| tuning.curve(collective, self.members));
            let blocks = collective.vector(1, self.members).max(1) as f64;
            let least = |bytes| match bytes <= TINY && collective.may_be_nonblocking() {
                true => MIN_TINY_SPEED_UP,
                false => MIN_SPEED_UP,
            };
            let gains = |bytes| {
                let size = bytes as f64 / blocks;
                let estimated = || self.speed_up(collective, bytes as usize) >= least(bytes);
                let is_beyond = |curve: &[Measurement]| size > curve[curve.len() - 1].bytes as f64;
                match curve.as_deref().filter(|curve| !curve.is_empty()) {
                    _ if self.members == 1 => true,
                    Some(curve) if !tuning::gains(curve, size) => false,
                    Some(curve) if !self.is_squeezed && !is_beyond(curve) => true,
                    _ => estimated(),
                }
            };
            match collective {
                _ if !has_collective(collective) => Vec::new(),
                Collective::Barrier => Vec::from_iter(gains(0).then_some(0..=0)),
                _ => ranges_where(gains),
            }
        };
        let keeps_up = |collective| ranges_where(|bytes| self.keeps_up(collective, bytes as usize));
        let table = OffloadTable::new(gains, keeps_up);
        table.clone().with_gathered(|reduction| {
            let gather = reduction.gathered_by();
            let gains = |bytes: usize| {
                // No reduction of this kind is measured, so the measured gather must agree with the estimate.
                bytes <= OffloadTable::MAX_GATHERED
                    && (measured.is_none() || table.gains(gather, bytes))
                    && (self.members == 1
                        || self.gathered_speed_up(reduction, bytes) >= MIN_SPEED_UP)
            };
            match reduction.folds() && has_collective(gather) {
                true => ranges_where(|bytes| gains(bytes as usize)),
                false => Vec::new(),
            }
        })
    }
}

/// Tries sizes a third apart, and bisects wherever two neighbours differ.
fn ranges_where(holds: impl Fn(u64) -> bool) -> Vec<RangeInclusive<u64>> {
    let (mut ranges, mut start, mut size) = (Vec::new(), holds(1).then_some(0), 1);
    while size < LARGEST {
        let (mut same, mut next) = (size, size + (size / 3).max(16));
        if holds(next) != start.is_some() {
            while next - same > 1 + same / 256 {
                let middle = same.midpoint(next);
                match holds(middle) == start.is_some() {
                    true => same = middle,
                    false => next = middle,
                }
            }
            match start.take() {
                Some(start) => ranges.push(start..=same),
                None => start = Some(next),
            }
        }
        size = next;
    }
    ranges.extend(start.map(|start| start..=u64::MAX));
    ranges
}
