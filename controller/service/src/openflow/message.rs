//! The part of OpenFlow 1.3 that netfold speaks. All numbers are big-endian.

use std::io;

use bytes::{Buf, BufMut};

use super::Flow;
use super::entry::{Entry, GroupCommand, GroupEntry, put_match};
use super::profile::SwitchProfile;

pub const VERSION: u8 = 4;
pub const HEADER: usize = 8;

/// `OFPP_ANY`, `OFPG_ANY` and `OFP_NO_BUFFER`.
pub(super) const ANY: u32 = u32::MAX;
pub(super) const ALL_TABLES: u8 = 0xff;

pub(super) mod kind {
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

pub(super) mod multipart_type {
    pub const FLOWS: u16 = 1;
    pub const PORT_COUNTERS: u16 = 4;
    pub const GROUPS: u16 = 7;
    pub const GROUP_FEATURES: u16 = 8;
    pub const TABLE_FEATURES: u16 = 12;
    pub const PORTS: u16 = 13;
}

#[derive(Clone, Copy, Debug)]
pub enum Request<'a> {
    Hello,
    Echo,
    EchoReply(&'a [u8]),
    Features,
    Barrier,
    /// Adds the flow to table 0.
    AddFlow(&'a Flow),
    /// Deletes the flow with this cookie, and all flows on a switch that ignores the cookie's mask.
    DeleteFlow(u64),
    AddGroup(u32, &'a [u16]),
    ModifyGroup(u32, &'a [u16]),
    DeleteGroup(u32),
    /// Lists the flows whose cookies match a cookie under a mask.
    Flows(u64, u64),
    Groups,
    Ports,
    PortCounters,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The newest version that the switch speaks.
    Hello(u8),
    /// The error's type and code.
    Error(u16, u16),
    Echo(u32, Vec<u8>),
    /// The switch's datapath id.
    Features(u64),
    Barrier(u32),
    /// The flows' cookies.
    Flows(Vec<u64>),
    Groups(Vec<u32>),
    /// Each port's number, and whether the port is up.
    Ports(Vec<(u32, bool)>),
    /// Frames received and sent, for each port.
    PortCounters(Vec<(u64, u64)>),
    Other,
}

impl Request<'_> {
    pub fn encode(self, xid: u32) -> Vec<u8> {
        let group = |command, id, ports: &[u16]| {
            let ports = ports.iter().map(|&port| port.into()).collect();
            (kind::GROUP_MOD, GroupEntry { id, ports }.body(command))
        };
        let (kind, body) = match self {
            Self::Hello => (kind::HELLO, Vec::new()),
            Self::Echo => (kind::ECHO_REQUEST, Vec::new()),
            Self::EchoReply(body) => (kind::ECHO_REPLY, body.into()),
            Self::Features => (kind::FEATURES_REQUEST, Vec::new()),
            Self::Barrier => (kind::BARRIER_REQUEST, Vec::new()),
            Self::AddFlow(flow) => (kind::FLOW_MOD, SwitchProfile::default().entry(flow).add()),
            Self::DeleteFlow(cookie) => (kind::FLOW_MOD, Entry::delete_by_cookie(cookie)),
            Self::AddGroup(id, ports) => group(GroupCommand::Add, id, ports),
            Self::ModifyGroup(id, ports) => group(GroupCommand::Modify, id, ports),
            Self::DeleteGroup(id) => group(GroupCommand::Delete, id, &[]),
            Self::Flows(cookie, mask) => {
                let mut body = vec![ALL_TABLES, 0, 0, 0];
                body.extend([ANY, ANY, 0].map(u32::to_be_bytes).as_flattened());
                body.put_u64(cookie);
                body.put_u64(mask);
                put_match(&mut body, &[]);
                multipart(multipart_type::FLOWS, &body)
            }
            Self::Groups => multipart(multipart_type::GROUPS, &[]),
            Self::Ports => multipart(multipart_type::PORTS, &[]),
            Self::PortCounters => multipart(
                multipart_type::PORT_COUNTERS,
                &(u64::from(ANY) << 32).to_be_bytes(),
            ),
        };
        frame(kind, xid, &body)
    }
}

pub(super) fn frame(kind: u8, xid: u32, body: &[u8]) -> Vec<u8> {
    let length = u16::try_from(HEADER + body.len()).expect("a switch has few enough ports");
    [
        &[VERSION, kind],
        &length.to_be_bytes()[..],
        &xid.to_be_bytes(),
        body,
    ]
    .concat()
}

/// The type and the body of a multipart request.
pub(super) fn multipart(subtype: u16, body: &[u8]) -> (u8, Vec<u8>) {
    (
        kind::MULTIPART_REQUEST,
        [&subtype.to_be_bytes(), &[0; 6][..], body].concat(),
    )
}

pub(super) fn malformed() -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        "it sent a malformed OpenFlow message",
    )
}

/// The bytes from `offset` on. Empty if `offset` is past the end.
pub(super) fn tail(bytes: &[u8], offset: usize) -> &[u8] {
    bytes.get(offset..).unwrap_or_default()
}

/// Reads each entry of a list. Without a fixed `size`, each entry starts with its length.
pub(super) fn list<T>(
    mut rest: &[u8],
    size: Option<usize>,
    read: impl Fn(&[u8]) -> Option<T>,
) -> Option<Vec<T>> {
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let size = size.or_else(|| tail(rest, 0).try_get_u16().ok().map(usize::from))?;
        let entry;
        (entry, rest) = rest.split_at_checked(size)?;
        entries.push(read(entry)?);
    }
    Some(entries)
}

