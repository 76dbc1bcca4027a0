//! OpenFlow switches, which multicast between cards and fold nothing.
//!
//! The controller gives [`Flow`]s to a [`Switch`]: a real one that has connected to a [`Listener`],
//! or a [`Model`].

mod connection;
mod entry;
mod listener;
pub mod message;
mod model;
mod profile;
mod remote;

use std::collections::{BTreeMap, HashMap};
use std::io;

use netfold_planning::schedule::Sender;
use netfold_planning::topology::Peer;
use netfold_planning::{Placement, Schedule, Topology};
use netfold_wire::Label;

pub use self::entry::{Entry, GroupCommand, GroupEntry};
pub use self::listener::Listener;
pub use self::model::Model;
pub use self::profile::TableFeatures;
pub use self::remote::{Counters, Remote};

pub const PORT: u16 = 6653;

/// The top bits of the cookie of each of netfold's flows, and of the number of each of its groups.
const COOKIE: u64 = 0x4e46 << 48;
const COOKIE_MASK: u64 = 0xffff << 48;
const GROUP: u32 = 0x4e00_0000;
const GROUP_MASK: u32 = !0 << Label::BITS;

pub trait Switch: Send {
    /// Adds all or none. A full table is an error of kind `StorageFull`.
    fn add(&mut self, flows: &[Flow]) -> io::Result<()>;
    fn remove(&mut self, flows: &[Flow]);
    /// The change holds even if the switch cannot be told yet. The first call also removes every flow that an earlier
    /// controller left and that is not in `new`.
    fn replace(&mut self, old: &[Flow], new: &[Flow]) -> io::Result<()>;
    fn is_up(&self, port: u16) -> bool;
}

/// The frames that a flow matches. Where two flows match, the earlier variant has priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Match {
    /// One sender's frames from one port.
    Sender(u16, Label),
    /// Any other frame of netfold's.
    Stray,
    Mac([u8; 6]),
    /// Any other frame from one port.
    Port(u16),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Flow {
    pub takes: Match,
    /// No frame leaves by the port that it came in by.
    pub ports: Vec<u16>,
}

/// A group's flows, by switch.
pub(crate) fn flows(
    topology: &Topology,
    schedule: &Schedule,
    placement: &Placement,
) -> BTreeMap<usize, Vec<Flow>> {
    let mut in_ports = HashMap::new();
    for (index, member) in schedule.members.iter().enumerate() {
        let port = topology.hosts()[member.host].port;
        in_ports.insert((Sender::Member(index), port.node), port.number);
    }
    for forward in &schedule.forwards {
        for port in forward.egress() {
            if let Some(Peer::Port(far)) = topology.peer(port) {
                in_ports.insert((forward.sender, far.node), far.number);
            }
        }
    }
    let mut flows: BTreeMap<usize, Vec<Flow>> = BTreeMap::new();
    let direct = schedule.direct_sender();
    for forward in &schedule.forwards {
        if let Some(switch) = forward.node.checked_sub(topology.cards().len())
            && switch < topology.switches().len()
        {
            let mut in_ports = vec![in_ports[&(forward.sender, forward.node)]];
            let mut ports = forward.ports.clone();
            // A direct copy may come in by any port of the results' tree.
            if direct == Some(forward.sender) {
                ports.append(&mut in_ports);
                ports.sort_unstable();
                in_ports.clone_from(&ports);
            }
            let flow = |in_port| Flow {
                takes: Match::Sender(in_port, placement.labels[&forward.sender]),
                ports: ports.clone(),
            };
            flows
                .entry(switch)
                .or_default()
                .extend(in_ports.into_iter().map(flow));
        }
    }
    flows
}
