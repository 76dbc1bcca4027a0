//! The part of OpenFlow 1.3 that netfold speaks. All numbers are big-endian.

use std::io;

use bytes::{Buf, BufMut};
use netfold_wire::frame::UDP_PORT;

use super::{Flow, Match};

pub const VERSION: u8 = 4;
pub const HEADER: usize = 8;

/// Any port or group; and no buffer.
const ANY: u32 = u32::MAX;
const ALL_TABLES: u8 = 0xff;
/// Other traffic's flows lie below those of most other applications.
const LOW_PRIORITY: u16 = 0x4e;
const HIGH_PRIORITY: u16 = 0x4e46;

mod kind {
    pub const HELLO: u8 = 0;
    pub const ERROR: u8 = 1;
    pub const ECHO_REQUEST: u8 = 2;
    pub const ECHO_REPLY: u8 = 3;
    pub const FEATURES_REQUEST: u8 = 5;
    pub const FEATURES_REPLY: u8 = 6;
    pub const PORT_STATUS: u8 = 12;
    pub const FLOW_MOD: u8 = 14;
    pub const GROUP_MOD: u8 = 15;
    pub const MULTIPART_REQUEST: u8 = 18;
    pub const MULTIPART_REPLY: u8 = 19;
    pub const BARRIER_REQUEST: u8 = 20;
    pub const BARRIER_REPLY: u8 = 21;
}

mod part {
    pub const FLOWS: u16 = 1;
    pub const PORT_COUNTERS: u16 = 4;
    pub const GROUPS: u16 = 7;
    pub const PORTS: u16 = 13;
}