fn port(entry: &[u8]) -> Option<(u32, bool)> {
    // Bit 0 of the configuration says that the port is switched off, and bit 0 of the state that it has no link.
    let down = tail(entry, 32).try_get_u64().ok()? & (1 << 32 | 1) != 0;
    Some((tail(entry, 0).try_get_u32().ok()?, !down))
}

impl Reply {
    /// The number of bytes that follow a header.
    pub fn body_length(header: [u8; HEADER]) -> io::Result<usize> {
        usize::from(u16::from_be_bytes([header[2], header[3]]))
            .checked_sub(HEADER)
            .ok_or_else(malformed)
    }

    pub fn decode([version, kind, _, _, xid @ ..]: [u8; HEADER], body: &[u8]) -> io::Result<Self> {
        let xid = u32::from_be_bytes(xid);
        let u16_at = |offset| tail(body, offset).try_get_u16().ok();
        let u64_at = |entry: &[u8], offset| tail(entry, offset).try_get_u64().ok();
        let decode = || {
            Some(match kind {
                kind::HELLO => Self::Hello(version),
                kind::ERROR => Self::Error(u16_at(0)?, u16_at(2)?),
                _ if version != VERSION => return None,
                kind::ECHO_REQUEST => Self::Echo(xid, body.into()),
                kind::FEATURES_REPLY => Self::Features(u64_at(body, 0)?),
                kind::BARRIER_REPLY => Self::Barrier(xid),
                kind::PORT_STATUS => {
                    let ((number, up), deleted) = (port(tail(body, 8))?, body[0] == 1);
                    Self::Ports(vec![(number, up && !deleted)])
                }
                kind::MULTIPART_REPLY => match (u16_at(0)?, tail(body, 8)) {
                    (multipart_type::FLOWS, rest) => {
                        Self::Flows(list(rest, None, |flow| u64_at(flow, 24))?)
                    }
                    (multipart_type::GROUPS, rest) => {
                        Self::Groups(list(rest, None, |group| Some(u64_at(group, 0)? as u32))?)
                    }
                    (multipart_type::PORTS, rest) => Self::Ports(list(rest, Some(64), port)?),
                    (multipart_type::PORT_COUNTERS, rest) => {
                        Self::PortCounters(list(rest, Some(112), |port| {
                            u64_at(port, 8).zip(u64_at(port, 16))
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
        (1, 9) | (5, 2 | 4) => io::Error::other(
            "the table is read-only or does not exist: give the switch another `table`",
        ),
        _ => io::Error::other(format!("OpenFlow error type {kind}, code {code}")),
    }
}
