//! Shares each card between jobs. A job's **share** is an equal part of the slots, among the jobs that use or want the
//! card. A job may take more while no other needs it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Weak};

use netfold_planning::Schedule;
use netfold_wire::control::{MAX_WINDOW, NARROW_WINDOW, WIDE_WINDOW, WindowWidth};
use netfold_wire::jobs::{JobReply, JobRequest, Owner};
use netfold_wire::registers::Registers;
use netfold_wire::tables::SLOTS;

use super::status::TICKS_PER_SECOND;
use super::{Controller, Group, refuse};
use crate::Client;
use crate::service::Outbox;

/// The most ticks that a set-up waits for room, and for one recalled group.
const MAX_WAIT: u64 = 6;
const RECALL_WAIT: u64 = 2;
/// The most characters of a user's, a job's or a program's name.
const MAX_NAME: usize = 64;

pub struct Rank {
    pub owner: Arc<Owner>,
    pub outbox: Weak<dyn Outbox>,
}

/// A job that wants room on a card: it has been told to ask again, or will as its group has been taken.
pub struct Waiting {
    card: usize,
    since: u64,
    is_asking: bool,
}

/// The slots of each job that uses or wants a card.
struct Shares(BTreeMap<u64, usize>);

impl Shares {
    fn share(&self) -> usize {
        SLOTS / self.0.len().max(1)
    }

    fn of(&self, job: Option<u64>) -> usize {
        job.and_then(|job| self.0.get(&job)).copied().unwrap_or(0)
    }
}

impl<R: Registers> Controller<R> {
    /// Answers a [`JobRequest`]. The client's notices go to `outbox` for as long as that lasts.
    pub fn handle_job_request(
        &mut self,
        client: Client,
        request: JobRequest,
        outbox: &Arc<dyn Outbox>,
    ) -> io::Result<JobReply> {
        match request {
            JobRequest::Introduce { mut owner } => {
                for name in [&mut owner.user, &mut owner.job, &mut owner.program] {
                    *name = format!("{name:.MAX_NAME$}").replace(char::is_control, "\u{fffd}");
                }
                let (owner, outbox) = (owner.into(), Arc::downgrade(outbox));
                self.ranks.insert(client, Rank { owner, outbox });
            }
            JobRequest::Report {
                group,
                age_seconds,
                usage,
            } => {
                let now = self.ticks;
                let group = self.held(client, group)?;
                group.usage = usage;
                if group.unconnected.is_none() {
                    group.unconnected = Some(usage.ranks.saturating_sub(group.holders.len()));
                    group.age_at_start = age_seconds
                        .saturating_mul(TICKS_PER_SECOND)
                        .wrapping_sub(now);
                }
            }
            JobRequest::Idle { group, call } => self.unpin(client, group, call, true)?,
            JobRequest::Yield { group, call } => self.note_yield(client, group, call)?,
            JobRequest::Leave { group, call } => self.leave(client, group, call)?,
            JobRequest::Survey => return Ok(JobReply::Survey(self.survey())),
            _ => return refuse("it does not know that request".into()),
        }
        Ok(JobReply::Noted)
    }

    pub(super) fn forget_stale_waits(&mut self) {
        self.waiting
            .retain(|_, waiting| self.ticks <= waiting.since + MAX_WAIT + 2);
        self.ranks.retain(|_, rank| rank.outbox.strong_count() > 0);
    }

    fn groups_on(&self, card: usize) -> impl Iterator<Item = (u64, &Group)> {
        (self.groups.iter().map(|(&key, group)| (key, group)))
            .filter(move |(_, group)| group.is_on(card))
    }

    fn others_waiting(
        &self,
        job: Option<u64>,
        card: usize,
    ) -> impl Iterator<Item = (&u64, &Waiting)> {
        (self.waiting.iter())
            .filter(move |(other, waiting)| Some(**other) != job && waiting.card == card)
    }

    fn shares(&self, job: Option<u64>, card: usize) -> Shares {
        let wanting = self
            .others_waiting(job, card)
            .map(|(&other, _)| other)
            .chain(job);
        let mut slots = BTreeMap::from_iter(wanting.map(|job| (job, 0)));
        for (job, group) in self
            .groups_on(card)
            .filter_map(|(_, group)| Some((group.job()?, group)))
        {
            *slots.entry(job).or_default() += group.slots_on(card);
        }
        Shares(slots)
    }

    /// The widest window that keeps a job within its share of each card on which another job lacks room.
    pub(super) fn fair_window(&self, job: Option<u64>, schedule: &Schedule) -> u16 {
        let is_squeezed = |group: &Group| group.job() != job && group.details.is_squeezed;
        if job.is_none() || (self.waiting.is_empty() && !self.groups.values().any(is_squeezed)) {
            return MAX_WINDOW;
        }
        let mut cells = BTreeMap::<usize, usize>::new();
        (schedule.cells.iter()).for_each(|cell| *cells.entry(cell.card).or_default() += 1);
        cells.retain(|&card, _| {
            self.others_waiting(job, card).next().is_some()
                || self.groups_on(card).any(|(_, group)| is_squeezed(group))
        });
        let windows = cells.into_iter().map(|(card, cells)| {
            let shares = self.shares(job, card);
            1 << (shares.share().saturating_sub(shares.of(job)) / (2 * cells))
                .max(1)
                .ilog2()
        });
        windows.fold(MAX_WINDOW, u16::min)
    }

