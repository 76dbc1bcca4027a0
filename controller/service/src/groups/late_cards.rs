//! Cards that were missing when the controller started, and cards that lose their state while it runs.

use std::collections::HashMap;
use std::io;

use netfold_wire::Label;
use netfold_wire::control::StallCause;
use netfold_wire::registers::Registers;

use super::recovery::{GRACE_TICKS, WAITER_TICKS};
use super::{Controller, Group};
use crate::{Client, card};

/// Ticks within which each card is checked and has its counters read. No counter wraps in that time.
const ROUND_TICKS: usize = 40;

/// A group that ranks hold, and that the controller has not found.
#[derive(Default)]
pub struct Unplaced {
    holders: HashMap<Client, Label>,
    /// The tick at which each member last reported a stall.
    stalls: HashMap<Label, u64>,
}

impl<R: Registers> Controller<R> {
    /// Returns whether a missing card may have the group.
    pub(super) fn hold_unplaced(&mut self, client: Client, key: u64, sender: Label) -> bool {
        let may_be_there = !self.fabric.cards.missing.is_empty() && !self.groups.contains_key(&key);
        if may_be_there {
            self.unplaced
                .entry(key)
                .or_default()
                .holders
                .insert(client, sender);
        }
        may_be_there
    }

    pub(super) fn release_unplaced(&mut self, client: Client, key: u64) -> bool {
        let was_held = self
            .unplaced
            .get_mut(&key)
            .is_some_and(|group| group.holders.remove(&client).is_some());
        self.unplaced.retain(|_, group| !group.holders.is_empty());
        was_held
    }

    pub(super) fn unplaced_of(&self, client: Client) -> impl Iterator<Item = u64> {
        let held = self
            .unplaced
            .iter()
            .filter(move |(_, group)| group.holders.contains_key(&client));
        held.map(|(&key, _)| key)
    }

    /// The cause of a stall, if the group is unplaced. It is a fault once no member can be late.
    pub(super) fn stalled_unplaced(
        &mut self,
        client: Client,
        key: u64,
        sender: Label,
    ) -> Option<StallCause> {
        let Unplaced { holders, stalls } = self.unplaced.get_mut(&key)?;
        stalls.retain(|sender, _| holders.values().any(|held| held == sender));
        // A member reports with the label of its round's stripe, and holds with that of the first.
        stalls.insert(holders.get(&client).copied().unwrap_or(sender), self.ticks);
        let waits = |sender| {
            stalls
                .get(sender)
                .is_some_and(|&at| self.ticks < at + WAITER_TICKS)
        };
        let card = self
            .fabric
            .topology
            .name(*self.fabric.cards.missing.first()?);
        Some(StallCause {
            host: None,
            message: format!(
                "the controller has not found its group, and cannot reach card {card}"
            ),
            fault: holders.values().all(waits),
        })
    }

    pub(super) fn admit_late_cards(&mut self) {
        for index in self.fabric.cards.missing.clone() {
            let Err(error) = self.admit(index) else {
                continue;
            };
            let notice = format!(
                "card {} is missing: {error}",
                self.fabric.topology.name(index)
            );
            if self
                .totals
                .card_errors
                .insert(index, notice.clone())
                .as_ref()
                != Some(&notice)
            {
                self.notices.push(notice);
            }
        }
        if self.ticks >= GRACE_TICKS.into() {
            self.fabric
                .remove_fragments(|key| !self.unplaced.contains_key(&key))
                .ok();
        }
    }

    fn admit(&mut self, index: usize) -> io::Result<()> {
        let (name, registers) = self.fabric.cards.unchecked(index);
        let name = name.clone();
        card::check(registers)?;
        self.simulated |= (self.check_late_card)(index, registers)?;
        let adopted = self.fabric.admit(index)?;
        self.totals.card_errors.remove(&index);
        tracing::info!(
            "card {name} has come, and completes {} groups",
            adopted.len()
        );
        self.groups.extend(
            adopted
                .into_iter()
                .map(|(key, group)| (key, Group::new(group, None, self.ticks))),
        );
        for (key, group) in std::mem::take(&mut self.unplaced) {
            for (client, sender) in group.holders {
                self.hold(client, key, sender).ok();
            }
        }
        Ok(())
    }

    /// Checks the cards whose turn it is.
    pub(super) fn patrol_cards(&mut self) {
        let count = self.fabric.topology.cards().len();
        // A small fabric has each card checked once a second.
        let period = count.clamp(4, ROUND_TICKS);
        for index in (self.ticks as usize % period..count).step_by(period) {
            if self.fabric.cards.missing.contains(&index) {
                continue;
            }
            match self.fabric.prepare(index) {
                Ok(_) => {
                    self.note_emptied_cards();
                    let status = self.card_status(index);
                    if self.totals.card_errors.remove(&index).is_some() {
                        tracing::info!("card {} can be reached again", status.name);
                    }
                }
                Err(error) => {
                    let is_news = self
                        .totals
                        .card_errors
                        .insert(index, error.to_string())
                        .is_none();
                    self.notices.extend(is_news.then(|| error.to_string()));
                }
            }
        }
    }

    pub(super) fn note_emptied_cards(&mut self) {
        for card in std::mem::take(&mut self.fabric.emptied) {
            let groups = self.groups.values_mut().filter(|group| group.is_on(card));
            let count = groups.map(|group| group.is_lost = true).count();
            self.totals.note_reset(card);
            self.notices.push(format!(
                "card {} was reset or reloaded, and has lost {count} groups",
                self.fabric.topology.name(card)
            ));
        }
    }
}
