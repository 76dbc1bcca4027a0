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

/// Connections that may be shaking hands at once, beside one for each switch.
const STRANGERS: usize = 32;

/// The switches of a topology, which connect to it. Its threads last as long as the process.
pub struct Listener {
    switches: Vec<(topology::Switch, Remote)>,
}

/// A real switch. Its clones are the same one.
#[derive(Clone, Default)]
pub struct Remote(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// By cookie.
    wanted: BTreeMap<u64, Flow>,
    /// Until the controller has said what it wants, running groups keep the flows that they have.
    is_known: bool,
    connection: Option<Connection>,
}

/// What a switch says of itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Counters {
    /// Frames, on all its ports.
    pub received: u64,
    pub sent: u64,
    /// Anyone's, not only netfold's.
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
        let switches = Vec::from_iter(
            topology
                .switches()
                .iter()
                .map(|s| (s.clone(), Remote::default())),
        );
        let known = Arc::new(switches.clone());
        std::thread::Builder::new().spawn(move || {
            loop {
                let accepted = socket.accept().and_then(|(socket, _)| {
                    if Arc::strong_count(&known) > known.len() + STRANGERS {
                        return Err(io::Error::other(
                            "too many are connecting as OpenFlow switches",
                        ));
                    }
                    let known = Arc::clone(&known);
                    let blame = |error| {
                        io::Error::other(format!("an OpenFlow switch was turned away: {error}"))
                    };
                    std::thread::Builder::new()
                        .spawn(move || admit(socket, &known).map_err(blame).map_err(warn))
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
    pub fn wait(&self, patience: Duration) -> io::Result<Vec<Remote>> {
        let deadline = Instant::now() + patience;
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

fn admit(socket: Socket, known: &[(topology::Switch, Remote)]) -> io::Result<()> {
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
    if state.is_known {
        reconcile(&mut connection, &state.wanted)?;
    }
    state.connection = Some(connection);
    Ok(())
}

/// The cookies that match, and all the groups.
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

/// Removes netfold's flows that are not wanted, and adds what is missing. Those that are right stay
/// as they are, so running groups go on.
fn reconcile(connection: &mut Connection, wanted: &BTreeMap<u64, Flow>) -> io::Result<()> {
    let (cookies, held) = dump(connection, COOKIE, COOKIE_MASK)?;
    let cookies = BTreeSet::from_iter(
        cookies
            .into_iter()
            .filter(|cookie| cookie & COOKIE_MASK == COOKIE),
    );
    let held = BTreeSet::from_iter(held.into_iter().filter(|group| group & GROUP_MASK == GROUP));
    let needed = groups(wanted.values());
    let stale_flows = cookies.iter().filter(|cookie| !wanted.contains_key(cookie));
    let stale_groups = held.iter().filter(|group| !needed.contains_key(group));
    connection.ask(
        stale_flows
            .copied()
            .map(Request::DeleteFlow)
            .chain(stale_groups.copied().map(Request::DeleteGroup)),
    )?;
    connection.ask(
        needed
            .iter()
            .map(|(&group, ports)| match held.contains(&group) {
                true => Request::ModifyGroup(group, ports),
                false => Request::AddGroup(group, ports),
            }),
    )?;
    let missing = wanted
        .iter()
        .filter(|(cookie, _)| !cookies.contains(cookie));
    connection
        .ask(missing.map(|(_, flow)| Request::AddFlow(flow)))
        .map(drop)
}

fn connected(connection: &mut Option<Connection>) -> io::Result<&mut Connection> {
    connection
        .as_mut()
        .ok_or_else(|| io::Error::other("it is not connected"))
}

impl Remote {
    /// Removes all of netfold's flows and groups, and no others.
    pub fn clear(&self) -> io::Result<()> {
        let State {
            wanted, connection, ..
        } = &mut *lock(&self.0);
        wanted.clear();
        reconcile(connected(connection)?, wanted)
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
            for (received, sent) in ports
                .into_iter()
                .filter(|port| port.0 != u64::MAX && port.1 != u64::MAX)
            {
                counters.received = counters.received.wrapping_add(received);
                counters.sent = counters.sent.wrapping_add(sent);
            }
        }
        Ok(counters)
    }
}

impl Switch for Remote {
    fn add(&mut self, flows: &[Flow]) -> io::Result<()> {
        let mut state = lock(&self.0);
        // A switch may reorder messages that no barrier parts.
        let requests = groups(flows)
            .into_iter()
            .map(|(group, ports)| Request::AddGroup(group, ports));
        let requests = requests
            .chain([Request::Barrier])
            .chain(flows.iter().map(Request::AddFlow));
        let outcome = connected(&mut state.connection)?.ask(requests);
        state
            .wanted
            .extend(flows.iter().map(|flow| (flow.cookie(), flow.clone())));
        drop(state);
        outcome.map(drop).inspect_err(|_| self.remove(flows))
    }

    fn remove(&mut self, flows: &[Flow]) {
        let State {
            wanted, connection, ..
        } = &mut *lock(&self.0);
        flows
            .iter()
            .for_each(|flow| drop(wanted.remove(&flow.cookie())));
        let requests = flows.iter().map(|flow| Request::DeleteFlow(flow.cookie()));
        let requests = requests.chain(groups(flows).into_keys().map(Request::DeleteGroup));
        // What stays behind goes when the switch connects again, before it is given anything new.
        connection.take_if(|connection| connection.ask(requests).is_err());
    }

    fn replace(&mut self, old: &[Flow], new: &[Flow]) -> io::Result<()> {
        let State {
            wanted,
            connection,
            is_known,
        } = &mut *lock(&self.0);
        old.iter()
            .for_each(|flow| drop(wanted.remove(&flow.cookie())));
        wanted.extend(new.iter().map(|flow| (flow.cookie(), flow.clone())));
        *is_known = true;
        reconcile(connected(connection)?, wanted)
    }

    fn is_up(&self, port: u16) -> bool {
        lock(&self.0)
            .connection
            .as_ref()
            .is_some_and(|connection| connection.is_up(port))
    }
}
