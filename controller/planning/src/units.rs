//! Parses rates and times as people type them, in topology files and in options.

use std::time::Duration;

use crate::conditions::{Picos, picos};

/// `10G`, `10Gbps`, `10 Gb/s`.
pub fn bit_rate(text: &str) -> Result<u64, &'static str> {
    let rate = scaled(text, &["bps", "b/s", "bit/s", "bit"]);
    (rate.filter(|rate| (1_000_000..=10_000_000_000_000).contains(rate)))
        .ok_or("give bits a second from 1Mbps to 10Tbps, such as 10Gbps")
}

/// `200MHz`.
pub fn frequency(text: &str) -> Result<u64, &'static str> {
    let frequency = scaled(text, &["Hz", "hz", "HZ"]);
    (frequency.filter(|hertz| (1_000_000..=10_000_000_000).contains(hertz)))
        .ok_or("give a frequency from 1MHz to 10GHz, such as 200MHz")
}

/// A delay of a cable, a card or a host: `25ns`, `0.6µs`.
pub fn delay(text: &str) -> Result<Picos, &'static str> {
    let time = duration(text)
        .ok()
        .filter(|&time| time <= Duration::from_millis(1));
    time.map(picos)
        .ok_or("give a decimal number with a unit, such as 25ns or 0.6us, at most 1ms and no finer than 1ns")
}

/// Parses a duration in either case, since `5M` would otherwise be five months. Accepts Greek mu and the micro sign.
pub fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    humantime::parse_duration(&text.trim().to_lowercase().replace('μ', "µ"))
}

/// Parses a number with a decimal prefix and, optionally, one of `units`. A unit of bytes is refused.
fn scaled(text: &str, units: &[&str]) -> Option<u64> {
    let text = text.trim();
    let number = units
        .iter()
        .find_map(|unit| text.strip_suffix(unit))
        .unwrap_or(text);
    parse_size::parse_size(number.trim())
        .ok()
        .filter(|_| !number.ends_with('B'))
}
