//! Keeps a real switch's flows as the controller wants them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::sync::{Arc, Mutex};

use netfold_planning::Topology;
use netfold_planning::topology::Port;

use super::connection::{Connection, Incoming, Outgoing, lock};
use super::entry::{Entry, GroupCommand, GroupEntry};
use super::message::{self, Reply, Request};
use super::profile::SwitchProfile;
use super::{COOKIE, COOKIE_MASK, Flow, GROUP, GROUP_MASK, Match, Switch};

/// A real switch. Clones refer to the same switch.
#[derive(Clone, Default)]
pub struct Remote(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The table that the topology names.
    table: Option<u8>,
    profile: SwitchProfile,
    /// The flows that the switch should have.
    desired: HashMap<Match, Flow>,
    /// False until the controller first sets the flows. Until then, running groups keep the flows that they have.
    is_configured: bool,
    connection: Option<Connection>,
    /// These carry nothing of netfold's, but the switch would only open them again.
    auxiliaries: BTreeMap<u8, Connection>,
}

/// The statistics that a switch reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Counters {
    /// Frames received and sent, summed over all ports.
    pub received: u64,
    pub sent: u64,
    /// All flows and groups on the switch, not only netfold's.
    pub flows: usize,
    pub groups: usize,
}

impl State {
    fn update(&mut self, old: &[Flow], new: &[Flow]) {
        old.iter()
            .for_each(|flow| drop(self.desired.remove(&flow.takes)));
        self.desired
            .extend(new.iter().map(|flow| (flow.takes, flow.clone())));
    }

    fn ask(&mut self, requests: impl IntoIterator<Item = Outgoing>) -> io::Result<Vec<Incoming>> {
        let not_connected = || io::Error::new(io::ErrorKind::NotConnected, "it is not connected");
        self.connection
            .as_mut()
            .ok_or_else(not_connected)?
            .ask(requests)
    }

    /// The groups that `flows` need and no desired flow has, by id.
    fn further_groups(&self, flows: &[Flow]) -> BTreeMap<u32, GroupEntry> {
        let sorted = |flow: &Flow| {
            let mut ports = flow.ports.clone();
            ports.sort_unstable();
            ports
        };
        let used = HashSet::<_>::from_iter(
            self.desired
                .values()
                .filter(|flow| flow.ports.len() > 1)
                .map(sorted),
        );
        self.groups(flows.iter().filter(|flow| !used.contains(&sorted(flow))))
    }

    fn groups<'a>(&self, flows: impl Iterator<Item = &'a Flow>) -> BTreeMap<u32, GroupEntry> {
        flows
            .filter_map(|flow| self.profile.group(flow))
            .map(|group| (group.id, group))
            .collect()
    }

    /// The flows whose cookies match `cookie` under `mask`, or more if the switch ignores the mask, and all groups.
    fn dump(&mut self, cookie: u64, mask: u64) -> io::Result<(Vec<Entry>, Vec<GroupEntry>)> {
        let (mut flows, mut groups) = (Vec::new(), Vec::new());
        for part in self.ask([Request::Flows(cookie, mask).into()])? {
            flows.extend(Entry::decode_all(part.list()).ok_or_else(message::malformed)?);
        }
        let request = self.profile.has_groups.then(|| Request::Groups.into());
        for part in self.ask(request)? {
            groups.extend(GroupEntry::decode_all(part.list()).ok_or_else(message::malformed)?);
        }
        Ok((flows, groups))
    }

    /// Removes this controller's flows that are not desired, and adds the missing flows. Correct flows are not touched, so
    /// running groups go on.
    fn reconcile(&mut self) -> io::Result<()> {
        let (mut flows, mut groups) = self.dump(COOKIE, COOKIE_MASK)?;
        flows.retain(|flow| flow.cookie & COOKIE_MASK == COOKIE && self.profile.owns(flow.ports()));
        groups.retain(|group| {
            group.id & GROUP_MASK == GROUP && self.profile.owns(group.ports.iter().copied())
        });
        let entries = self.desired.values().map(|flow| self.profile.entry(flow));
        let mut missing = BTreeMap::from_iter(entries.map(|entry| (entry.cookie, entry)));
        let mut needed = self.groups(self.desired.values());

        flows.retain(|flow| missing.remove(&flow.cookie).is_none());
        self.ask(flows.iter().map(Outgoing::delete_flow))?;
        let changes = groups
            .iter()
            .filter_map(|found| match needed.remove(&found.id) {
                None => Some(Outgoing::group(GroupCommand::Delete, found)),
                Some(group) => {
                    (group != *found).then(|| Outgoing::group(GroupCommand::Modify, &group))
                }
            });
        self.ask(changes)?;
        self.ask(
            needed
                .values()
                .map(|group| Outgoing::group(GroupCommand::Add, group)),
        )?;
        self.ask(missing.values().map(Outgoing::add_flow)).map(drop)
    }
}

