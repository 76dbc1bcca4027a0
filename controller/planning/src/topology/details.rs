//! What a testbed needs to know of its hosts and cards besides their cables, and the writing of topology files.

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

/// The unchecked contents of a topology file. `Display` writes the file.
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
        writeln!(f, "version = {}", super::file::VERSION)?;
        for HostEntry { name, details } in &self.hosts {
            let mac = details.mac.map(macaddr::MacAddr6::from);
            let send_gap = details.send_gap.map(humantime::format_duration);
            let keys = [
                ("interface", details.interface.clone()),
                ("mac", text(&mac)),
                ("agent", text(&details.agent)),
                ("send_gap", text(&send_gap)),
            ];
            table(f, "host", name, &keys)?;
        }
        for CardEntry { name, agent, ip } in &self.cards {
            table(f, "card", name, &[("agent", text(agent)), ("ip", text(ip))])?;
        }
        for switch in &self.switches {
            let plain = switch.plain();
            let datapath = plain.is_none().then(|| format!("{:016x}", switch.datapath));
            table(f, "switch", &switch.name, &[("datapath", datapath)])?;
            if let Some(plain) = plain {
                writeln!(f, "openflow = false\nsnooping = {}", plain.snoops)?;
            }
        }
        (self.links.iter())
            .try_for_each(|ends| writeln!(f, "\n[[link]]\nends = {}", Value::from(ends.to_vec())))
    }
}

fn text(value: &Option<impl ToString>) -> Option<String> {
    value.as_ref().map(ToString::to_string)
}
