//! Topology files, as `docs/topologies.md` describes them.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use netfold_wire::Address;
use netfold_wire::registers::DMA_PORT;
use serde::Deserialize;
use toml::Spanned;

use super::{
    HostDetails, MAX_CARDS, MAX_HOSTS, MAX_SWITCH_CABLES, MAX_SWITCHES, Port, Topology,
    TopologyError,
};
use crate::text;

pub const VERSION: u32 = 1;
const MAX_MIB: u64 = 16;
/// In characters.
const MAX_NAME: usize = 64;

type Text = Spanned<String>;

#[derive(Deserialize)]
struct Versioned {
    version: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "version")]
    _version: u32,
    #[serde(default)]
    host: Vec<Host>,
    #[serde(default)]
    card: Vec<Card>,
    #[serde(default)]
    switch: Vec<Switch>,
    #[serde(default)]
    link: Vec<Link>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { name = \"a\" }")]
struct Host {
    name: Text,
    interface: Option<String>,
    mac: Option<Text>,
    agent: Option<Text>,
    send_gap: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { name = \"a\" }")]
struct Card {
    name: Text,
    agent: Option<Text>,
    ip: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { name = \"a\" }")]
struct Switch {
    name: Text,
    datapath: Option<Text>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as { ends = [\"a\", \"b:0\"] }"
)]
struct Link {
    ends: Spanned<Vec<Text>>,
}

#[derive(Clone, Copy)]
enum Node {
    Host(usize),
    Card(usize),
    Switch(usize),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum End {
    Host(usize),
    Port(Port),
}

/// A mistake, and the offset in the text at which it is.
struct Mistake(usize, String);

fn mistake<T>(at: &Spanned<T>, message: String) -> Mistake {
    Mistake(at.span().start, message)
}

pub fn read(path: &Path) -> Result<Topology, TopologyError> {
    let fail = |cause: String| TopologyError(format!("{}: {cause}", path.display()));
    let text = text::read(path, "topology", MAX_MIB).map_err(fail)?;
    parse(&text).map_err(|error| fail(error.0))
}

pub fn parse(text: &str) -> Result<Topology, TopologyError> {
    let syntax = |error: toml::de::Error| TopologyError(error.to_string().trim_end().into());
    match toml::from_str::<Versioned>(text).map_err(syntax)?.version {
        Some(VERSION) => {}
        Some(other) => {
            return Err(TopologyError(format!(
                "the file has version {other}, and this netfold reads version {VERSION}"
            )));
        }
        None => {
            return Err(TopologyError(format!(
                "line 1: there is no version: put `version = {VERSION}` on the first line, and hosts, cards and links after it"
            )));
        }
    }
    let document: Document = toml::from_str(text).map_err(syntax)?;
    if document.host.is_empty() {
        return Err(TopologyError(
            "there is no host: add a [[host]] with a name".into(),
        ));
    }
    build(&document).map_err(|Mistake(at, message)| {
        TopologyError(format!("line {}: {message}", text::line_at(text, at)))
    })
}

fn build(document: &Document) -> Result<Topology, Mistake> {
    let nodes = nodes(document)?;
    let mut topology = Topology::default();
    for card in &document.card {
        let index = topology.add_card(card.name.get_ref().clone());
        topology.cards[index].agent = value(&card.agent, AGENT, agent)?;
        topology.cards[index].ip = value(&card.ip, "an address such as 10.0.0.250", |text| {
            text.parse().ok()
        })?;
    }
    let mut datapaths = HashSet::new();
    for (Switch { name, datapath }, number) in document.switch.iter().zip(1..) {
        let hex = |text: &str| {
            u64::from_str_radix(&text.trim_start_matches("0x").replace(':', ""), 16).ok()
        };
        let datapath = value(datapath, "up to 16 hexadecimal digits", hex)?.unwrap_or(number);
        if !datapaths.insert(datapath) {
            return Err(mistake(
                name,
                format!("switch `{name}` has another's datapath: give each its own"),
            ));
        }
        topology.add_switch(name.get_ref().clone(), datapath);
    }

    let mut host_ports = vec![None; document.host.len()];
    let mut cabled = HashSet::new();
    for Link { ends } in &document.link {
        let [a, b] = &ends.get_ref()[..] else {
            return Err(mistake(ends, "give a link exactly two ends".into()));
        };
        let mut claim = |text: &Text| match end(text, &nodes)? {
            end if cabled.insert(end) => Ok(end),
            _ => Err(mistake(
                text,
                format!("`{text}` is cabled twice: keep one link"),
            )),
        };
        let is_dma =
            |port: &Port| topology.is_card(port.node) && port.number == u16::from(DMA_PORT);
        let is_full = |port: &Port| topology.cables(port.node).len() == MAX_SWITCH_CABLES;
        let refusal = match (claim(a)?, claim(b)?) {
            (End::Host(host), End::Port(port)) | (End::Port(port), End::Host(host)) => {
                host_ports[host] = Some(port);
                (!topology.is_card(port.node)).then(|| {
                    "a host is linked to a switch: cable it to a card, and that to the switch"
                        .into()
                })
            }
            (End::Host(_), End::Host(_)) => {
                Some("two hosts are linked: cable each to a card".into())
            }
            (End::Port(x), End::Port(y)) if [x, y].iter().any(is_dma) => {
                Some("only a host can be on a dma port: use 0 to 3".into())
            }
            (End::Port(x), End::Port(y)) if x.node == y.node => Some(format!(
                "a {} is linked to itself: remove the link",
                kind(&topology, x.node)
            )),
            (End::Port(x), End::Port(y)) if [x, y].iter().any(is_full) => {
                Some(format!("a switch has at most {MAX_SWITCH_CABLES} links"))
            }
            (End::Port(x), End::Port(y)) => {
                topology.connect(x, y);
                None
            }
        };
        refusal.map_or(Ok(()), |message| Err(mistake(a, message)))?;
    }

    for (index, (host, port)) in document.host.iter().zip(host_ports).enumerate() {
        let name = &host.name;
        let unlinked = || {
            mistake(
                name,
                format!("host `{name}` has no link: cable it to a card"),
            )
        };
        topology.add_host(name.get_ref().clone(), port.ok_or_else(unlinked)?);
        topology.hosts[index].details = details(host)?;
    }
    let toward = topology.paths_to(0).toward;
    if let Some(lost) = (1..toward.len()).find(|&card| toward[card].is_none()) {
        let cards = document.card.iter().map(|card| &card.name);
        let mut names = cards.chain(document.switch.iter().map(|switch| &switch.name));
        let (name, first) = (names.nth(lost).expect("it is a node"), topology.name(0));
        let kind = kind(&topology, lost);
        let host = topology.hosts.iter().find(|host| host.port.node == lost);
        let with = host.map_or(String::new(), |host| {
            format!(", which host `{}` is on,", host.name)
        });
        return Err(mistake(
            name,
            format!("no path joins {kind} `{name}`{with} to `{first}`: add a link"),
        ));
    }
    Ok(topology)
}

fn kind(topology: &Topology, node: usize) -> &'static str {
    if topology.is_card(node) {
        "card"
    } else {
        "switch"
    }
}

const AGENT: &str = "HOST, HOST:PORT or the path of a socket";

fn agent(text: &str) -> Option<Address> {
    Address::parse(text, netfold_wire::agent::PORT).ok()
}

fn value<T>(
    text: &Option<Text>,
    wanted: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, Mistake> {
    let wrong = |text: &Text| {
        mistake(
            text,
            format!("{:?} will not do: give {wanted}", text.get_ref()),
        )
    };
    text.as_ref()
        .map(|text| parse(text.get_ref().trim()).ok_or_else(|| wrong(text)))
        .transpose()
}

fn details(host: &Host) -> Result<HostDetails, Mistake> {
    let mac = |text: &str| Some(text.parse::<macaddr::MacAddr6>().ok()?.into_array());
    let gap = |text: &str| {
        humantime::parse_duration(&text.to_lowercase().replace('μ', "µ"))
            .ok()
            .filter(|&gap| gap <= Duration::from_secs(1))
    };
    Ok(HostDetails {
        interface: host.interface.as_ref().map(|name| name.trim().into()),
        mac: value(&host.mac, "an address such as 02:00:5e:10:00:01", mac)?,
        agent: value(&host.agent, AGENT, agent)?,
        send_gap: value(&host.send_gap, "a time of up to 1s, such as 50us", gap)?,
    })
}

fn nodes(document: &Document) -> Result<HashMap<&str, Node>, Mistake> {
    let extra_host = document
        .host
        .get(MAX_HOSTS)
        .map(|host| (&host.name, MAX_HOSTS, "hosts"));
    let extra_card = document
        .card
        .get(MAX_CARDS)
        .map(|card| (&card.name, MAX_CARDS, "cards"));
    let extra_switch = document
        .switch
        .get(MAX_SWITCHES)
        .map(|switch| (&switch.name, MAX_SWITCHES, "switches"));
    if let Some((name, most, kind)) = extra_host.or(extra_card).or(extra_switch) {
        return Err(mistake(
            name,
            format!("a topology has at most {most} {kind}"),
        ));
    }
    let hosts = document
        .host
        .iter()
        .map(|host| &host.name)
        .zip((0..).map(Node::Host));
    let cards = document
        .card
        .iter()
        .map(|card| &card.name)
        .zip((0..).map(Node::Card));
    let switches = document
        .switch
        .iter()
        .map(|switch| &switch.name)
        .zip((document.card.len()..).map(Node::Switch));
    let mut nodes = HashMap::new();
    for (name, node) in hosts.chain(cards).chain(switches) {
        let text = name.get_ref().as_str();
        // Many scripts need marks that are not letters themselves.
        let allowed =
            |c: char| c.is_alphanumeric() || unicode_ident::is_xid_continue(c) || "-.".contains(c);
        if text.is_empty() || text.chars().count() > MAX_NAME || !text.chars().all(allowed) {
            let rule = format!("use 1 to {MAX_NAME} letters, digits, `-`, `_` and `.`");
            return Err(mistake(
                name,
                format!("{:?} is not a name: {rule}", format!("{text:.80}")),
            ));
        }
        if nodes.insert(text, node).is_some() {
            return Err(mistake(
                name,
                format!("`{name}` is named twice: rename one"),
            ));
        }
    }
    Ok(nodes)
}

fn end(text: &Text, nodes: &HashMap<&str, Node>) -> Result<End, Mistake> {
    let (name, port) = text
        .get_ref()
        .split_once(':')
        .unwrap_or((text.get_ref(), ""));
    let (name, port) = (name.trim(), port.trim().to_lowercase());
    let message = match (nodes.get(name), port.as_str(), port.parse()) {
        (Some(&Node::Host(host)), "", _) => return Ok(End::Host(host)),
        (Some(&Node::Card(node)), "dma", _) => {
            return Ok(End::Port(Port {
                node,
                number: DMA_PORT.into(),
            }));
        }
        (Some(&Node::Card(node)), _, Ok(number @ 0..4))
        | (Some(&Node::Switch(node)), _, Ok(number @ 1..0xff00)) => {
            return Ok(End::Port(Port { node, number }));
        }
        (Some(Node::Switch(_)), ..) => {
            format!("`{text}` is not a port: write its OpenFlow number, from {name}:1")
        }
        (Some(Node::Card(_)), ..) => {
            format!("`{text}` is not a port: write {name}:0 to {name}:3, or {name}:dma")
        }
        (Some(Node::Host(_)), ..) => format!("a host has no port number: write `{name}`"),
        (None, ..) => match text::alike(nodes.keys().copied(), name) {
            Some(meant) => format!("nothing is named {name:?}: write `{meant}`"),
            None => {
                format!("nothing is named {name:?}: add a [[host]], [[card]] or [[switch]] for it")
            }
        },
    };
    Err(mistake(text, message))
}