    /// Evicts or recalls groups from the cards that are too full for `schedule`. Returns false if the job should ask again
    /// in a moment. `call` is the number of the call that needs the group.
    pub(super) fn make_room(
        &mut self,
        job: Option<u64>,
        schedule: &Schedule,
        width: WindowWidth,
        call: u64,
    ) -> io::Result<bool> {
        let wanted = if width == WindowWidth::Wide {
            WIDE_WINDOW
        } else {
            NARROW_WINDOW
        };
        // A job that has its share lets one that is asking go first.
        let gives_way = |&card: &usize| {
            let is_other_asking = self
                .others_waiting(job, card)
                .any(|(_, waiting)| waiting.is_asking);
            is_other_asking && {
                let shares = self.shares(job, card);
                shares.of(job) >= shares.share()
            }
        };
        let mut awaited = schedule
            .cells
            .iter()
            .map(|cell| cell.card)
            .find(gives_way)
            .map(|card| (card, false));
        while awaited.is_none()
            && self.groups.values().any(|group| {
                group.is_unpinned() || group.is_orphan() || group.is_lost || group.job() != job
            })
            && let window = wanted.min(self.fair_window(job, schedule))
            && let Some(shortage) = self.fabric.allocator.shortage_at(schedule, window)
        {
            let card = shortage.card;
            let victim = self.idle_victim(job, card, call);
            let is_last_resort = |key| self.is_last_resort(job, card, key);
            if victim.is_none_or(is_last_resort) && self.recall_for(job, card, call)? {
                awaited = Some((card, true));
            } else if let Some(key) = victim {
                match self.announce_last_call(key) {
                    true => self.evict(key)?,
                    false => awaited = Some((card, true)),
                }
            } else {
                break;
            }
        }
        let Some(job) = job else {
            return Ok(true);
        };
        let since = self
            .waiting
            .remove(&job)
            .map_or(self.ticks, |waiting| waiting.since);
        let awaited = awaited.filter(|_| self.ticks < since + MAX_WAIT);
        self.waiting.extend(awaited.map(|(card, is_asking)| {
            (
                job,
                Waiting {
                    card,
                    since,
                    is_asking,
                },
            )
        }));
        Ok(awaited.is_none())
    }

    fn evict(&mut self, key: u64) -> io::Result<()> {
        self.totals.evictions += 1;
        self.remove_group(key, "evicted")
    }

    /// Whether a group is a living one of another job that is within its share, so that jobs over theirs pay first.
    fn is_last_resort(&self, job: Option<u64>, card: usize, key: u64) -> bool {
        let (group, shares) = (&self.groups[&key], self.shares(job, card));
        let is_alive = !group.is_orphan() && !group.is_lost && group.calls().is_some();
        is_alive
            && group.job().is_some()
            && group.job() != job
            && shares.of(group.job()) <= shares.share()
    }

    /// The group to evict first, of those on `card` that no rank is using.
    fn idle_victim(&self, job: Option<u64>, card: usize, call: u64) -> Option<u64> {
        let shares = self.shares(job, card);
        let (share, own) = (shares.share(), shares.of(job));
        let may_evict = |group: &Group| {
            let Some(calls) = group.calls() else {
                return true;
            };
            let is_others = job.is_some() && group.job().is_some() && group.job() != job;
            let is_over_share = shares.of(group.job()) > share;
            let is_less_used = calls <= call && !group.is_established;
            call > 0
                && match is_others {
                    true if own < share => is_less_used || is_over_share || own == 0,
                    true => is_less_used && is_over_share,
                    false => is_less_used,
                }
        };
        let is_dead = |group: &Group| group.is_orphan() || group.is_lost;
        let victims = self
            .groups_on(card)
            .filter(|(_, group)| is_dead(group) || (group.is_unpinned() && may_evict(group)));
        let order = |&(key, group): &(u64, &Group)| {
            let calls = group.calls().filter(|_| !is_dead(group));
            let is_within_share = calls.is_some() && shares.of(group.job()) <= share;
            (
                is_within_share,
                calls,
                group.is_orphan(),
                Reverse(shares.of(group.job())),
                key,
            )
        };
        victims.min_by_key(order).map(|(key, _)| key)
    }

    /// Recalls a group of the job that is furthest over its share, unless a recall is under way. Returns whether room
    /// may soon be free.
    fn recall_for(&mut self, job: Option<u64>, card: usize, call: u64) -> io::Result<bool> {
        let shares = self.shares(job, card);
        if job.is_none() || call == 0 || shares.of(job) >= shares.share() {
            return Ok(false);
        }
        let recalled = Vec::from_iter(
            self.groups_on(card)
                .filter_map(|(_, group)| Some((group.job(), group.recalled_at?))),
        );
        if recalled
            .iter()
            .any(|&(_, at)| self.ticks < at + RECALL_WAIT)
        {
            return Ok(true);
        }
        // A job that has not given its last group back is suspended, or in a long call.
        let may_recall = |group: &Group| {
            shares.of(group.job()) > shares.share()
                && self.can_recall(group)
                && recalled.iter().all(|&(job, _)| job != group.job())
        };
        let victims = self.groups_on(card).filter(|(_, group)| may_recall(group));
        let victim =
            victims.max_by_key(|(_, group)| (shares.of(group.job()), group.slots_on(card)));
        let Some((key, Some(other))) = victim.map(|(key, group)| (key, group.job())) else {
            return Ok(false);
        };
        self.waiting.entry(other).or_insert(Waiting {
            card,
            since: self.ticks,
            is_asking: false,
        });
        self.recall(key, "another job has less than its share")
            .map(|()| true)
    }
}
