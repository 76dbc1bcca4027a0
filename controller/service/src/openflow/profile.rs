//! What one switch can do, and so which entries it gets for netfold's flows.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use bytes::Buf;
use netfold_wire::frame::UDP_PORT;
use sha2::{Digest, Sha256};

use super::connection::{Connection, Outgoing};
use super::entry::{
    APPLY_ACTIONS, Entry, GroupCommand, GroupEntry, OUTPUT, TO_GROUP, typed_entries,
};
use super::message::{self, list, multipart_type, tail};
use super::{COOKIE, COOKIE_MASK, Flow, GROUP, GROUP_MASK, Match};

/// The flows for traffic that is not netfold's have a lower priority than most other applications' flows.
const LOW_PRIORITY: u16 = 0x4e;
const HIGH_PRIORITY: u16 = 0x4e46;

mod field {
    pub const IN_PORT: u8 = 0;
    pub const ETH_DST: u8 = 3;
    pub const ETH_TYPE: u8 = 5;
    pub const IP_PROTO: u8 = 10;
    pub const IPV4_DST: u8 = 12;
    pub const UDP_DST: u8 = 16;
    pub const ALL: [u8; 6] = [IN_PORT, ETH_DST, ETH_TYPE, IP_PROTO, IPV4_DST, UDP_DST];
}

mod property {
    pub const INSTRUCTIONS: u16 = 0;
    pub const APPLY_ACTIONS: u16 = 6;
    pub const MATCH: u16 = 8;
}

#[derive(Clone)]
pub struct SwitchProfile {
    pub table: u8,
    pub has_groups: bool,
    /// The switch's own number for each port that the topology has.
    pub ports: BTreeMap<u16, u32>,
}

impl Default for SwitchProfile {
    fn default() -> Self {
        Self {
            table: 0,
            has_groups: true,
            ports: BTreeMap::new(),
        }
    }
}

/// What a flow table's features say of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableFeatures {
    pub id: u8,
    /// It can hold each of netfold's flows.
    pub suits: bool,
    pub has_groups: bool,
}

impl TableFeatures {
    /// The tables of one part of a reply.
    pub fn decode_all(part: &[u8]) -> Option<Vec<Self>> {
        list(part, None, |table| {
            let max_entries = tail(table, 60).try_get_u32().ok()?;
            let property = |wanted| {
                typed_entries(tail(table, 64), 8)
                    .find(|property| property.0 == wanted)
                    .map_or(&[][..], |property| property.1)
            };
            let lists =
                |kind, wanted| typed_entries(property(kind), 4).any(|entry| entry.0 == wanted);
            let matches = |field| {
                property(property::MATCH)
                    .chunks_exact(4)
                    .any(|id| (id[0], id[1], id[2] >> 1) == (0x80, 0, field))
            };
            Some(Self {
                id: table[2],
                suits: max_entries > 0
                    && lists(property::INSTRUCTIONS, APPLY_ACTIONS)
                    && lists(property::APPLY_ACTIONS, OUTPUT)
                    && field::ALL.into_iter().all(matches),
                has_groups: lists(property::APPLY_ACTIONS, TO_GROUP),
            })
        })
    }
}

/// The same in every build, so that a dump of cookies tells any controller which flows are out of date.
fn stable_hash(bytes: &[u8]) -> u64 {
    (&Sha256::digest(bytes)[..]).get_u64()
}

impl SwitchProfile {
    /// Asks the switch what it has. `table` is the topology's choice. A switch that will not say has table 0, and no groups.
    pub(super) fn learn(
        &mut self,
        connection: &mut Connection,
        table: Option<u8>,
    ) -> io::Result<()> {
        let parts =
            connection.ask_if_supported(Outgoing::multipart(multipart_type::TABLE_FEATURES))?;
        let tables: Option<Vec<_>> = parts
            .iter()
            .map(|part| TableFeatures::decode_all(part.list()))
            .collect();
        let tables = tables.ok_or_else(message::malformed)?.concat();
        let found = tables
            .iter()
            .find(|found| table.map_or(found.suits, |table| table == found.id));
        if found.is_none() && table.is_none() && !tables.is_empty() {
            return Err(io::Error::other(
                "none of its tables says that it can hold netfold's flows: give the switch a `table`",
            ));
        }
        self.table = found.map_or(table.unwrap_or(0), |found| found.id);

        let features =
            connection.ask_if_supported(Outgoing::multipart(multipart_type::GROUP_FEATURES))?;
        // The mask of the types, the capabilities, and then the most groups of each type, of which ALL is the first.
        let word = |index: usize| tail(features.first()?.list(), 4 * index).try_get_u32().ok();
        self.has_groups = word(0).is_some_and(|types| types & 1 == 1)
            && word(2) > Some(0)
            && found.is_none_or(|found| found.has_groups);
        Ok(())
    }

    pub fn number(&self, port: u16) -> u32 {
        self.ports.get(&port).copied().unwrap_or(port.into())
    }

    /// Flows with the same ports share a group, whose number is a hash of them.
    pub fn group(&self, flow: &Flow) -> Option<GroupEntry> {
        (self.has_groups && flow.ports.len() > 1).then(|| {
            let ports = BTreeSet::from_iter(flow.ports.iter().map(|&port| self.number(port)));
            let group = GroupEntry {
                id: 0,
                ports: ports.into_iter().collect(),
            };
            GroupEntry {
                id: GROUP | stable_hash(&group.body(GroupCommand::Add)) as u32 & !GROUP_MASK,
                ..group
            }
        })
    }

    pub fn entry(&self, flow: &Flow) -> Entry {
        let field =
            |field: u8, value: &[u8]| [&[0x80, 0, field << 1, value.len() as u8], value].concat();
        let ip = field(field::ETH_TYPE, &[0x08, 0]);
        let from = |port| field(field::IN_PORT, &self.number(port).to_be_bytes());
        let (priority, in_port, fields) = match flow.takes {
            Match::Sender(port, label) => (
                HIGH_PRIORITY,
                Some(port),
                vec![from(port), ip, field(field::IPV4_DST, &label.ip().octets())],
            ),
            Match::Stray => (
                HIGH_PRIORITY - 1,
                None,
                vec![
                    ip,
                    field(field::IP_PROTO, &[17]),
                    field(field::UDP_DST, &UDP_PORT.to_be_bytes()),
                ],
            ),
            Match::Mac(mac) => (LOW_PRIORITY, None, vec![field(field::ETH_DST, &mac)]),
            Match::Port(port) => (LOW_PRIORITY - 1, Some(port), vec![from(port)]),
        };
        let group = self.group(flow).map(|group| group.id);
        let outputs = flow
            .ports
            .iter()
            .filter(|&&port| group.is_none() && Some(port) != in_port);
        let entry = Entry {
            table: self.table,
            priority,
            cookie: 0,
            fields: fields.concat(),
            outputs: outputs.map(|&port| self.number(port)).collect(),
            group,
        };
        Entry {
            cookie: COOKIE | stable_hash(&entry.add()) & !COOKIE_MASK,
            ..entry
        }
    }

    /// Whether an entry or a group with these ports is this controller's. Another netfold may have the switch's other ports.
    pub fn owns(&self, ports: impl IntoIterator<Item = u32>) -> bool {
        let mut ports = ports.into_iter().peekable();
        ports.peek().is_none() || ports.any(|port| self.ports.values().any(|&own| own == port))
    }
}
