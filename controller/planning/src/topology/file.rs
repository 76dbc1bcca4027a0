//! Topology files, as `docs/topologies.md` describes them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use netfold_wire::registers::DMA_PORT;
use netfold_wire::{Address, AttachedPort};
use serde::Deserialize;
use toml::Spanned;
use toml_parser::lexer::TokenKind;

use super::{
    HostDetails, LinkSettings, MAX_CARDS, MAX_HOSTS, MAX_SWITCH_CABLES, MAX_SWITCHES, Peer,
    PlainSwitch, Port, Topology, TopologyError,
};
use crate::{text, units};

pub const VERSION: u32 = 1;
const MAX_MIB: u64 = 16;
/// Parsing a file at both limits takes under 1 GiB. The largest named topology has a quarter as many tables.
const MAX_TABLES: usize = 400_000;
const MAX_TOKENS: usize = 5_000_000;
/// OpenFlow's greatest number of a port. Those from `FIRST_LONG_PORT` on do not fit a [`Port`].
const MAX_PORT: u32 = 0xffff_ff00;
const FIRST_LONG_PORT: u32 = 0xff00;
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
    openflow: Option<bool>,
    snooping: Option<bool>,
    table: Option<u8>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as { ends = [\"a\", \"b:0\"] }"
)]
struct Link {
    ends: Spanned<Vec<Text>>,
    rate: Option<Text>,
    delay: Option<Text>,
}

#[derive(Clone, Copy)]
enum Node {
    Host(usize),
    Card(usize),
    Switch(usize),
}

/// An error's byte offset in the file, and its message.
struct SpanError(usize, String);

fn error_at<T>(at: &Spanned<T>, message: String) -> SpanError {
    SpanError(at.span().start, message)
}

pub fn read(path: &Path) -> Result<Topology, TopologyError> {
    let fail = |cause: String| TopologyError(format!("{}: {cause}", path.display()));
    let text = text::read(path, "topology", MAX_MIB).map_err(fail)?;
    parse(&text).map_err(fail)
}

pub fn parse(text: &str) -> Result<Topology, String> {
    check_size(text)?;
    let syntax = |error: toml::de::Error| error.to_string().trim_end().to_owned();
    let Some(version) = toml::from_str::<Versioned>(text).map_err(syntax)?.version else {
        return Err(format!(
            "line 1: there is no version: put `version = {VERSION}` on the first line, and hosts, cards and links after it"
        ));
    };
    text::check_version(version, VERSION)?;
    let document: Document = toml::from_str(text).map_err(syntax)?;
    if document.host.is_empty() {
        return Err("there is no host: add a [[host]] with a name".into());
    }
    if document.card.is_empty() {
        return Err("there is no card: add a [[card]] with a name".into());
    }
    build(&document)
        .map_err(|SpanError(at, message)| format!("line {}: {message}", text::line_at(text, at)))
}

/// Refuses a text that would take too much memory to parse.
fn check_size(text: &str) -> Result<(), String> {
    use TokenKind::{Dot, Equals, LeftCurlyBracket, LeftSquareBracket, Newline, Whitespace};
    let (mut tables, mut tokens, mut previous) = (0, 0, [Newline; 2]);
    for kind in toml_parser::Source::new(text)
        .lex()
        .map(|token| token.kind())
    {
        tables += usize::from(match (previous, kind) {
            // A key's array, and the second bracket of a header such as `[[host]]`.
            ([_, Equals] | [Newline, LeftSquareBracket], LeftSquareBracket) => false,
            (_, kind) => matches!(kind, LeftSquareBracket | LeftCurlyBracket | Dot),
        });
        tokens += 1;
        if kind != Whitespace {
            previous = [previous[1], kind];
        }
    }
    match tables > MAX_TABLES || tokens > MAX_TOKENS {
        true => Err(format!(
            "it has {tables} tables and {tokens} tokens of TOML, and a topology file may have {MAX_TABLES} and {MAX_TOKENS}"
        )),
        false => Ok(()),
    }
}

