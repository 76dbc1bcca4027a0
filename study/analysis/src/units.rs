//! Parses names, and numbers with units, as people type them.

use std::time::Duration;

use netfold_planning::units::duration;
pub use netfold_planning::units::{bit_rate, frequency};
use netfold_wire::Collective;

pub use crate::deprecated::in_units::*;

/// `0.05` or `5%`.
pub fn probability(text: &str) -> Result<f64, &'static str> {
    let (number, scale) = text
        .trim()
        .strip_suffix('%')
        .map_or((text, 1.0), |n| (n, 100.0));
    let value = number.trim().parse::<f64>().ok().map(|n| n / scale);
    (value.filter(|p| (0.0..=1.0).contains(p)))
        .ok_or("give a probability from 0 to 1, such as 0.05, or a percentage, such as 5%")
}

/// `90s`, `1.5m`. A bare number is in seconds, as for `timeout`.
pub fn wall_time(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let unit = if text.parse::<f64>().is_ok() { "s" } else { "" };
    duration(&format!("{text}{unit}"))
        .map_err(|cause| format!("{cause}: give a time such as 90s, 5m or 100ms"))
}

/// `100us`, `0.6µs`. Only 0 needs no unit.
pub fn time(text: &str) -> Result<Duration, &'static str> {
    duration(text).map_err(
        |_| "give a decimal number with a unit, such as 0.6us, 2ms or 1.5s, no finer than 1ns",
    )
}

/// A [`time`] of at most one second.
pub fn short_time(text: &str) -> Result<Duration, &'static str> {
    (time(text)
        .ok()
        .filter(|&time| time <= Duration::from_secs(1)))
    .ok_or("give a decimal number with a unit, such as 25ns, 0.6us or 2ms, up to 1s and no finer than 1ns")
}

/// `4096`, `4KiB`, `4kB`. A bare `4K` is binary, as for `dd`.
pub fn size(text: &str) -> Result<usize, &'static str> {
    let text = text.trim();
    let suffix = if text.ends_with(['k', 'K', 'm', 'M', 'g', 'G']) {
        "iB"
    } else {
        ""
    };
    let size = parse_size::parse_size(format!("{text}{suffix}")).ok();
    size.map(|size| size as usize)
        .ok_or("give a size such as 8, 4KiB or 1MiB")
}

/// Normalises a name: lower case, without `MPI_`, and with `_` for `-`.
pub fn normalize_name(text: &str) -> String {
    text.trim()
        .to_lowercase()
        .trim_start_matches("mpi_")
        .replace('-', "_")
}

/// Finds the item of `all` whose name is `text`. The error lists the choices.
pub fn choose<T: Copy>(text: &str, all: &[T], name: fn(T) -> &'static str) -> Result<T, String> {
    let names = Vec::from_iter(all.iter().copied().map(name));
    let found = names.iter().position(|&name| name == normalize_name(text));
    (found.map(|index| all[index])).ok_or_else(|| format!("choose from {}", names.join(", ")))
}

pub fn collective(text: &str) -> Result<Collective, String> {
    // With equal blocks, these variants are the same collectives.
    let name = match &*normalize_name(text) {
        "allgatherv" => "allgather",
        "reduce_scatter_block" => "reduce_scatter",
        _ => text,
    };
    choose(name, Collective::ALL, Collective::name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_spellings_agree() {
        assert_eq!(["5%", "0.05", " 5e-2 "].map(probability), [Ok(0.05); 3]);
        assert_eq!(
            ["0.6us", "600 ns", "0.6µs", "0.6μs"].map(short_time),
            [Ok(Duration::from_nanos(600)); 4]
        );
        assert_eq!(
            ["4096", "4k", "4K", "4KiB", "4 KiB", "4 kib"].map(size),
            [Ok(4096); 6]
        );
        for text in ["200us", "200µs", "200 μs", "200US", "0.2ms", "200usec"] {
            let wanted = Some(Duration::from_micros(200));
            assert_eq!(
                (time(text).ok(), wall_time(text).ok()),
                (wanted, wanted),
                "{text}"
            );
        }
        assert_eq!(wall_time("5M"), Ok(Duration::from_secs(300)));
        assert_eq!(
            ["10G", "10gbps", "10 Gb/s", "1e10"].map(bit_rate),
            [Ok(10_000_000_000); 4]
        );
        assert_eq!(frequency("156.25 MHz"), Ok(156_250_000));
        assert_eq!(
            (size("4kB"), short_time("0")),
            (Ok(4000), Ok(Duration::ZERO))
        );
    }

    #[test]
    fn what_is_ambiguous_is_refused() {
        assert!(short_time("100").is_err() && probability("5").is_err());
        assert!(
            ["10", "10GB", "10GB/s"]
                .iter()
                .all(|rate| bit_rate(rate).is_err())
        );
    }
}
