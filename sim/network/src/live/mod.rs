//! The live network: real processes as its hosts, and the RTL running as fast as it can.
//!
//! Its links take no time and have no rate, so its wall time says nothing about a board.

mod board;
pub mod bridge;
mod host_ports;
pub mod machines;
pub mod namespace;
mod network;
mod ovs;

use std::time::Duration;

use netfold_driver::RetryTiming;

use crate::Faults;

pub use crate::deprecated::in_live::*;
pub use board::EmulatedBoard;
pub use host_ports::HostPorts;
pub use network::Network;
pub use ovs::OpenVSwitch;

const HOLD_OFF: Duration = Duration::from_micros(400);
const LONGEST_DELAY: Duration = Duration::from_millis(1);

/// The protocol's times, stretched for cards that run a few hundred times slower than a board.
/// Where links lose nothing, an early retry would only add to the cards' work.
pub fn timing(faults: &Faults) -> RetryTiming {
    let lossy = faults.loss > 0.0 || faults.corrupt > 0.0;
    let (least, most) = if lossy { (1, 10) } else { (100, 100) };
    RetryTiming {
        least: Duration::from_millis(least),
        most: Duration::from_millis(most),
        ..RetryTiming::default()
    }
}