/// Gives each port whose number is long a short one that its switch has to spare.
fn shorten_ports<'a>(
    ends: impl Iterator<Item = &'a Text>,
    nodes: &HashMap<&str, Node>,
) -> HashMap<(usize, u32), u16> {
    let named = BTreeSet::from_iter(ends.filter_map(|text| {
        let (name, number) = text.get_ref().split_once(':')?;
        match *nodes.get(name.trim())? {
            Node::Switch(node) => Some((node, number.trim().parse::<u32>().ok()?)),
            _ => None,
        }
    }));
    let (mut short, mut spare) = (HashMap::new(), HashMap::new());
    for &(node, long) in named
        .iter()
        .filter(|(_, number)| (FIRST_LONG_PORT..=MAX_PORT).contains(number))
    {
        let spare = spare.entry(node).or_insert(1..FIRST_LONG_PORT);
        short.extend(
            spare
                .find(|&number| !named.contains(&(node, number)))
                .map(|number| ((node, long), number as u16)),
        );
    }
    short
}

fn build(document: &Document) -> Result<Topology, SpanError> {
    let nodes = nodes(document)?;
    let mut topology = Topology::default();
    for card in &document.card {
        let index = topology.add_card(card.name.get_ref().clone());
        topology.cards[index].agent = parse_value(&card.agent, AGENT_FORMAT, agent)?;
        topology.cards[index].ip =
            parse_value(&card.ip, "an address such as 10.0.0.250", |text| {
                text.parse().ok()
            })?;
    }
    add_switches(&mut topology, document)?;

    let mut host_ports = vec![None; document.host.len()];
    let (mut cabled, mut cable_counts) = (HashSet::new(), vec![0; topology.nodes()]);
    let plain = topology.plain_switch().map(|_| topology.nodes() - 1);
    // A link to the plain switch need not name a port, and then takes the lowest that no other link names.
    let all_ends = document.link.iter().flat_map(|link| link.ends.get_ref());
    let short = shorten_ports(all_ends.clone(), &nodes);
    topology.long_numbers = short
        .iter()
        .map(|(&(node, long), &number)| (Port { node, number }, long))
        .collect();
    let named = HashSet::<_>::from_iter(all_ends.flat_map(|text| end(text, &nodes, &short)));
    let mut free_ports = (1..=u16::MAX)
        .filter_map(|number| {
            Some(Peer::Port(Port {
                node: plain?,
                number,
            }))
        })
        .filter(|port| !named.contains(port));
    for Link { ends, rate, delay } in &document.link {
        let [a, b] = &ends.get_ref()[..] else {
            return Err(error_at(ends, "give a link exactly two ends".into()));
        };
        let mut use_end = |text: &Text| {
            let is_plain = plain.is_some_and(|node| topology.name(node) == text.get_ref().trim());
            let free_port = is_plain.then(|| free_ports.next()).flatten();
            let end = free_port.map_or_else(|| end(text, &nodes, &short), Ok)?;
            let twice = || error_at(text, format!("`{text}` is cabled twice: keep one link"));
            cabled.insert(end).then_some(end).ok_or_else(twice)
        };
        let ends = [use_end(a)?, use_end(b)?];
        let ports = ends.iter().filter_map(|end| match end {
            Peer::Port(port) => Some(port),
            Peer::Host(_) => None,
        });
        ports.clone().for_each(|port| cable_counts[port.node] += 1);
        let settings = LinkSettings {
            rate: parse_value(
                rate,
                "bits a second from 1Mbps to 10Tbps, such as 40Gbps",
                |text| units::bit_rate(text).ok(),
            )?,
            delay: parse_value(delay, "a time of up to 1ms, such as 500ns", |text| {
                units::delay(text).ok()
            })?,
        };
        if settings != LinkSettings::default() {
            (topology.link_settings).extend(ports.clone().map(|&port| (port, settings)));
        }
        let is_dma =
            |port: &Port| topology.is_card(port.node) && port.number == u16::from(DMA_PORT);
        let is_full = |port: &Port| cable_counts[port.node] > MAX_SWITCH_CABLES;
        let problem = match ends.into() {
            _ if plain.is_some_and(|plain| ports.clone().all(|port| port.node != plain)) => {
                Some(format!(
                    "with a plain switch, every link goes to it: make `{}` one end of this one",
                    topology.name(topology.nodes() - 1)
                ))
            }
            _ if ports.clone().any(is_full) => {
                Some(format!("a switch has at most {MAX_SWITCH_CABLES} links"))
            }
            (Peer::Host(host), Peer::Port(port)) | (Peer::Port(port), Peer::Host(host)) => {
                host_ports[host] = Some(port);
                None
            }
            (Peer::Host(_), Peer::Host(_)) => {
                Some("two hosts are linked: cable each to a card or a switch".into())
            }
            (Peer::Port(x), Peer::Port(y)) if [x, y].iter().any(is_dma) => {
                Some("only a host can be on a dma port: use 0 to 3".into())
            }
            (Peer::Port(x), Peer::Port(y)) if x.node == y.node => Some(format!(
                "a {} is linked to itself: remove the link",
                kind(&topology, x.node)
            )),
            (Peer::Port(x), Peer::Port(y)) => {
                topology.connect(x, y);
                None
            }
        };
        problem.map_or(Ok(()), |message| Err(error_at(a, message)))?;
    }

    for (index, (host, port)) in document.host.iter().zip(host_ports).enumerate() {
        let name = &host.name;
        let Some(port) = port else {
            let message = format!("host `{name}` has no link: cable it to a card or a switch");
            return Err(error_at(name, message));
        };
        topology.add_host(name.get_ref().clone(), port);
        topology.hosts[index].details = details(host)?;
    }
    let toward = topology.paths_to(0).toward;
    if let Some(cut_off) = (1..toward.len()).find(|&card| toward[card].is_none()) {
        let cards = document.card.iter().map(|card| &card.name);
        let mut names = cards.chain(document.switch.iter().map(|switch| &switch.name));
        let (name, first) = (names.nth(cut_off).expect("it is a node"), topology.name(0));
        let kind = kind(&topology, cut_off);
        let host = topology.hosts.iter().find(|host| host.port.node == cut_off);
        let with = host.map_or(String::new(), |host| {
            format!(", which host `{}` is on,", host.name)
        });
        let remedy = match topology.plain_switch() {
            Some(_) => "link each card to the switch",
            None => "add a link",
        };
        let message = format!("no path joins {kind} `{name}`{with} to `{first}`: {remedy}");
        return Err(error_at(name, message));
    }
    Ok(topology)
}

