//! What a testbed needs to know of its hosts and cards beside their cables, and writing it all out.

use std::fmt;
use std::net::Ipv4Addr;
use std::time::Duration;

use netfold_wire::Address;
use toml::Value;

use super::Switch;

/// A `send_gap` to start from, for a host on a DMA port.
pub const DMA_GAP: Duration = Duration::from_micros(50);

/// Whether two names are the same but for case and domain.
pub fn same_host(a: &str, b: &str) -> bool {
    let short = |name: &str| name.split('.').next().map(str::to_lowercase);
    short(a) == short(b)
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostDetails {
    pub interface: Option<String>,
    pub mac: Option<[u8; 6]>,
    pub agent: Option<Address>,
    /// The least time between two frames that the host sends.
    pub send_gap: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostEntry {
    pub name: String,
    pub details: HostDetails,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CardEntry {
    pub name: String,
    pub agent: Option<Address>,
    pub ip: Option<Ipv4Addr>,
}

/// Displays as a topology file. Nothing in it has been checked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    pub hosts: Vec<HostEntry>,
    pub cards: Vec<CardEntry>,
    pub switches: Vec<Switch>,
    pub links: Vec<[String; 2]>,
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let table = |f: &mut fmt::Formatter, kind, name: &str, keys: &[(&str, Option<String>)]| {
            writeln!(f, "\n[[{kind}]]\nname = {}", Value::from(name))?;
            let mut given = keys
                .iter()
                .filter_map(|(key, value)| Some((key, value.as_deref()?)));
            given.try_for_each(|(key, value)| writeln!(f, "{key} = {}", Value::from(value)))
        };
        let address = |agent: &Option<Address>| agent.as_ref().map(Address::to_string);
        writeln!(f, "version = {}", super::file::VERSION)?;
        for HostEntry { name, details } in &self.hosts {
            let keys = [
                ("interface", details.interface.clone()),
                (
                    "mac",
                    details
                        .mac
                        .map(|mac| macaddr::MacAddr6::from(mac).to_string()),
                ),
                ("agent", address(&details.agent)),
                (
                    "send_gap",
                    details
                        .send_gap
                        .map(|gap| humantime::format_duration(gap).to_string()),
                ),
            ];
            table(f, "host", name, &keys)?;
        }
        for CardEntry { name, agent, ip } in &self.cards {
            table(
                f,
                "card",
                name,
                &[
                    ("agent", address(agent)),
                    ("ip", ip.map(|ip| ip.to_string())),
                ],
            )?;
        }
        for Switch { name, datapath } in &self.switches {
            table(
                f,
                "switch",
                name,
                &[("datapath", Some(format!("{datapath:016x}")))],
            )?;
        }
        (self.links.iter())
            .try_for_each(|ends| writeln!(f, "\n[[link]]\nends = {}", Value::from(ends.to_vec())))
    }
}
