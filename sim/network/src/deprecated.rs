//! Paths of earlier releases, which programs written against them still use.

use crate::Recorder;
use crate::timed::{Error, Setup, Simulation};

impl<'a> Simulation<'a> {
    #[deprecated(note = "use `with_options`, with the default options and `Recorder`")]
    pub fn new(setup: Setup<'a>, tick: impl FnMut()) -> Result<Self, Error> {
        Self::with_options(setup, Default::default(), &Recorder::default(), tick)
    }

    #[deprecated(note = "use `with_options`, with the default options")]
    pub fn recorded(
        setup: Setup<'a>,
        recorder: &Recorder,
        tick: impl FnMut(),
    ) -> Result<Self, Error> {
        Self::with_options(setup, Default::default(), recorder, tick)
    }
}

#[deprecated(note = "renamed to `FaultInjector`")]
pub type Saboteur = crate::FaultInjector;

pub(crate) mod in_timed {
    #[deprecated(note = "renamed to `LinkModel`")]
    pub use crate::timed::LinkModel as Weather;
    #[deprecated(note = "moved to `netfold_planning::conditions`")]
    pub use netfold_planning::conditions::{Conditions, Picos, micros, picos, serialize_micros};
    #[deprecated(note = "renamed to `LatencyBreakdown`")]
    pub type Journey = crate::timed::LatencyBreakdown;
    #[deprecated(note = "renamed to `STALL_TIMEOUT`")]
    pub const PATIENCE: std::time::Duration = crate::timed::STALL_TIMEOUT;
}

pub(crate) mod in_live {
    #[deprecated(note = "renamed to `HostPorts`")]
    pub type Edge = crate::live::HostPorts;
    #[deprecated(note = "renamed to `EmulatedBoard`")]
    pub type StandIn = crate::live::EmulatedBoard;
}

pub(crate) mod in_machines {
    #[deprecated(note = "renamed to `MachineSpec`")]
    pub type Plan = crate::live::machines::MachineSpec;
}
