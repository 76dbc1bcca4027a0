//! The controller's periodic work: it diagnoses stalls, probes links, and reroutes groups around dead links.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use netfold_wire::Label;
use netfold_wire::control::{Reply, StallCause};
use netfold_wire::registers::Registers;

use super::{Controller, Group, Holder, refuse};
use crate::Client;
use crate::stall::{AnalysisCache, MemberState, StallAnalysis};

/// Ticks for which an adopted group waits for its holders to reconnect.
pub const GRACE_TICKS: u32 = 80;
/// The grace period once a rank has reconnected from each of the group's hosts.
const SHORT_GRACE_TICKS: u32 = 8;
/// Ticks for which a member counts as waiting after it has reported a stall. A member reports every four ticks.
pub const WAITER_TICKS: u64 = 12;

/// Ticks between attempts to reroute a group around a dead link.
const REROUTE_TICKS: u64 = 4;

/// A member that has reported a stall.
pub struct Waiter {
    round: u32,
    stripe: usize,
    /// The tick count at the member's last report.
    last_report: u64,
    /// `None` until the slots have been read.
    findings: Option<Vec<StallCause>>,
}

impl<R: Registers> Controller<R> {
    pub(super) fn hold(&mut self, client: Client, key: u64, sender: Label) -> io::Result<Reply> {
        if self.hold_unplaced(client, key, sender) {
            return Ok(Reply::Held);
        }
        let owner = self.ranks.get(&client).map(|rank| Arc::clone(&rank.owner));
        let (group, (member, _)) = self.member(key, sender)?;
        if group.is_orphan() {
            group.grace = GRACE_TICKS;
        }
        // Whatever the holder has said of being idle no longer holds.
        let earlier = group.holders.remove(&client);
        group.unconnected = group
            .unconnected
            .map(|count| count.saturating_sub(earlier.is_none().into()));
        let mut members = earlier.map_or_else(HashSet::new, |holder| holder.members);
        members.insert(member);
        group.holders.insert(
            client,
            Holder {
                members,
                ..Holder::default()
            },
        );
        group.owner = group.owner.take().or(owner);
        group.absent.remove(&member);
        if group.absent.is_empty() {
            group.grace = group.grace.min(SHORT_GRACE_TICKS);
        }
        Ok(Reply::Held)
    }

    /// The group, and the member and the stripe of a label.
    fn member(&mut self, key: u64, sender: Label) -> io::Result<(&mut Group, (usize, usize))> {
        let Some(group) = self.groups.get_mut(&key) else {
            return refuse("it has no such group".into());
        };
        match group.senders.get(&sender).copied() {
            Some(member) => Ok((group, member)),
            None => refuse("the group has no such member".into()),
        }
    }

    /// Replies with the causes found before this report, since only those are sure to have kept the member waiting.
    pub(super) fn stalled(
        &mut self,
        client: Client,
        key: u64,
        sender: Label,
        round: u32,
        will_print: bool,
    ) -> io::Result<Reply> {
        if let Some(cause) = self.stalled_unplaced(client, key, sender) {
            return Ok(Reply::Found {
                findings: vec![cause],
                news: false,
            });
        }
        let last_report = self.ticks;
        let (group, (member, stripe)) = self.member(key, sender)?;
        let earlier = group.waiters.remove(&member).filter(|w| w.round == round);
        if earlier.is_none() {
            group.reported.retain(|_, reporter| *reporter != member);
        }
        let findings = earlier.and_then(|waiter| waiter.findings);
        let waiter = Waiter {
            round,
            stripe,
            last_report,
            findings: findings.clone(),
        };
        group.waiters.insert(member, waiter);
        let (findings, mut news) = (findings.unwrap_or_default(), false);
        for finding in findings.iter().filter(|_| will_print) {
            news |= !group.reported.contains_key(&finding.message);
            group
                .reported
                .entry(finding.message.clone())
                .or_insert(member);
        }
        Ok(Reply::Found { findings, news })
    }

