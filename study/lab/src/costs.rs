//! What an Allreduce costs on virtual time, with one setting at a time changed from its default.

use netfold_controller::Controller;
use netfold_controller::openflow::Model;
use netfold_driver::{Engine, RetryTiming, Tuning};
use netfold_network::timed::{Error, LONGEST_DELAY, Network, STALL_TIMEOUT, set_up_group};
use netfold_network::{FaultInjector, Faults, SharedCard};
use netfold_planning::Topology;
use netfold_planning::conditions::{Conditions, micros, picos};
use netfold_wire::control::{FoldScope, WIDE_WINDOW};

use crate::Collective;
use crate::bench::Workload;
pub use crate::deprecated::in_costs::*;
use crate::jobs::Jobs;
use crate::ranks::Ranks;

/// Each group has a host in every quarter of this tree, so all groups cross the cards in its middle.
pub const TOPOLOGY: &str = "tree:32";
pub const MEMBERS: usize = 4;
/// The sizes whose calls give the latency and the bandwidth.
pub const SMALL: usize = 8;
pub const LARGE: usize = 256 << 10;

#[derive(Clone, Copy)]
pub struct Setting {
    /// A power of two, up to the widest window.
    pub window: u16,
    pub payload: Option<usize>,
    /// How many groups run at once: up to 8.
    pub groups: usize,
}

impl Default for Setting {
    fn default() -> Self {
        Self {
            window: WIDE_WINDOW,
            payload: None,
            groups: 1,
        }
    }
}

/// A call's time in µs, and the fraction of that time in which a host's core sends or receives.
#[derive(Clone, Copy, Debug)]
pub struct CallCost {
    pub time: f64,
    pub cpu: f64,
}

impl Setting {
    /// All groups make one call at once, and the time is that of the last group to finish.
    pub fn simulate(self, bytes: usize) -> Result<CallCost, Error> {
        let topology = Topology::from_name(TOPOLOGY).expect("it is a topology's name");
        let cards = Vec::from_iter(topology.cards().iter().map(|_| SharedCard::default()));
        let mut controller = Controller::new(topology.clone(), cards.clone(), Vec::<Model>::new())?;
        controller.seed(0);
        let (stride, mut configs) = (topology.hosts().len() / MEMBERS, Vec::new());
        for first in 0..self.groups {
            let hosts = Vec::from_iter((0..MEMBERS).map(|member| (first + member * stride) as u32));
            let group = set_up_group(&mut controller, &hosts, FoldScope::All)?;
            configs.extend(hosts.into_iter().zip(group));
        }

        let injector = FaultInjector::new(Faults::default(), LONGEST_DELAY);
        let mut network = Network::new(&topology, Conditions::default(), injector, &cards, &[])?;
        let (workload, mut jobs) = (Workload::once(Collective::Allreduce), Jobs::default());
        for _ in 0..self.groups {
            jobs.add(vec![Ranks::new(&workload, MEMBERS, bytes, 0)], MEMBERS);
        }
        let tuning = Tuning {
            payload: self.payload,
            ..Tuning::default()
        };
        for (host, mut config) in configs {
            config.window = config.window.min(self.window);
            let engine = Engine::new(config, RetryTiming::default(), tuning);
            network.start(0, host as usize, engine);
        }
        while network.running() > 0 {
            let until = network.active_at() + picos(STALL_TIMEOUT);
            network.step(until, &mut jobs)?.ok_or(Error::Stalled)?;
        }
        assert!(
            jobs.wrong.is_none(),
            "a result was wrong: please report this"
        );
        let (time, ranks) = (network.outcome()?.time, network.started());
        let busy: u64 = (0..ranks).map(|rank| network.busy(rank)).sum();
        Ok(CallCost {
            time: micros(time),
            cpu: busy as f64 / (time * ranks as u64) as f64,
        })
    }
}
