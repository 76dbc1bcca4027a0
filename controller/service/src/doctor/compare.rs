//! Compares the cabling that was found with the topology's.

use std::collections::BTreeMap;
use std::io;

use netfold_planning::Topology;
use netfold_planning::topology::{CableEnd, HostDetails};
use netfold_wire::agent::HostDescription;

use super::{Doctor, Finding};

/// Fails if the topology and a host's agent disagree on the host's interface or MAC address.
pub fn details(expected: &HostDetails, found: &HostDescription) -> io::Result<()> {
    let interface = expected.interface.as_ref();
    let (key, value) = if interface.is_some_and(|name| *name != found.interface) {
        ("interface", found.interface.clone())
    } else if expected.mac.is_some_and(|mac| mac != found.mac) {
        ("mac", macaddr::MacAddr6::from(found.mac).to_string())
    } else {
        return Ok(());
    };
    Err(io::Error::other(format!(
        "the topology has the wrong {key}: its agent has {value}"
    )))
}

impl Doctor {
    /// A fault for each host whose probes reach no card. Without a topology, only hosts are known to need a cable.
    pub(super) fn dead_host_links(&self) -> Vec<Finding> {
        let hosts = self
            .silent_hosts()
            .filter(|&name| !self.tagged.contains(name));
        let fault = |name| {
            format!(
                "dead link: no probe from {name} reaches a card: check its cable and --interface"
            )
        };
        hosts.map(fault).map(Finding::Fault).collect()
    }

    pub(super) fn compare(&self, topology: &Topology) -> Vec<Finding> {
        let both_ways = |(a, b): (CableEnd, CableEnd)| [(a.clone(), b.clone()), (b, a)];
        let expected = BTreeMap::from_iter(topology.links().flat_map(both_ways));
        let found = BTreeMap::from_iter(self.links().into_iter().flat_map(both_ways));
        let reached = |end: &CableEnd| match end {
            CableEnd::Host(name) => self.hosts.contains_key(name) && !self.tagged.contains(name),
            CableEnd::Port(card, _) => self.cards.contains_key(card),
            CableEnd::Switch(..) => false,
        };

        let mut faults = Vec::new();
        for (a, b) in topology.links() {
            let swapped = [(&a, &b), (&b, &a)].into_iter().find_map(|(near, far)| {
                let end = found.get(near).filter(|&end| end != far)?;
                Some((near, far, end))
            });
            if let Some((near, far, end)) = swapped {
                faults.push(format!(
                    "swapped cable: {near} should lead to {far}, but leads to {end}"
                ));
            } else if !found.contains_key(&a) && reached(&a) && reached(&b) {
                faults.push(format!("dead link: no probe crosses between {a} and {b}"));
            }
        }
        for (a, b) in self.links() {
            if !expected.contains_key(&a) && !expected.contains_key(&b) {
                faults.push(format!(
                    "extra cable: the topology has no link between {a} and {b}"
                ));
            }
        }
        let switches = topology.switches().iter().map(|switch| {
            Finding::Unknown(format!(
                "switch {}: probes do not cross an OpenFlow switch, so its links are not checked",
                switch.name
            ))
        });
        let faults = faults.into_iter().map(Finding::Fault);
        faults.chain(switches).collect()
    }
}
