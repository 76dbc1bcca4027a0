//! The cards, the switches and the controller of one simulation.

use netfold_controller::Controller;
use netfold_controller::openflow::Model;
use netfold_planning::conditions::{DRIVER_COST, Picos};
use netfold_planning::estimate::floor;

use super::{Error, LONGEST_DELAY, Network, Setup};
use crate::{CardEngine, CardModel, FaultInjector, Recorder, SharedCard};

/// The settings of a simulation that are not the network's conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SimulatorOptions {
    /// In place of [`DRIVER_COST`].
    pub driver_cost: Picos,
    pub engine: CardEngine,
}

impl Default for SimulatorOptions {
    fn default() -> Self {
        Self {
            driver_cost: DRIVER_COST,
            engine: CardEngine::Rtl,
        }
    }
}

pub struct SimulatedFabric {
    pub controller: Controller<SharedCard>,
    pub cards: Vec<SharedCard>,
    switches: Vec<Model>,
    driver_cost: Picos,
}

impl SimulatedFabric {
    /// A fabric with no group yet. `tick` is called for each card, for showing progress.
    pub fn new(
        setup: &Setup,
        options: SimulatorOptions,
        recorder: &Recorder,
        mut tick: impl FnMut(),
    ) -> Result<Self, Error> {
        let topology = setup.topology;
        let cards = Vec::from_iter(topology.cards().iter().map(|card| {
            tick();
            match options.engine {
                CardEngine::Rtl => recorder.card(&card.name),
                CardEngine::Model => CardModel::default().into(),
            }
        }));
        let switches = Vec::from_iter(topology.switches().iter().map(|_| Model::default()));
        let mut controller = Controller::new(topology.clone(), cards.clone(), switches.clone())?;
        controller.planner = setup.planner.clone();
        let mut slowest = setup.conditions;
        slowest.cable = topology.own_delays().fold(slowest.cable, Picos::max);
        let barrier = floor(&slowest, topology.nodes_across(setup.members), 0);
        controller.round_trip = std::time::Duration::from_nanos(barrier / 1000);
        controller.seed(setup.faults.seed);
        recorder.name_cells(&mut controller);
        if options.engine == CardEngine::Model {
            recorder.label_as_model();
        }
        Ok(Self {
            controller,
            cards,
            switches,
            driver_cost: options.driver_cost,
        })
    }

    /// Cables the fabric, and starts its clock and its record at time 0.
    pub fn start<'a>(
        &self,
        setup: &Setup<'a>,
        recorder: &Recorder,
    ) -> Result<Network<'a, FaultInjector>, Error> {
        let (topology, conditions) = (setup.topology, setup.conditions);
        let injector = FaultInjector::new(setup.faults, LONGEST_DELAY);
        let mut network =
            Network::new(topology, conditions, injector, &self.cards, &self.switches)?;
        network.driver_cost = self.driver_cost;
        recorder.begin(topology, &self.cards, conditions.period());
        network.recorder = recorder.clone();
        Ok(network)
    }
}
