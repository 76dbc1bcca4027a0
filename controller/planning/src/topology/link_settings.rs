//! The rates and delays that a topology file gives to single links.

use netfold_wire::registers::DMA_PORT;

use super::{Peer, Topology};
use crate::conditions::{Conditions, Picos};

/// What a link has in place of [`Conditions::link_rate`] and [`Conditions::cable`], in both directions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LinkSettings {
    pub rate: Option<u64>,
    pub delay: Option<Picos>,
}

impl LinkSettings {
    /// The conditions as they are on this link.
    #[inline]
    pub fn apply(self, conditions: &Conditions) -> Conditions {
        Conditions {
            link_rate: self.rate.unwrap_or(conditions.link_rate),
            cable: self.delay.unwrap_or(conditions.cable),
            ..*conditions
        }
    }
}

impl Topology {
    /// The settings of the link that has this end.
    pub fn link_settings(&self, end: Peer) -> LinkSettings {
        let port = match end {
            Peer::Host(host) => self.hosts[host].port,
            Peer::Port(port) => port,
        };
        self.link_settings.get(&port).copied().unwrap_or_default()
    }

    pub fn has_link_settings(&self) -> bool {
        !self.link_settings.is_empty()
    }

    /// A host's way into the network: its link, or if its card is inside it, the worse of that and the card's best link.
    fn host_link(&self, conditions: &Conditions, host: usize) -> Conditions {
        let (port, own) = (
            self.hosts[host].port,
            self.link_settings(Peer::Host(host)).apply(conditions),
        );
        let is_inside = self.is_card(port.node) && port.number == u16::from(DMA_PORT);
        let others = self
            .cables(port.node)
            .iter()
            .filter(|cable| is_inside && cable.0 != port.number);
        let others = others.map(|cable| self.link_settings(cable.1).apply(conditions));
        let worse = LinkSettings {
            rate: others
                .clone()
                .map(|link| link.link_rate.min(own.link_rate))
                .max(),
            delay: others.map(|link| link.cable.max(own.cable)).min(),
        };
        worse.apply(&own)
    }

    /// The conditions of one plain switch for the first `hosts` hosts: the best rate and the best delay of their links.
    pub fn host_conditions(&self, conditions: &Conditions, hosts: usize) -> Conditions {
        let links = (0..hosts.min(self.hosts.len())).map(|host| self.host_link(conditions, host));
        let best = LinkSettings {
            rate: links.clone().map(|link| link.link_rate).max(),
            delay: links.map(|link| link.cable).min(),
        };
        best.apply(conditions)
    }

    /// The delays that links have of their own.
    pub fn own_delays(&self) -> impl Iterator<Item = Picos> {
        self.link_settings.values().filter_map(|link| link.delay)
    }
}
