//! The options that describe a simulated network: overrides of the reference conditions, and link faults.

use std::ops::RangeInclusive;

use clap::Args;
use netfold_lab::programs::{Cluster, MpiNetwork};
use netfold_network::CardEngine;
use netfold_network::timed::SimulatorOptions;
use netfold_planning::conditions::{Conditions, DRIVER_COST, Picos, picos};
use netfold_planning::units::delay;
use netfold_study::units::{bit_rate, choose, frequency, probability, short_time, size};
use netfold_wire::frame::MAX_FRAME;

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Conditions")]
pub struct ConditionOverrides {
    /// Of every link [default: 10Gbps]
    #[arg(long, value_name = "RATE", value_parser = bit_rate)]
    link_rate: Option<u64>,
    /// Preamble, FCS and gap of a frame [default: 24]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| size_in_range(text, 0..=1024))]
    framing: Option<usize>,
    /// Along a cable [default: 25ns]
    #[arg(long, value_name = "TIME", value_parser = delay)]
    cable: Option<Picos>,
    /// Of a card [default: 200MHz]
    #[arg(long, value_name = "FREQUENCY", value_parser = frequency)]
    clock: Option<u64>,
    /// From a frame's last bit to a card's RTL [default: 0.6us]
    #[arg(long, value_name = "TIME", value_parser = delay)]
    mac: Option<Picos>,
    /// What a port holds while the RTL stalls it [default: 6kB]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| size_in_range(text, MAX_FRAME..=1 << 30))]
    port_buffer: Option<usize>,
    /// Through any switch, the baseline's too [default: 0.6us]
    #[arg(long, value_name = "TIME", value_parser = delay)]
    switch: Option<Picos>,
    /// Of a host's send or receive call [default: 2us]
    #[arg(long, value_name = "TIME", value_parser = delay)]
    call_cost: Option<Picos>,
    /// Of each frame in such a call [default: 0.25us]
    #[arg(long, value_name = "TIME", value_parser = delay)]
    frame_cost: Option<Picos>,
    /// What netfold's driver pays on top for a full frame's payload; a shorter one pays its share
    /// [default: 0.22us]
    #[arg(long, value_name = "TIME", value_parser = delay)]
    driver_cost: Option<Picos>,
    /// Between a host and the wire, each way [default: 2us]
    #[arg(long, value_name = "TIME", value_parser = delay)]
    host_to_wire: Option<Picos>,
    /// What simulates the cards: their RTL, or a model of it that is much quicker [default: rtl]
    #[arg(long, value_name = "rtl|model", value_parser = engine)]
    engine: Option<CardEngine>,
}

fn engine(text: &str) -> Result<CardEngine, String> {
    choose(text, &CardEngine::ALL, CardEngine::name)
}

impl ConditionOverrides {
    pub fn simulator(&self) -> SimulatorOptions {
        SimulatorOptions {
            driver_cost: self.driver_cost.unwrap_or(DRIVER_COST),
            engine: self.engine.unwrap_or_default(),
        }
    }

    pub fn conditions(&self) -> Conditions {
        let (given, reference) = (self, Conditions::default());
        Conditions {
            link_rate: given.link_rate.unwrap_or(reference.link_rate),
            framing: given.framing.unwrap_or(reference.framing),
            cable: given.cable.unwrap_or(reference.cable),
            clock: given.clock.unwrap_or(reference.clock),
            mac: given.mac.unwrap_or(reference.mac),
            port_buffer: given.port_buffer.unwrap_or(reference.port_buffer),
            switch: given.switch.unwrap_or(reference.switch),
            call_cost: given.call_cost.unwrap_or(reference.call_cost),
            frame_cost: given.frame_cost.unwrap_or(reference.frame_cost),
            host_to_wire: given.host_to_wire.unwrap_or(reference.host_to_wire),
        }
    }
}

/// What a whole program meets beyond the conditions.
#[derive(Args, Default, PartialEq)]
pub struct ClusterOptions {
    /// What carries MPI's own messages: one plain switch, or the topology's links [default: switch]
    #[arg(long, value_name = "switch|fabric", value_parser = |text: &str| choose(text, &MpiNetwork::ALL, MpiNetwork::name))]
    pub mpi_network: Option<MpiNetwork>,
    /// What a communicator pays to set its group up and to release it, for each of its ranks [default: 200us]
    #[arg(long, value_name = "TIME", value_parser = short_time)]
    set_up: Option<std::time::Duration>,
}

impl ClusterOptions {
    pub fn set_up(&self) -> Picos {
        self.set_up.map_or(netfold_lab::programs::SET_UP, picos)
    }

    pub fn apply(&self, given: &ConditionOverrides, cluster: &mut Cluster) {
        (cluster.conditions, cluster.simulator) = (given.conditions(), given.simulator());
        (cluster.mpi_network, cluster.set_up) =
            (self.mpi_network.unwrap_or_default(), self.set_up());
    }
}

#[derive(Args)]
#[command(next_help_heading = "Faults, each a probability for every frame on every link")]
pub struct Faults {
    /// Lose it
    #[arg(long, value_name = "P", default_value = "0", value_parser = probability)]
    loss: f64,
    /// Deliver it twice
    #[arg(long, value_name = "P", default_value = "0", value_parser = probability)]
    duplicate: f64,
    /// Hold it while later frames pass
    #[arg(long, value_name = "P", default_value = "0", value_parser = probability)]
    reorder: f64,
    /// Flip one to three of its bits
    #[arg(long, value_name = "P", default_value = "0", value_parser = probability)]
    corrupt: f64,
}

impl Faults {
    pub fn seeded(&self, seed: u64) -> netfold_network::Faults {
        netfold_network::Faults {
            loss: self.loss,
            duplicate: self.duplicate,
            reorder: self.reorder,
            corrupt: self.corrupt,
            seed,
        }
    }
}

#[derive(Args)]
pub struct SeededFaults {
    #[command(flatten)]
    faults: Faults,
    /// Seed the draws
    #[arg(long, value_name = "S", default_value = "0")]
    seed: u64,
}

impl From<&SeededFaults> for netfold_network::Faults {
    fn from(given: &SeededFaults) -> Self {
        given.faults.seeded(given.seed)
    }
}

pub fn size_in_range(text: &str, range: RangeInclusive<usize>) -> Result<usize, String> {
    (Some(size(text)?).filter(|size| range.contains(size)))
        .ok_or_else(|| format!("give {} to {} bytes", range.start(), range.end()))
}