#[derive(Clone, Copy, Debug)]
pub enum Request<'a> {
    Hello,
    Echo,
    EchoReply(&'a [u8]),
    Features,
    Barrier,
    AddFlow(&'a Flow),
    /// By cookie.
    DeleteFlow(u64),
    AddGroup(u32, &'a [u16]),
    ModifyGroup(u32, &'a [u16]),
    DeleteGroup(u32),
    /// Those whose cookies match under a mask.
    Flows(u64, u64),
    Groups,
    Ports,
    PortCounters,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// With the newest version that the switch speaks.
    Hello(u8),
    /// With its type and code.
    Error(u16, u16),
    Echo(u32, Vec<u8>),
    /// With the datapath's id.
    Features(u64),
    Barrier(u32),
    /// Their cookies.
    Flows(Vec<u64>),
    Groups(Vec<u32>),
    /// Whether each is up.
    Ports(Vec<(u32, bool)>),
    /// Frames received and sent, for each port.
    PortCounters(Vec<(u64, u64)>),
    Other,
}

impl Request<'_> {
    pub fn encode(self, xid: u32) -> Vec<u8> {
        let multipart = |part: u16, body: &[u8]| {
            (
                kind::MULTIPART_REQUEST,
                [&part.to_be_bytes(), &[0; 6][..], body].concat(),
            )
        };
        let (kind, body) = match self {
            Self::Hello => (kind::HELLO, Vec::new()),
            Self::Echo => (kind::ECHO_REQUEST, Vec::new()),
            Self::EchoReply(body) => (kind::ECHO_REPLY, body.into()),
            Self::Features => (kind::FEATURES_REQUEST, Vec::new()),
            Self::Barrier => (kind::BARRIER_REQUEST, Vec::new()),
            Self::AddFlow(flow) => (kind::FLOW_MOD, flow_mod(flow.cookie(), Some(flow))),
            Self::DeleteFlow(cookie) => (kind::FLOW_MOD, flow_mod(cookie, None)),
            Self::AddGroup(group, ports) => (kind::GROUP_MOD, group_mod(0, group, ports)),
            Self::ModifyGroup(group, ports) => (kind::GROUP_MOD, group_mod(1, group, ports)),
            Self::DeleteGroup(group) => (kind::GROUP_MOD, group_mod(2, group, &[])),
            Self::Flows(cookie, mask) => {
                let mut body = vec![ALL_TABLES, 0, 0, 0];
                [ANY, ANY, 0]
                    .into_iter()
                    .for_each(|word| body.put_u32(word));
                body.put_u64(cookie);
                body.put_u64(mask);
                put_match(&mut body, &[]);
                multipart(part::FLOWS, &body)
            }
            Self::Groups => multipart(part::GROUPS, &[]),
            Self::Ports => multipart(part::PORTS, &[]),
            Self::PortCounters => {
                multipart(part::PORT_COUNTERS, &(u64::from(ANY) << 32).to_be_bytes())
            }
        };
        let length = u16::try_from(HEADER + body.len()).expect("a switch has few enough ports");
        [
            &[VERSION, kind][..],
            &length.to_be_bytes(),
            &xid.to_be_bytes(),
            &body,
        ]
        .concat()
    }
}

/// Adds a flow, or deletes whichever has the cookie.
fn flow_mod(cookie: u64, flow: Option<&Flow>) -> Vec<u8> {
    const IN_PORT: u8 = 0;
    const ETH_DST: u8 = 3;
    const ETH_TYPE: u8 = 5;
    const IP_PROTO: u8 = 10;
    const IPV4_DST: u8 = 12;
    const UDP_DST: u8 = 16;
    let (ip, from) = ((ETH_TYPE, vec![0x08, 0]), |port: u16| {
        (IN_PORT, u32::from(port).to_be_bytes().into())
    });
    let (priority, fields) = match flow.map(|flow| flow.takes) {
        Some(Match::Sender(port, label)) => (
            HIGH_PRIORITY,
            vec![from(port), ip, (IPV4_DST, label.ip().octets().into())],
        ),
        Some(Match::Stray) => (
            HIGH_PRIORITY - 1,
            vec![
                ip,
                (IP_PROTO, vec![17]),
                (UDP_DST, UDP_PORT.to_be_bytes().into()),
            ],
        ),
        Some(Match::Mac(mac)) => (LOW_PRIORITY, vec![(ETH_DST, mac.into())]),
        Some(Match::Port(port)) => (LOW_PRIORITY - 1, vec![from(port)]),
        None => (0, Vec::new()),
    };
    let mut body = Vec::new();
    body.put_u64(cookie);
    body.put_u64(u64::MAX);
    // The table and the command; then no time-outs.
    body.extend(if flow.is_some() {
        [0, 0]
    } else {
        [ALL_TABLES, 3]
    });
    body.put_u32(0);
    body.put_u16(priority);
    [ANY, ANY, ANY, 0]
        .into_iter()
        .for_each(|word| body.put_u32(word));
    put_match(&mut body, &fields);

    let action = flow.and_then(|flow| match flow.group() {
        Some(group) => Some([[0, 22, 0, 8], group.to_be_bytes()].concat()),
        None => flow.ports.first().map(|&port| output(port)),
    });
    if let Some(action) = action {
        // Apply the actions.
        body.extend([0, 4, 0, 8 + action.len() as u8, 0, 0, 0, 0]);
        body.extend(action);
    }
    body
}

fn put_match(body: &mut Vec<u8>, fields: &[(u8, Vec<u8>)]) {
    let length = 4 + fields.iter().map(|field| 4 + field.1.len()).sum::<usize>();
    body.extend([0, 1, 0, length as u8]);
    for (field, value) in fields {
        body.extend([0x80, 0, field << 1, value.len() as u8]);
        body.extend(value);
    }
    body.put_bytes(0, length.next_multiple_of(8) - length);
}

fn output(port: u16) -> Vec<u8> {
    [[0, 0, 0, 16], u32::from(port).to_be_bytes(), [0; 4], [0; 4]].concat()
}

/// For a group of type ALL, with a bucket for each port.
fn group_mod(command: u8, group: u32, ports: &[u16]) -> Vec<u8> {
    let mut body = vec![0, command, 0, 0];
    body.put_u32(group);
    for &port in ports {
        [32 << 16, ANY, ANY, 0]
            .into_iter()
            .for_each(|word| body.put_u32(word));
        body.extend(output(port));
    }
    body
}

fn malformed() -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        "it sent a malformed OpenFlow message",
    )
}

