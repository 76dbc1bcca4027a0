//! What is assumed of links, cards and hosts.

use std::time::Duration;

use serde::{Serialize, Serializer};

/// Virtual time, in picoseconds. A byte on a 10 Gb/s link takes 800.
pub type Picos = u64;

pub fn picos(time: Duration) -> Picos {
    time.as_nanos() as u64 * 1000
}

/// Converts to microseconds, rounded to the nanosecond.
pub fn micros(time: Picos) -> f64 {
    ((time + 500) / 1000) as f64 / 1000.0
}

pub fn serialize_micros<S: Serializer>(time: &Picos, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(micros(*time))
}

/// The defaults are the reference conditions: assumptions, not readings off a board.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Conditions {
    #[serde(rename = "link_bits_per_s")]
    pub link_rate: u64,
    /// Preamble, FCS and gap.
    #[serde(rename = "framing_bytes")]
    pub framing: usize,
    #[serde(rename = "cable_us", serialize_with = "serialize_micros")]
    pub cable: Picos,
    #[serde(rename = "clock_hz")]
    pub clock: u64,
    /// From a frame's last bit until the RTL sees its first beat: both MACs and PHYs.
    #[serde(rename = "mac_us", serialize_with = "serialize_micros")]
    pub mac: Picos,
    /// The bytes that a port can buffer while the RTL stalls it.
    #[serde(rename = "port_buffer_bytes")]
    pub port_buffer: usize,
    /// The latency of an OpenFlow switch, or of the baseline's switch, from a frame's last bit.
    #[serde(rename = "switch_us", serialize_with = "serialize_micros")]
    pub switch: Picos,
    /// What a host pays for each call that sends or receives, and for each frame in it.
    #[serde(rename = "call_cost_us", serialize_with = "serialize_micros")]
    pub call_cost: Picos,
    #[serde(rename = "frame_cost_us", serialize_with = "serialize_micros")]
    pub frame_cost: Picos,
    /// The latency between a host's software and its link, in each direction.
    #[serde(rename = "host_to_wire_us", serialize_with = "serialize_micros")]
    pub host_to_wire: Picos,
}

impl Default for Conditions {
    fn default() -> Self {
        Self {
            link_rate: 10_000_000_000,
            framing: 24,
            cable: 25_000,
            clock: 200_000_000,
            mac: 600_000,
            port_buffer: 6000,
            switch: 600_000,
            call_cost: 2_000_000,
            frame_cost: 250_000,
            host_to_wire: 2_000_000,
        }
    }
}

/// The time that netfold's driver spends on a full frame's payload, sent or received, on top of
/// [`Conditions::frame_cost`]; a shorter payload costs in proportion. The two together are 1.88 times the default frame
/// cost: the ratio of the real driver's CPU time to TCP's, as `scripts/time-driver` measures it.
pub const DRIVER_COST: Picos = 220_000;

const SECOND: u64 = 1_000_000_000_000;

impl Conditions {
    /// How long `frames` frames of `bytes` bytes in all take up a link.
    #[inline]
    pub fn on_wire(&self, bytes: usize, frames: usize) -> Picos {
        let scaled = 8 * (bytes + frames * self.framing) as u128 * u128::from(SECOND);
        // A division of 64 bits is several times as quick.
        match u64::try_from(scaled) {
            Ok(scaled) => scaled / self.link_rate,
            Err(_) => (scaled / u128::from(self.link_rate)) as Picos,
        }
    }

    /// What a call that moves `frames` frames costs a host.
    #[inline]
    pub fn cost(&self, frames: usize) -> Picos {
        self.call_cost + self.frame_cost * frames as u64
    }

    /// The period of a card's clock.
    pub fn period(&self) -> Picos {
        SECOND / self.clock
    }
}
