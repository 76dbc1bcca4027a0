//! What `netfold status` shows.

use netfold_planning::topology::Peer;
use netfold_wire::control::{CardStatus, GroupStatus, Status};
use netfold_wire::jobs::{Account, Owner, Survey};
use netfold_wire::registers::Registers;

use super::{Controller, Group};
use crate::service::TICK;

pub const TICKS_PER_SECOND: u64 = 1000 / TICK.as_millis() as u64;

impl<R: Registers> Controller<R> {
    /// An orphan's room counts as free, as any group may take it. A missing card has none.
    pub(super) fn card_status(&mut self, index: usize) -> CardStatus {
        let mut status = self.fabric.card_status(index);
        self.totals.note_counters(index, &status.counters);
        if self.fabric.cards.missing.contains(&index) {
            (status.free_slots, status.free_rules) = (0, 0);
            return status;
        }
        for orphan in self
            .groups
            .values()
            .filter(|group| group.is_orphan() && group.is_on(index))
        {
            let placement = &orphan.installed.placement;
            status.free_slots += placement.slots().filter(|slot| slot.0 == index).count();
            status.free_rules += placement.rules[&index].len();
        }
        status
    }

    pub(super) fn survey(&mut self) -> Survey {
        let cards = (0..self.fabric.topology.cards().len())
            .map(|index| self.card_status(index))
            .collect();
        let (topology, allocator) = (&self.fabric.topology, &self.fabric.allocator);
        let describe = |group: &Group| {
            let members = group.installed.schedule.members[..group.size].iter();
            let status = GroupStatus {
                hosts: members
                    .map(|member| topology.hosts()[member.host].name.clone())
                    .collect(),
                window: group.installed.placement.window,
                algorithm: group.plan.map_or("adopted", |plan| plan.0).into(),
            };
            let Owner {
                user, job, program, ..
            } = group.owner.as_deref().cloned().unwrap_or_default();
            let age_seconds = group.age_at_start.wrapping_add(self.ticks) / TICKS_PER_SECOND;
            (
                status,
                Account {
                    user,
                    job,
                    program,
                    age_seconds,
                    calls: group.usage.calls,
                    bytes: group.usage.bytes,
                },
            )
        };
        let mut groups = Vec::from_iter(
            self.groups
                .values()
                .filter(|group| !group.is_orphan())
                .map(describe),
        );
        groups.sort();
        let (groups, accounts) = groups.into_iter().unzip();
        let down = topology
            .cable_ends()
            .filter(|&(_, port)| !allocator.is_up(port));
        let down = down.map(|(a, b)| [a, Peer::Port(b)].map(|end| topology.end_name(end)));
        Survey {
            status: Status {
                down: down.collect(),
                simulated: self.simulated,
                cards,
                groups,
            },
            accounts,
        }
    }
}