    /// Returns the notices for the administrator.
    pub(super) fn tick(&mut self) -> Vec<String> {
        self.admit_late_cards();
        if self.patrol {
            self.patrol_cards();
        }
        let fabric = &mut self.fabric;
        fabric.cards.flush_all();
        fabric.program_switching().ok();
        if self.patrol {
            fabric.links.probe_next(&fabric.topology);
        }
        fabric.links.tick(&mut fabric.allocator, &mut fabric.cards);
        self.update_links();

        let mut abandoned = Vec::new();
        for (&key, group) in &mut self.groups {
            group.grace = group.grace.saturating_sub(1);
            let may_be_suspended = self.keeps_orphans && group.absent.len() == group.size;
            abandoned.extend((group.is_orphan() && !may_be_suspended).then_some(key));
        }
        for key in abandoned {
            let failure = self.remove_group(key, "released").err();
            self.notices.extend(failure.map(|error| error.to_string()));
        }
        for key in Vec::from_iter(self.groups.keys().copied()) {
            // A group that cannot go round a link is set up anew, if its ranks get to the end of their call.
            let is_cut = |group: &&Group| group.reroute_error.is_some() && self.can_recall(group);
            let outcome = match self.groups.get(&key).filter(is_cut) {
                Some(_) => self.recall(key, "one of its links is down"),
                None => self.advance_recall(key),
            };
            self.notices
                .extend(outcome.err().map(|error| error.to_string()));
        }
        self.forget_stale_waits();
        self.diagnose_stalls();
        self.ticks += 1;
        std::mem::take(&mut self.notices)
    }

    /// Learns which links are down, and reroutes the groups that use them.
    pub(super) fn update_links(&mut self) {
        let changed = self.fabric.update_links(self.ticks);
        for &port in &changed {
            let is_up = self.fabric.allocator.is_up(port);
            let state = if is_up { "up" } else { "down" };
            let link = self.fabric.topology.link(port);
            self.notices.push(format!("the link {link} is {state}"));
        }
        // Retry a failed reroute: its cause, such as a dead agent or a full table, may have passed.
        let is_due = |group: &Group| {
            !changed.is_empty()
                || group.reroute_error.is_some() && self.ticks.is_multiple_of(REROUTE_TICKS)
        };
        for (&key, group) in self.groups.iter_mut().filter(|(_, group)| is_due(group)) {
            group.reroute_error = None;
            if !(group.installed.schedule.ports()).all(|port| self.fabric.allocator.is_up(port)) {
                let outcome = self.fabric.reroute(key, &mut group.installed);
                if outcome.is_ok() {
                    tracing::info!("{group} is rerouted");
                    self.moved += 1;
                }
                group.reroute_error = outcome.err().map(|error| error.to_string());
            }
        }
        self.note_emptied_cards();
    }

    fn diagnose_stalls(&mut self) {
        let (fabric, now) = (&mut self.fabric, self.ticks);
        for group in self.groups.values_mut() {
            let waiters = &mut group.waiters;
            waiters.retain(|_, waiter| now - waiter.last_report < WAITER_TICKS);
            group.reported.retain(|_, by| waiters.contains_key(by));
            if !waiters.values().any(|waiter| waiter.last_report == now) {
                continue;
            }
            let states = group.member_states();
            let mut analysis = StallAnalysis {
                topology: &fabric.topology,
                allocator: &fabric.allocator,
                cards: &mut fabric.cards,
                group: &group.installed,
                states: &states,
                reroute_error: group.reroute_error.as_deref(),
                cache: AnalysisCache::default(),
            };
            for (&member, waiter) in group.waiters.iter_mut().filter(|w| w.1.last_report == now) {
                let diagnosis = analysis.explain(member, waiter.round, waiter.stripe);
                // Probe the links only from the second diagnosis on: at the first, the result may have come since the
                // report.
                if waiter.findings.replace(diagnosis.causes).is_some() {
                    (diagnosis.suspects.into_iter())
                        .for_each(|port| fabric.links.report_failure(&fabric.topology, port));
                }
            }
        }
    }
}

impl Group {
    fn member_states(&self) -> Vec<MemberState> {
        let unheld = if self.grace > 0 {
            MemberState::NotWaiting
        } else {
            MemberState::Gone
        };
        let mut states = vec![unheld; self.size];
        for &member in self.holders.values().flat_map(|holder| &holder.members) {
            states[member] = MemberState::NotWaiting;
        }
        for (&member, waiter) in &self.waiters {
            states[member] = MemberState::Awaiting(waiter.round);
        }
        states
    }
}
