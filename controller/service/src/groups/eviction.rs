//! Takes a group back at a call that all its ranks agree on: at once if all have unpinned it, or else by a recall.

use std::io;

use netfold_wire::control::Reply;
use netfold_wire::jobs::Notice;
use netfold_wire::registers::Registers;

use super::{Controller, Group, refuse};
use crate::Client;

impl<R: Registers> Controller<R> {
    pub(super) fn pin(&mut self, key: u64, call: u64) -> io::Result<Reply> {
        if self.unplaced.contains_key(&key) {
            return refuse("the group may be on a card that is missing".into());
        }
        let is_held =
            |group: &&mut Group| !group.is_lost && group.last_call.is_none_or(|last| call <= last);
        let group = self.groups.get_mut(&key).filter(is_held);
        let held = group
            .map(|group| group.pinned = call.max(group.pinned))
            .is_some();
        self.advance_recall(key)?;
        Ok(Reply::Claimed { held })
    }

    pub(super) fn held(&mut self, client: Client, key: u64) -> io::Result<&mut Group> {
        let group = self
            .groups
            .get_mut(&key)
            .filter(|group| group.holders.contains_key(&client));
        group.map_or_else(|| refuse("this connection holds no such group".into()), Ok)
    }

    pub(super) fn unpin(
        &mut self,
        client: Client,
        key: u64,
        call: u64,
        is_established: bool,
    ) -> io::Result<()> {
        let group = self.held(client, key)?;
        let done = &mut group.holders.entry(client).or_default().done;
        (*done, group.pinned) = (Some(call).max(*done), call.max(group.pinned));
        group.is_established = is_established;
        self.advance_recall(key)
    }

    pub(super) fn note_yield(&mut self, client: Client, key: u64, call: u64) -> io::Result<()> {
        let group = self.held(client, key)?;
        if group.recalled_at.is_none() {
            return refuse("the group has not been recalled".into());
        }
        group.holders.entry(client).or_default().has_yielded = true;
        group.pinned = call.max(group.pinned);
        self.advance_recall(key)
    }

    pub(super) fn leave(&mut self, client: Client, key: u64, call: u64) -> io::Result<()> {
        if let Ok(group) = self.held(client, key)
            && group.last_call.is_none()
        {
            group.pinned = call.max(group.pinned);
        }
        self.release(client, key)
    }

    /// Tells every holder the group's last call, unless one has sent something that may change it. Returns whether all
    /// have been told. A holder that has not been introduced learns it when it pins the group.
    pub(super) fn announce_last_call(&mut self, key: u64) -> bool {
        let Some(group) = self
            .groups
            .get_mut(&key)
            .filter(|group| group.last_call.is_none())
        else {
            return true;
        };
        let outboxes = Vec::from_iter(
            group
                .holders
                .keys()
                .filter_map(|client| self.ranks.get(client)?.outbox.upgrade()),
        );
        if !outboxes.iter().all(|outbox| outbox.is_quiet()) {
            return false;
        }
        let last_call = *group.last_call.insert(group.pinned);
        (outboxes.iter()).for_each(|outbox| {
            outbox.send(Notice::Evicted {
                group: key,
                last_call,
            })
        });
        true
    }

    pub(super) fn can_recall(&self, group: &Group) -> bool {
        let is_introduced = |client| self.ranks.contains_key(client);
        group.recalled_at.is_none()
            && !group.usage.is_persistent
            && group.is_in_touch()
            && group.holders.keys().all(is_introduced)
    }

    pub(super) fn recall(&mut self, key: u64, why: &str) -> io::Result<()> {
        if let Some(group) = self.groups.get_mut(&key) {
            tracing::info!("{group} is recalled: {why}");
            group.recalled_at = Some(self.ticks);
            self.totals.recalls += 1;
        }
        self.advance_recall(key)
    }

    /// Takes whichever steps of a group's recall are possible now.
    pub(super) fn advance_recall(&mut self, key: u64) -> io::Result<()> {
        let Some(group) = self
            .groups
            .get_mut(&key)
            .filter(|group| group.recalled_at.is_some())
        else {
            return Ok(());
        };
        for (client, holder) in group
            .holders
            .iter_mut()
            .filter(|(_, holder)| !holder.has_been_recalled)
        {
            let outbox = self
                .ranks
                .get(client)
                .and_then(|rank| rank.outbox.upgrade());
            if let Some(outbox) = outbox.filter(|outbox| outbox.is_quiet()) {
                outbox.send(Notice::Recall { group: key });
                holder.has_been_recalled = true;
            }
        }
        let is_unpinned = group.is_unpinned();
        let have_yielded =
            group.is_in_touch() && group.holders.values().all(|holder| holder.has_yielded);
        let is_announced = (is_unpinned || have_yielded) && self.announce_last_call(key);
        if is_announced && is_unpinned {
            self.remove_group(key, "taken back")?;
        }
        Ok(())
    }
}
