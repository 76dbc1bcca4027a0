//! Flow entries and groups as a switch holds them, and the messages that change and list them.

use std::fmt;

use bytes::{Buf, BufMut};

use super::message::{ALL_TABLES, ANY, list, tail};

pub(super) const APPLY_ACTIONS: u16 = 4;
pub(super) const OUTPUT: u16 = 0;
pub(super) const TO_GROUP: u16 = 22;
/// The header of the match field for the port that a frame came in by.
const IN_PORT: [u8; 4] = [0x80, 0, 0, 4];

mod command {
    pub const ADD: u8 = 0;
    pub const DELETE: u8 = 3;
    pub const DELETE_STRICT: u8 = 4;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub table: u8,
    pub priority: u16,
    pub cookie: u64,
    /// The match's fields, as they are sent.
    pub fields: Vec<u8>,
    pub outputs: Vec<u32>,
    pub group: Option<u32>,
}

/// A group of type ALL, with a bucket for each port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupEntry {
    pub id: u32,
    pub ports: Vec<u32>,
}

#[derive(Clone, Copy, Debug)]
pub enum GroupCommand {
    Add,
    Modify,
    Delete,
}

pub(super) fn put_match(body: &mut Vec<u8>, fields: &[u8]) {
    let length = 4 + fields.len();
    body.put_u16(1);
    body.put_u16(length as u16);
    body.extend(fields);
    body.put_bytes(0, length.next_multiple_of(8) - length);
}

fn output(port: u32) -> [u8; 16] {
    (u128::from(16u64 << 32 | u64::from(port)) << 64).to_be_bytes()
}

/// The type and the contents of each of a list's entries, which start with a type and a length. Entries are padded to a
/// multiple of `alignment`, and the list ends at one that is malformed.
pub(super) fn typed_entries(
    mut rest: &[u8],
    alignment: usize,
) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let (kind, length) = (
            tail(rest, 0).try_get_u16().ok()?,
            tail(rest, 2).try_get_u16().ok()?,
        );
        let contents = rest.get(4..length.into())?;
        rest = tail(rest, usize::from(length).next_multiple_of(alignment));
        Some((kind, contents))
    })
}

/// The first argument of each action of one type.
fn arguments(actions: &[u8], wanted: u16) -> impl Iterator<Item = u32> {
    let actions = typed_entries(actions, 8).filter(move |action| action.0 == wanted);
    actions.filter_map(|(_, mut contents)| contents.try_get_u32().ok())
}

impl Entry {
    /// The body of the message that adds the entry.
    pub fn add(&self) -> Vec<u8> {
        let mut body = self.flow_mod(command::ADD);
        let mut actions = Vec::from_iter(self.outputs.iter().flat_map(|&port| output(port)));
        actions.extend(self.group.iter().flat_map(|&group| {
            (u64::from(TO_GROUP) << 48 | 8 << 32 | u64::from(group)).to_be_bytes()
        }));
        if !actions.is_empty() {
            body.put_u16(APPLY_ACTIONS);
            body.put_u16(8 + actions.len() as u16);
            body.put_u32(0);
            body.extend(actions);
        }
        body
    }

    /// The body of the message that deletes the entry. It names the table, the priority and the match, so it deletes no other.
    pub fn delete(&self) -> Vec<u8> {
        self.flow_mod(command::DELETE_STRICT)
    }

    pub(super) fn delete_by_cookie(cookie: u64) -> Vec<u8> {
        Self {
            table: ALL_TABLES,
            cookie,
            ..Self::default()
        }
        .flow_mod(command::DELETE)
    }

    fn flow_mod(&self, command: u8) -> Vec<u8> {
        let mut body = Vec::new();
        body.put_u64(self.cookie);
        body.put_u64(u64::MAX);
        // Then come two time-outs, which are not used.
        body.extend([self.table, command, 0, 0, 0, 0]);
        body.put_u16(self.priority);
        body.extend([ANY, ANY, ANY, 0].map(u32::to_be_bytes).as_flattened());
        put_match(&mut body, &self.fields);
        body
    }

    /// The entries of one part of a dump of flows.
    pub fn decode_all(part: &[u8]) -> Option<Vec<Self>> {
        list(part, None, |flow| {
            let match_length = usize::from(tail(flow, 50).try_get_u16().ok()?);
            let mut instructions =
                typed_entries(tail(flow, 48 + match_length.next_multiple_of(8)), 8);
            let actions = instructions.find(|instruction| instruction.0 == APPLY_ACTIONS);
            let actions = actions.map_or(&[][..], |(_, contents)| tail(contents, 4));
            Some(Self {
                table: flow[2],
                priority: tail(flow, 12).try_get_u16().ok()?,
                cookie: tail(flow, 24).try_get_u64().ok()?,
                // An entry with a longer match is not netfold's, and could not be deleted by one message.
                fields: flow.get(52..48 + match_length.min(1024))?.into(),
                outputs: arguments(actions, OUTPUT).collect(),
                group: arguments(actions, TO_GROUP).next(),
            })
        })
    }

    /// The port that the entry matches, and those that it sends to without a group.
    pub fn ports(&self) -> impl Iterator<Item = u32> {
        let fields = std::iter::successors(Some(&self.fields[..]), |rest| {
            rest.get(4 + usize::from(*rest.get(3)?)..)
        });
        let in_port = fields.filter_map(|field| field.strip_prefix(&IN_PORT)?.try_get_u32().ok());
        in_port.chain(self.outputs.iter().copied())
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "the flow {:#x} of priority {} in table {}",
            self.cookie, self.priority, self.table
        )
    }
}

impl GroupEntry {
    pub fn body(&self, command: GroupCommand) -> Vec<u8> {
        let mut body = vec![0, command as u8, 0, 0];
        body.put_u32(self.id);
        for &port in self
            .ports
            .iter()
            .filter(|_| !matches!(command, GroupCommand::Delete))
        {
            body.extend([32 << 16, ANY, ANY, 0].map(u32::to_be_bytes).as_flattened());
            body.extend(output(port));
        }
        body
    }

    /// The groups of one part of a dump of groups.
    pub fn decode_all(part: &[u8]) -> Option<Vec<Self>> {
        list(part, None, |group| {
            let buckets = list(group.get(8..)?, None, |bucket| {
                Some(Vec::from_iter(arguments(bucket.get(16..)?, OUTPUT)))
            })?;
            Some(Self {
                id: tail(group, 4).try_get_u32().ok()?,
                ports: buckets.concat(),
            })
        })
    }
}