impl Remote {
    pub(super) fn new(topology: &Topology, node: usize) -> Self {
        let numbers = topology
            .cables(node)
            .iter()
            .map(|&(number, _)| (number, topology.port_number(Port { node, number })));
        let profile = SwitchProfile {
            ports: numbers.collect(),
            ..SwitchProfile::default()
        };
        Self(Arc::new(Mutex::new(State {
            table: topology.flow_table(node),
            profile,
            ..State::default()
        })))
    }

    /// A main connection, whose `auxiliary` is 0, takes the place of the one before.
    pub(super) fn connect(&self, mut connection: Connection, auxiliary: u8) -> io::Result<()> {
        if auxiliary != 0 {
            lock(&self.0).auxiliaries.insert(auxiliary, connection);
            return Ok(());
        }
        let (mut profile, table) = {
            let state = lock(&self.0);
            (state.profile.clone(), state.table)
        };
        profile.learn(&mut connection, table)?;
        let state = &mut *lock(&self.0);
        (state.profile, state.connection) = (profile, Some(connection));
        let outcome = if state.is_configured {
            state.reconcile()
        } else {
            Ok(())
        };
        outcome.inspect_err(|_| state.connection = None)
    }

    pub(super) fn is_connected(&self) -> bool {
        lock(&self.0).connection.is_some()
    }

    /// Removes all of this controller's flows and groups, and no others.
    pub fn clear(&self) -> io::Result<()> {
        let mut state = lock(&self.0);
        state.desired.clear();
        state.reconcile()
    }

    pub fn counters(&self) -> io::Result<Counters> {
        let mut state = lock(&self.0);
        let (flows, groups) = state.dump(0, 0)?;
        let mut counters = Counters {
            flows: flows.len(),
            groups: groups.len(),
            ..Counters::default()
        };
        for part in state.ask([Request::PortCounters.into()])? {
            let Reply::PortCounters(ports) = part.reply else {
                continue;
            };
            // All ones stands for a counter that the port lacks.
            for (received, sent) in ports {
                if received != u64::MAX && sent != u64::MAX {
                    counters.received = counters.received.wrapping_add(received);
                    counters.sent = counters.sent.wrapping_add(sent);
                }
            }
        }
        Ok(counters)
    }
}

impl Switch for Remote {
    fn add(&mut self, flows: &[Flow]) -> io::Result<()> {
        let mut state = lock(&self.0);
        let groups = state.further_groups(flows);
        let entries = Vec::from_iter(
            flows
                .iter()
                .map(|flow| Outgoing::add_flow(&state.profile.entry(flow))),
        );
        let added = state.ask(
            groups
                .values()
                .map(|group| Outgoing::group(GroupCommand::Add, group)),
        );
        if let Err(error) = added.and_then(|_| state.ask(entries)) {
            if state.reconcile().is_err() {
                state.connection = None;
            }
            return Err(error);
        }
        state.update(&[], flows);
        Ok(())
    }

    fn remove(&mut self, flows: &[Flow]) {
        let mut state = lock(&self.0);
        state.update(flows, &[]);
        let groups = state.further_groups(flows);
        let entries = Vec::from_iter(
            flows
                .iter()
                .map(|flow| Outgoing::delete_flow(&state.profile.entry(flow))),
        );
        let groups = groups
            .values()
            .map(|group| Outgoing::group(GroupCommand::Delete, group));
        // Disconnect on failure. Leftover flows are removed when the switch reconnects, before it gets new flows.
        if state.ask(entries).and_then(|_| state.ask(groups)).is_err() {
            state.connection = None;
        }
    }

    fn replace(&mut self, old: &[Flow], new: &[Flow]) -> io::Result<()> {
        let mut state = lock(&self.0);
        state.update(old, new);
        state.is_configured = true;
        state.reconcile()
    }

    fn is_up(&self, port: u16) -> bool {
        let state = lock(&self.0);
        state
            .connection
            .as_ref()
            .is_some_and(|c| c.is_up(state.profile.number(port)))
    }
}