fn add_switches(topology: &mut Topology, document: &Document) -> Result<(), SpanError> {
    let mut datapaths = HashSet::new();
    for (switch, number) in document.switch.iter().zip(1..) {
        let (at, name) = (&switch.name, switch.name.get_ref().clone());
        let hex = |text: &str| {
            u64::from_str_radix(&text.trim_start_matches("0x").replace(':', ""), 16).ok()
        };
        let datapath = parse_value(&switch.datapath, "up to 16 hexadecimal digits", hex)?;
        let problem: String = match switch.openflow.unwrap_or(true) {
            true if switch.snooping.is_some() => {
                "has `snooping`, which is for a plain switch: add `openflow = false`".into()
            }
            true if !datapaths.insert(datapath.unwrap_or(number)) => {
                "has another's datapath: give each its own".into()
            }
            true if switch.table == Some(u8::MAX) => "has no table 255: give 0 to 254".into(),
            true => {
                let node = topology.add_switch(name, datapath.unwrap_or(number));
                topology
                    .flow_tables
                    .extend(switch.table.map(|table| (node, table)));
                continue;
            }
            false if datapath.is_some() || switch.table.is_some() => {
                "has no OpenFlow, and so no `datapath` and no `table`: remove one".into()
            }
            false if document.switch.len() > 1 => {
                "is a plain switch, which stands for the whole network: remove the other switches"
                    .into()
            }
            false if document.card.len() > AttachedPort::MAX_CARDS => {
                format!("takes at most {} cards", AttachedPort::MAX_CARDS)
            }
            false => {
                let snoops = switch.snooping.unwrap_or(true);
                topology.add_plain_switch(PlainSwitch { name, snoops });
                continue;
            }
        };
        return Err(error_at(at, format!("switch `{at}` {problem}")));
    }
    Ok(())
}

fn kind(topology: &Topology, node: usize) -> &'static str {
    if topology.is_card(node) {
        "card"
    } else {
        "switch"
    }
}

const AGENT_FORMAT: &str = "HOST, HOST:PORT or the path of a socket";

fn agent(text: &str) -> Option<Address> {
    Address::parse(text, netfold_wire::agent::PORT).ok()
}

