//! Finds what is cabled to what by probe frames, and passes a test collective over each link.
//!
//! The doctor claims the cards and empties their rule tables, so no controller may be running.

mod compare;
mod interfaces;
mod plain_switch;
mod probe;

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use netfold_channel::Secret;
use netfold_planning::Topology;
use netfold_planning::topology::{
    CableEnd, CardEntry, DMA_GAP, Description, HostDetails, HostEntry, same_host, station,
};
use netfold_wire::registers::DMA_PORT;
use netfold_wire::{Address, Station};

use self::plain_switch::FoundSwitch;
use crate::agent::{Remote, RemoteCard};
use crate::card;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Good(String),
    /// Something that could not be checked.
    Unknown(String),
    Fault(String),
}

/// Holds the connections to the agents that answered.
#[derive(Default)]
pub struct Doctor {
    secret: Option<Secret>,
    cards: BTreeMap<String, RemoteCard>,
    hosts: BTreeMap<String, (Remote, Station)>,
    found: Description,
    /// For each cable end, the card port at which its probes arrived.
    probed: BTreeMap<CableEnd, CableEnd>,
    /// The hosts whose probes come with a VLAN tag. Their links work, though no probe shows where they lead.
    tagged: BTreeSet<String>,
    plain_switch: Option<FoundSwitch>,
    pub findings: Vec<Finding>,
}

impl Doctor {
    pub fn new(secret: Option<Secret>) -> Self {
        Self {
            secret,
            ..Self::default()
        }
    }

    /// Connects to the agents that a topology names.
    pub fn connect_all(&mut self, topology: &Topology) {
        for (index, card) in topology.cards().iter().enumerate() {
            let outcome = self.add_card(&card.name, card.agent(), topology.card_station(index));
            self.record(&format!("card {}", card.name), outcome);
        }
        for host in topology.hosts() {
            let Some(address) = &host.details.agent else {
                let message = format!(
                    "host {}: it has no agent, so its link is not checked",
                    host.name
                );
                self.findings.push(Finding::Unknown(message));
                continue;
            };
            let outcome = Remote::connect(address, self.secret.as_ref()).and_then(|mut remote| {
                let found = remote.description.host.as_mut();
                let Some(found) = found.filter(|found| same_host(&found.name, &host.name)) else {
                    return Err(io::Error::other(format!(
                        "the agent at {address} needs --host {}",
                        host.name
                    )));
                };
                found.name.clone_from(&host.name);
                let consistent = compare::details(&host.details, found);
                self.add_host(remote, address).and(consistent)
            });
            self.record(&format!("host {}", host.name), outcome);
        }
    }

    /// Connects to one agent, and adds the host and the card that the agent reports.
    pub fn connect(&mut self, address: &Address) {
        let outcome = Remote::connect(address, self.secret.as_ref()).and_then(|remote| {
            let card = remote.description.card.clone();
            self.add_host(remote, address)?;
            card.map_or(Ok(()), |card| {
                self.add_card(&card, address.clone(), station(1, self.cards.len()))
            })
        });
        self.record(&format!("agent {address}"), outcome);
    }

    /// Probes, compares with `expected`, and tests each link that was found.
    pub fn examine(&mut self, expected: Option<&Topology>) -> io::Result<()> {
        if self.cards.is_empty() && expected.is_none() {
            let fault = "no agent serves a card: give --agent the card's host too";
            self.findings.push(Finding::Fault(fault.into()));
        } else if self.examine_plain_switch(expected)? {
            self.check_interfaces();
            return Ok(());
        }
        self.check_interfaces();
        self.probed = self.probe()?;
        self.check_for_tags(&Vec::from_iter(self.silent_hosts().cloned()))?;
        self.findings.extend(
            expected.map_or_else(|| self.dead_host_links(), |topology| self.compare(topology)),
        );
        for (a, b) in self.links() {
            let finding = match self.test(&a, &b)? {
                Some(Ok(())) => Finding::Good(format!("{a} - {b}: a test collective crossed it")),
                Some(Err(cause)) => {
                    Finding::Fault(format!("{a} - {b}: a test collective failed: {cause}"))
                }
                None => Finding::Unknown(format!(
                    "{a} - {b}: probes cross it, but no host's agent can reach it for a test"
                )),
            };
            self.findings.push(finding);
        }
        Ok(())
    }

    /// What was found, as a topology file has it.
    pub fn description(&self) -> Description {
        let mut found = self.found.clone();
        for (a, b) in self.links() {
            found.links.push([a.to_string(), b.to_string()]);
        }
        if let Some(FoundSwitch { switch, ports }) = &self.plain_switch {
            let hosts = found.hosts.iter().map(|host| host.name.clone());
            let ports = ports
                .iter()
                .map(|(card, port)| format!("{card}:{}", port.port()));
            found
                .links
                .extend(hosts.chain(ports).map(|end| [end, switch.name.clone()]));
            found.switches.push(switch.clone().into());
        }
        for host in &mut found.hosts {
            let end = CableEnd::Host(host.name.clone());
            if let Some(CableEnd::Port(_, DMA_PORT)) = self.probed.get(&end) {
                host.details.send_gap = Some(DMA_GAP);
            }
        }
        found
    }

    /// The hosts whose probes no card has stored.
    fn silent_hosts(&self) -> impl Iterator<Item = &String> {
        (self.hosts.keys()).filter(|&name| !self.probed.contains_key(&CableEnd::Host(name.clone())))
    }

    fn links(&self) -> BTreeSet<(CableEnd, CableEnd)> {
        self.probed
            .iter()
            .map(|(a, b)| (a.min(b).clone(), a.max(b).clone()))
            .collect()
    }

    fn add_card(&mut self, name: &str, address: Address, station: Station) -> io::Result<()> {
        if self.cards.contains_key(name) {
            return Err(io::Error::other(format!(
                "another agent has --card {name} too"
            )));
        }
        let mut registers = RemoteCard::claim(name, address.clone(), self.secret.clone())?;
        card::identify(&mut registers, station)?;
        self.cards.insert(name.into(), registers);
        self.found.cards.push(CardEntry {
            name: name.into(),
            agent: Some(address),
            ip: None,
        });
        Ok(())
    }

    fn add_host(&mut self, remote: Remote, address: &Address) -> io::Result<()> {
        let Some(host) = remote.description.host.clone() else {
            return Ok(());
        };
        let (name, mac) = (host.name, host.mac);
        if self.hosts.contains_key(&name) {
            return Err(io::Error::other(format!(
                "another agent has --host {name} too"
            )));
        }
        let details = HostDetails {
            interface: Some(host.interface),
            mac: Some(mac),
            agent: Some(address.clone()),
            send_gap: None,
        };
        self.found.hosts.push(HostEntry {
            name: name.clone(),
            details,
        });
        let station = Station {
            mac,
            ..station(0, self.hosts.len())
        };
        self.hosts.insert(name, (remote, station));
        Ok(())
    }

    fn record(&mut self, what: &str, outcome: io::Result<()>) {
        self.findings.push(match outcome {
            Ok(()) => Finding::Good(format!("{what}: ready")),
            Err(cause) => Finding::Fault(format!("{what}: {cause}")),
        });
    }
}
