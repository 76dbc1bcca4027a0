//! Experiments on the timed network.

mod algorithms;
mod attached;
mod baseline;
mod blocks;
mod campaign;
mod choice;
mod estimate;
mod loops;
mod model;
mod networks;
mod timed;

use netfold_lab::Row;
use netfold_lab::bench::Bench;
use netfold_network::timed::SimulatorOptions;
use netfold_network::{CardEngine, Recorder};

fn is_thorough() -> bool {
    std::env::var_os("NETFOLD_THOROUGH").is_some()
}

/// For tests of many calls' times. Only a thorough run takes them from the RTL, to which `model.rs` holds the model.
fn measure_quickly(bench: &Bench, bytes: usize) -> Row {
    let mut options = SimulatorOptions::default();
    if !is_thorough() {
        options.engine = CardEngine::Model;
    }
    let row = bench.measure_with(bytes, options, &Recorder::default(), drop);
    row.unwrap()
}