fn parse_value<T>(
    text: &Option<Text>,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, SpanError> {
    let Some(text) = text else { return Ok(None) };
    let given = text.get_ref();
    let wrong = || error_at(text, format!("{given:?} will not do: give {expected}"));
    parse(given.trim()).map(Some).ok_or_else(wrong)
}

fn details(host: &Host) -> Result<HostDetails, SpanError> {
    let mac = |text: &str| Some(text.parse::<macaddr::MacAddr6>().ok()?.into_array());
    let gap = |text: &str| {
        units::duration(text)
            .ok()
            .filter(|&gap| gap <= Duration::from_secs(1))
    };
    Ok(HostDetails {
        interface: host.interface.as_ref().map(|name| name.trim().into()),
        mac: parse_value(&host.mac, "an address such as 02:00:5e:10:00:01", mac)?,
        agent: parse_value(&host.agent, AGENT_FORMAT, agent)?,
        send_gap: parse_value(&host.send_gap, "a time of up to 1s, such as 50us", gap)?,
    })
}

fn nodes(document: &Document) -> Result<HashMap<&str, Node>, SpanError> {
    let hosts = Vec::from_iter(document.host.iter().map(|host| &host.name));
    let cards = Vec::from_iter(document.card.iter().map(|card| &card.name));
    let switches = Vec::from_iter(document.switch.iter().map(|switch| &switch.name));
    for (names, max, kind) in [
        (&hosts, MAX_HOSTS, "hosts"),
        (&cards, MAX_CARDS, "cards"),
        (&switches, MAX_SWITCHES, "switches"),
    ] {
        if let Some(name) = names.get(max) {
            let message = format!("a topology has at most {max} {kind}");
            return Err(error_at(name, message));
        }
    }
    let switches = switches.into_iter().zip((cards.len()..).map(Node::Switch));
    let cards = cards.into_iter().zip((0..).map(Node::Card));
    let hosts = hosts.into_iter().zip((0..).map(Node::Host));
    let mut nodes = HashMap::new();
    for (name, node) in hosts.chain(cards).chain(switches) {
        let text = name.get_ref().as_str();
        // Many writing systems need combining marks, which are not letters themselves.
        let allowed =
            |c: char| c.is_alphanumeric() || unicode_ident::is_xid_continue(c) || "-.".contains(c);
        if text.is_empty() || text.chars().count() > MAX_NAME || !text.chars().all(allowed) {
            let rule = format!("use 1 to {MAX_NAME} letters, digits, `-`, `_` and `.`");
            let message = format!("{:?} is not a name: {rule}", format!("{text:.80}"));
            return Err(error_at(name, message));
        }
        if nodes.insert(text, node).is_some() {
            let message = format!("`{name}` is named twice: rename one");
            return Err(error_at(name, message));
        }
    }
    Ok(nodes)
}

fn end(
    text: &Text,
    nodes: &HashMap<&str, Node>,
    short: &HashMap<(usize, u32), u16>,
) -> Result<Peer, SpanError> {
    let given = text.get_ref();
    let (name, port) = given.split_once(':').unwrap_or((given, ""));
    let (name, port) = (name.trim(), port.trim().to_lowercase());
    if let (Some(&Node::Switch(node)), Ok(long)) = (nodes.get(name), port.parse())
        && let Some(&number) = short.get(&(node, long))
    {
        return Ok(Peer::Port(Port { node, number }));
    }
    let message = match (nodes.get(name), port.as_str(), port.parse()) {
        (Some(&Node::Host(host)), "", _) => return Ok(Peer::Host(host)),
        (Some(&Node::Card(node)), "dma", _) => {
            let number = DMA_PORT.into();
            return Ok(Peer::Port(Port { node, number }));
        }
        (Some(&Node::Card(node)), _, Ok(number @ 0..4))
        | (Some(&Node::Switch(node)), _, Ok(number @ 1..0xff00)) => {
            return Ok(Peer::Port(Port { node, number }));
        }
        (Some(Node::Switch(_)), ..) => {
            format!("`{text}` is not a port: write its number, from {name}:1")
        }
        (Some(Node::Card(_)), ..) => {
            format!("`{text}` is not a port: write {name}:0 to {name}:3, or {name}:dma")
        }
        (Some(Node::Host(_)), ..) => format!("a host has no port number: write `{name}`"),
        (None, ..) => match text::find_ignoring_case(nodes.keys().copied(), name) {
            Some(meant) => format!("nothing is named {name:?}: write `{meant}`"),
            None => {
                format!("nothing is named {name:?}: add a [[host]], [[card]] or [[switch]] for it")
            }
        },
    };
    Err(error_at(text, message))
}
