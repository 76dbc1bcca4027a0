//! Accepts switches, and keeps each one's flows as the controller wants them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use netfold_planning::{Topology, topology};
use netfold_wire::Address;
use socket2::Socket;

use super::connection::{Connection, lock};
use super::message::{Reply, Request};
use super::{COOKIE, COOKIE_MASK, Flow, GROUP, GROUP_MASK, Switch};
use crate::service;

/// The most connections that may be in their handshake at once, besides one for each switch.
const MAX_HANDSHAKES: usize = 32;

/// Accepts the connections of a topology's switches. Its threads last as long as the process.
pub struct Listener {
    switches: Vec<(topology::Switch, Remote)>,
}

/// A real switch. Clones refer to the same switch.
#[derive(Clone, Default)]
pub struct Remote(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The flows that the switch should have, by cookie.
    desired: BTreeMap<u64, Flow>,
    /// False until the controller first sets the flows. Until then, running groups keep the flows that they have.
    is_configured: bool,
    connection: Option<Connection>,
}

impl State {
    fn update(&mut self, old: &[Flow], new: &[Flow]) {
        for flow in old {
            self.desired.remove(&flow.cookie());
        }
        for flow in new {
            self.desired.insert(flow.cookie(), flow.clone());
        }
    }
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

impl Listener {
    /// `warn` gets the reason why a switch was turned away.
    pub fn bind(address: &Address, topology: &Topology, warn: fn(io::Error)) -> io::Result<Self> {
        let socket: Socket = match address {
            Address::Unix(path) => service::bind_unix(path)?.into(),
            Address::Tcp(name) => TcpListener::bind(name)?.into(),
        };
        let switches = topology.switches().iter();
        let switches = Vec::from_iter(switches.map(|s| (s.clone(), Remote::default())));
        let known = Arc::new(switches.clone());
        std::thread::Builder::new().spawn(move || {
            loop {
                let accepted = socket.accept().and_then(|(socket, _)| {
                    if Arc::strong_count(&known) > known.len() + MAX_HANDSHAKES {
                        return Err(io::Error::other(
                            "too many are connecting as OpenFlow switches",
                        ));
                    }
                    let known = Arc::clone(&known);
                    let add_context = |error| {
                        io::Error::other(format!("an OpenFlow switch was turned away: {error}"))
                    };
                    std::thread::Builder::new().spawn(move || {
                        accept_switch(socket, &known)
                            .map_err(add_context)
                            .map_err(warn)
                    })
                });
                if let Err(error) = accepted {
                    warn(error);
                    // Out of descriptors, accepting would fail again at once.
                    std::thread::sleep(Duration::from_millis(100));
                }
            }
        })?;
        Ok(Self { switches })
    }

    /// All the switches, in the topology's order, once each has connected.
    pub fn wait(&self, timeout: Duration) -> io::Result<Vec<Remote>> {
        let deadline = Instant::now() + timeout;
        let wait = |(topology::Switch { name, datapath }, remote): &(_, Remote)| {
            while lock(&remote.0).connection.is_none() {
                if Instant::now() > deadline {
                    return Err(io::Error::other(format!(
                        "switch {name} has not connected: set its controller, and check that its datapath is {datapath:016x}"
                    )));
                }
                std::thread::sleep(Duration::from_millis(5));
            }
            Ok(remote.clone())
        };
        self.switches.iter().map(wait).collect()
    }
}

fn accept_switch(socket: Socket, known: &[(topology::Switch, Remote)]) -> io::Result<()> {
    // A Unix socket has no such option.
    socket.set_tcp_nodelay(true).ok();
    let (mut connection, datapath) = Connection::new(socket)?;
    let Some((_, remote)) = known.iter().find(|known| known.0.datapath == datapath) else {
        return Err(io::Error::other(format!(
            "the topology has none with the datapath {datapath:016x}"
        )));
    };
    let mut state = lock(&remote.0);
    state.connection = None;
    if state.is_configured {
        reconcile(&mut connection, &state.desired)?;
    }
    state.connection = Some(connection);
    Ok(())
}

/// The cookies of the flows that match `cookie` under `mask`, and the ids of all groups.
fn dump(connection: &mut Connection, cookie: u64, mask: u64) -> io::Result<(Vec<u64>, Vec<u32>)> {
    let (mut flows, mut groups) = (Vec::new(), Vec::new());
    for reply in connection.ask([Request::Flows(cookie, mask), Request::Groups])? {
        match reply {
            Reply::Flows(more) => flows.extend(more),
            Reply::Groups(more) => groups.extend(more),
            _ => {}
        }
    }
    Ok((flows, groups))
}

fn groups<'a>(flows: impl IntoIterator<Item = &'a Flow>) -> BTreeMap<u32, &'a [u16]> {
    flows
        .into_iter()
        .filter_map(|flow| Some((flow.group()?, &flow.ports[..])))
        .collect()
}

