//! What the controller does as time passes: it looks into stalls, probes links, and takes groups
//! round those that are dead.

use std::io;

use netfold_wire::Label;
use netfold_wire::control::{Reply, StallCause};
use netfold_wire::registers::Registers;

use super::{Controller, Group, refuse};
use crate::Client;
use crate::stall::{Doing, Inquiry, Seen};

/// Ticks for which an adopted group waits for its holders to come back.
pub const GRACE: u32 = 80;
/// The same, once a rank has come back from each of its hosts.
const SHORT_GRACE: u32 = 8;
/// Ticks for which a member is taken to wait after it has said so. It says so every four.
const FRESH: u64 = 12;

/// Ticks between attempts to take a group round a dead link.
const RETRY: u64 = 4;

/// A member that has said that it waits.
pub struct Waiter {
    round: u32,
    /// The tick before it last did.
    heard: u64,
    /// `None` until the slots have been read.
    findings: Option<Vec<StallCause>>,
}

impl<R: Registers> Controller<R> {
    pub(super) fn hold(&mut self, client: Client, key: u64, sender: Label) -> io::Result<Reply> {
        let (group, member) = self.member(key, sender)?;
        group.holders.entry(client).or_default().sit(member);
        group.absent.remove(&member);
        if group.absent.is_empty() {
            group.grace = group.grace.min(SHORT_GRACE);
        }
        Ok(Reply::Held)
    }

    fn member(&mut self, key: u64, sender: Label) -> io::Result<(&mut Group, usize)> {
        let Some(group) = self.groups.get_mut(&key) else {
            return refuse("it has no such group".into());
        };
        match group.members.get(&sender).copied() {
            Some(member) => Ok((group, member)),
            None => refuse("the group has no such member".into()),
        }
    }

    /// Replies with what was found before now, since only that is sure to have kept the member waiting.
    pub(super) fn stalled(
        &mut self,
        key: u64,
        sender: Label,
        round: u32,
        telling: bool,
    ) -> io::Result<Reply> {
        let heard = self.ticks;
        let (group, member) = self.member(key, sender)?;
        let earlier = group.waiters.remove(&member).filter(|w| w.round == round);
        if earlier.is_none() {
            group.told.retain(|_, teller| *teller != member);
        }
        let findings = earlier.and_then(|waiter| waiter.findings);
        let waiter = Waiter {
            round,
            heard,
            findings: findings.clone(),
        };
        group.waiters.insert(member, waiter);
        let (findings, mut news) = (findings.unwrap_or_default(), false);
        for finding in findings.iter().filter(|_| telling) {
            news |= !group.told.contains_key(&finding.message);
            group.told.entry(finding.message.clone()).or_insert(member);
        }
        Ok(Reply::Found { findings, news })
    }

    /// Returns what an admin should hear of.
    pub(super) fn tick(&mut self) -> Vec<String> {
        let fabric = &mut self.fabric;
        fabric.cards.settle_all();
        fabric.pass_other_traffic().ok();
        if self.patrol {
            fabric.links.patrol(&fabric.topology);
        }
        fabric.links.probe(&mut fabric.room, &mut fabric.cards);
        self.survey();

        let mut abandoned = Vec::new();
        for (&key, group) in &mut self.groups {
            group.grace = group.grace.saturating_sub(1);
            abandoned.extend((group.grace == 0 && group.holders.is_empty()).then_some(key));
        }
        for key in abandoned {
            let failure = self.end(key).err();
            self.notices.extend(failure.map(|error| error.to_string()));
        }
        self.inquire();
        self.ticks += 1;
        std::mem::take(&mut self.notices)
    }

    /// Learns which links are down, and moves the groups that use them.
    pub(super) fn survey(&mut self) {
        let changed = self.fabric.survey();
        for &port in &changed {
            let is_up = self.fabric.room.is_up(port);
            let (link, state) = (
                self.fabric.topology.link(port),
                ["down", "up"][usize::from(is_up)],
            );
            self.notices.push(format!("the link {link} is {state}"));
        }
        // What kept a group from going round, such as a dead agent or a full table, may have passed.
        let is_due = |group: &Group| {
            !changed.is_empty() || group.stuck.is_some() && self.ticks.is_multiple_of(RETRY)
        };
        for (&key, group) in self.groups.iter_mut().filter(|(_, group)| is_due(group)) {
            group.stuck = None;
            if !(group.installed.schedule.ports()).all(|port| self.fabric.room.is_up(port)) {
                let outcome = self.fabric.reroute(key, &mut group.installed);
                self.moved += u64::from(outcome.is_ok());
                group.stuck = outcome.err().map(|error| error.to_string());
            }
        }
    }

    fn inquire(&mut self) {
        let (fabric, now) = (&mut self.fabric, self.ticks);
        for group in self.groups.values_mut() {
            group.waiters.retain(|_, waiter| now - waiter.heard < FRESH);
            group
                .told
                .retain(|_, teller| group.waiters.contains_key(teller));
            if !group.waiters.values().any(|waiter| waiter.heard == now) {
                continue;
            }
            let doing = group.doing();
            let mut inquiry = Inquiry {
                topology: &fabric.topology,
                room: &fabric.room,
                cards: &mut fabric.cards,
                group: &group.installed,
                doing: &doing,
                stuck: group.stuck.as_deref(),
                seen: Seen::default(),
            };
            for (&member, waiter) in group.waiters.iter_mut().filter(|w| w.1.heard == now) {
                let causes = inquiry.explain(member, waiter.round);
                // The first time, the result may have come since.
                if waiter.findings.replace(causes.findings).is_some() {
                    (causes.suspects.into_iter())
                        .for_each(|port| fabric.links.accuse(&fabric.topology, port));
                }
            }
        }
    }
}

impl Group {
    fn doing(&self) -> Vec<Doing> {
        let unheld = if self.grace > 0 {
            Doing::Other
        } else {
            Doing::Gone
        };
        let mut doing = vec![unheld; self.members.len()];
        for &member in self.holders.values().flat_map(|holder| &holder.members) {
            doing[member] = Doing::Other;
        }
        for (&member, waiter) in &self.waiters {
            doing[member] = Doing::Awaiting(waiter.round);
        }
        doing
    }
}