/// What lies from an offset on, which is nothing past the end.
fn at(bytes: &[u8], offset: usize) -> &[u8] {
    bytes.get(offset..).unwrap_or_default()
}

/// Reads each entry of a list. Without a fixed `size`, an entry starts with its own.
fn list<T>(
    mut rest: &[u8],
    size: Option<usize>,
    read: impl Fn(&[u8]) -> Option<T>,
) -> Option<Vec<T>> {
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let size = size.or_else(|| at(rest, 0).try_get_u16().ok().map(usize::from))?;
        let entry;
        (entry, rest) = rest.split_at_checked(size)?;
        entries.push(read(entry)?);
    }
    Some(entries)
}

fn port(entry: &[u8]) -> Option<(u32, bool)> {
    // Bit 0 of the configuration says that it is switched off, and of the state that it has no link.
    let down = at(entry, 32).try_get_u64().ok()? & (1 << 32 | 1) != 0;
    Some((at(entry, 0).try_get_u32().ok()?, !down))
}

impl Reply {
    /// The bytes that follow a header.
    pub fn body_length(header: [u8; HEADER]) -> io::Result<usize> {
        usize::from(u16::from_be_bytes([header[2], header[3]]))
            .checked_sub(HEADER)
            .ok_or_else(malformed)
    }

    pub fn decode([version, kind, _, _, xid @ ..]: [u8; HEADER], body: &[u8]) -> io::Result<Self> {
        let (xid, word) = (u32::from_be_bytes(xid), |offset| {
            at(body, offset).try_get_u16().ok()
        });
        let long = |entry: &[u8], offset| at(entry, offset).try_get_u64().ok();
        let decode = || {
            Some(match kind {
                kind::HELLO => Self::Hello(version),
                kind::ERROR => Self::Error(word(0)?, word(2)?),
                _ if version != VERSION => return None,
                kind::ECHO_REQUEST => Self::Echo(xid, body.into()),
                kind::FEATURES_REPLY => Self::Features(long(body, 0)?),
                kind::BARRIER_REPLY => Self::Barrier(xid),
                kind::PORT_STATUS => {
                    let ((number, up), deleted) = (port(at(body, 8))?, body[0] == 1);
                    Self::Ports(vec![(number, up && !deleted)])
                }
                kind::MULTIPART_REPLY => match (word(0)?, at(body, 8)) {
                    (part::FLOWS, rest) => Self::Flows(list(rest, None, |flow| long(flow, 24))?),
                    (part::GROUPS, rest) => {
                        Self::Groups(list(rest, None, |group| Some(long(group, 0)? as u32))?)
                    }
                    (part::PORTS, rest) => Self::Ports(list(rest, Some(64), port)?),
                    (part::PORT_COUNTERS, rest) => {
                        Self::PortCounters(list(rest, Some(112), |port| {
                            long(port, 8).zip(long(port, 16))
                        })?)
                    }
                    _ => Self::Other,
                },
                _ => Self::Other,
            })
        };
        decode().ok_or_else(malformed)
    }
}

pub fn error(kind: u16, code: u16) -> io::Error {
    match (kind, code) {
        (5, 1) => io::Error::new(io::ErrorKind::StorageFull, "its flow table is full"),
        (6, 3 | 4) => io::Error::new(io::ErrorKind::StorageFull, "its group table is full"),
        (0, _) => io::Error::other("it does not speak OpenFlow 1.3: enable that version"),
        _ => io::Error::other(format!(
            "it refused a message, with OpenFlow error type {kind}, code {code}"
        )),
    }
}
