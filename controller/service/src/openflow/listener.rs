//! Accepts switches' connections.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::{Duration, Instant};

use netfold_planning::{Topology, topology};
use netfold_wire::Address;
use socket2::Socket;

use super::Remote;
use super::connection::{Connection, Identity};
use crate::service;

/// The most connections that may be in their handshake at once, besides one for each switch.
const MAX_HANDSHAKES: usize = 32;

/// Accepts the connections of a topology's switches. Its threads last as long as the process.
pub struct Listener {
    switches: Vec<(topology::Switch, Remote)>,
}

impl Listener {
    /// `warn` gets the reason why a switch was turned away.
    pub fn bind(address: &Address, topology: &Topology, warn: fn(io::Error)) -> io::Result<Self> {
        let socket: Socket = match address {
            Address::Unix(path) => service::bind_unix(path)?.into(),
            Address::Tcp(name) => TcpListener::bind(name)?.into(),
        };
        let switches = topology.switches().iter().zip(topology.cards().len()..);
        let switches = Vec::from_iter(
            switches.map(|(switch, node)| (switch.clone(), Remote::new(topology, node))),
        );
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

    /// All the switches, in the topology's order, whether or not they have connected.
    pub fn switches(&self) -> Vec<Remote> {
        self.switches
            .iter()
            .map(|(_, remote)| remote.clone())
            .collect()
    }

    /// All the switches, in the topology's order, once each has connected.
    pub fn wait(&self, timeout: Duration) -> io::Result<Vec<Remote>> {
        let deadline = Instant::now() + timeout;
        let wait = |(topology::Switch { name, datapath }, remote): &(_, Remote)| {
            while !remote.is_connected() {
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
    let (
        connection,
        Identity {
            datapath,
            auxiliary,
        },
    ) = Connection::new(socket)?;
    let Some((switch, remote)) = known.iter().find(|known| known.0.datapath == datapath) else {
        return Err(io::Error::other(format!(
            "the topology has none with the datapath {datapath:016x}"
        )));
    };
    let name = &switch.name;
    (remote.connect(connection, auxiliary))
        .map_err(|error| io::Error::other(format!("switch {name}: {error}")))?;
    tracing::info!("switch {name} has connected");
    Ok(())
}