/// Removes netfold's flows that are not desired, and adds the missing flows. Correct flows are not touched, so running
/// groups go on.
fn reconcile(connection: &mut Connection, desired: &BTreeMap<u64, Flow>) -> io::Result<()> {
    let (mut cookies, mut installed) = dump(connection, COOKIE, COOKIE_MASK)?;
    cookies.retain(|cookie| cookie & COOKIE_MASK == COOKIE);
    installed.retain(|group| group & GROUP_MASK == GROUP);
    let (cookies, installed) = (BTreeSet::from_iter(cookies), BTreeSet::from_iter(installed));
    let needed = groups(desired.values());
    let stale_flows = cookies
        .iter()
        .filter(|cookie| !desired.contains_key(cookie));
    let stale_groups = installed.iter().filter(|group| !needed.contains_key(group));
    let deletions = stale_flows.copied().map(Request::DeleteFlow);
    connection.ask(deletions.chain(stale_groups.copied().map(Request::DeleteGroup)))?;
    let updates = needed
        .iter()
        .map(|(&id, ports)| match installed.contains(&id) {
            true => Request::ModifyGroup(id, ports),
            false => Request::AddGroup(id, ports),
        });
    connection.ask(updates)?;
    let missing = desired.iter().filter(|entry| !cookies.contains(entry.0));
    connection.ask(missing.map(|(_, flow)| Request::AddFlow(flow)))?;
    Ok(())
}

fn connected(connection: &mut Option<Connection>) -> io::Result<&mut Connection> {
    connection
        .as_mut()
        .ok_or_else(|| io::Error::other("it is not connected"))
}

impl Remote {
    /// Removes all of netfold's flows and groups, and no others.
    pub fn clear(&self) -> io::Result<()> {
        let state = &mut *lock(&self.0);
        state.desired.clear();
        reconcile(connected(&mut state.connection)?, &state.desired)
    }

    pub fn counters(&self) -> io::Result<Counters> {
        let mut state = lock(&self.0);
        let connection = connected(&mut state.connection)?;
        let (flows, groups) = dump(connection, 0, 0)?;
        let mut counters = Counters {
            flows: flows.len(),
            groups: groups.len(),
            ..Counters::default()
        };
        for reply in connection.ask([Request::PortCounters])? {
            let Reply::PortCounters(ports) = reply else {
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
        // A switch may reorder messages that no barrier separates.
        let requests = groups(flows)
            .into_iter()
            .map(|(group, ports)| Request::AddGroup(group, ports));
        let requests = requests
            .chain([Request::Barrier])
            .chain(flows.iter().map(Request::AddFlow));
        let outcome = connected(&mut state.connection)?.ask(requests);
        state.update(&[], flows);
        drop(state);
        outcome.map(drop).inspect_err(|_| self.remove(flows))
    }

    fn remove(&mut self, flows: &[Flow]) {
        let mut state = lock(&self.0);
        state.update(flows, &[]);
        let requests = flows.iter().map(|flow| Request::DeleteFlow(flow.cookie()));
        let requests = requests.chain(groups(flows).into_keys().map(Request::DeleteGroup));
        // Disconnect on failure. Leftover flows are removed when the switch reconnects, before it gets new flows.
        state.connection.take_if(|c| c.ask(requests).is_err());
    }

    fn replace(&mut self, old: &[Flow], new: &[Flow]) -> io::Result<()> {
        let state = &mut *lock(&self.0);
        state.update(old, new);
        state.is_configured = true;
        reconcile(connected(&mut state.connection)?, &state.desired)
    }

    fn is_up(&self, port: u16) -> bool {
        let state = lock(&self.0);
        state.connection.as_ref().is_some_and(|c| c.is_up(port))
    }
}
