//! What links with rates and delays of their own add to an estimate.

use std::borrow::Cow;

use netfold_wire::frame::{MAX_PAYLOAD, frame_len};

use super::Estimate;
use super::group::busiest_link;
use crate::conditions::{Conditions, Picos};
use crate::schedule::{RouteTree, ScheduleError};
use crate::topology::{Peer, Port};
use crate::{Schedule, Topology};

/// What the slowest path takes beyond a path of links like the hosts' own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SlowLinks {
    delay: Picos,
    /// For storing and forwarding a full frame.
    full_frame: Picos,
}

fn full_frame(conditions: &Conditions) -> Picos {
    conditions.on_wire(frame_len(MAX_PAYLOAD), 1).max(1)
}

impl SlowLinks {
    /// The extra time of a frame that takes `on_wire` on a host's link.
    pub fn latency(self, conditions: &Conditions, on_wire: Picos) -> Picos {
        let share = on_wire as f64 / full_frame(conditions) as f64;
        self.delay + (self.full_frame as f64 * share) as Picos
    }
}

impl Estimate {
    /// Takes the hosts' links as the conditions, and counts what slower links add to the latency and to the load.
    pub(crate) fn add_link_settings(
        &mut self,
        topology: &Topology,
        stripes: &[Cow<Schedule>],
    ) -> Result<(), ScheduleError> {
        if !topology.has_link_settings() {
            return Ok(());
        }
        let reference = self.conditions;
        self.conditions = topology.host_conditions(&reference, topology.hosts().len());
        let link = |port| topology.link_settings(Peer::Port(port)).apply(&reference);
        let last = &*stripes[stripes.len() - 1];
        let trees = last.route_trees(topology)?;
        let longest = |time: fn(&Conditions) -> Picos| {
            let extra = |port: Port| time(&link(port)).saturating_sub(time(&self.conditions));
            let nanos = |tree: &RouteTree, stop| {
                let picos: Picos = tree.path_to(stop).into_iter().map(extra).sum();
                (picos / 1000).try_into().unwrap_or(u32::MAX)
            };
            let (paths, _) = last.longest_paths_by(&trees, |_| true, nanos)?;
            Ok::<_, ScheduleError>(
                paths
                    .iter()
                    .map(|path| 1000 * u64::from(path.0))
                    .max()
                    .unwrap_or(0),
            )
        };
        self.slow_links = SlowLinks {
            delay: longest(|link| link.cable)?,
            full_frame: longest(full_frame)?,
        };
        let load = busiest_link(stripes.iter().map(|stripe| &**stripe), |_, port| {
            full_frame(&link(port))
        });
        let unit = stripes.len() as u64 * self.all.busiest_link * full_frame(&self.conditions);
        self.load_percent = (100 * load).div_ceil(unit);
        Ok(())
    }
}
