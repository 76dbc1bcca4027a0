//! The groups of freed communicators, which serve later communicators of the same ranks with no word to the
//! controller. An idle group is unpinned, so any other group may evict it.

use std::collections::VecDeque;
use std::sync::Mutex;

use netfold_wire::control::FoldScope;

use crate::group::Group;
use crate::lock;

const CAPACITY: usize = 16;

/// The oldest is first.
static POOL: Mutex<VecDeque<(FoldScope, Group)>> = Mutex::new(VecDeque::new());

/// The order that a group for these ranks has. Only a scan depends on the communicator's own.
fn canonical(fold: FoldScope, world_ranks: &[u32]) -> Vec<u32> {
    let mut ranks = world_ranks.to_vec();
    if fold == FoldScope::All {
        ranks.sort_unstable();
    }
    ranks
}

pub fn put(fold: FoldScope, group: Group) {
    let Some(group) = group.recycle() else {
        return;
    };
    let mut pool = lock(&POOL);
    pool.push_back((fold, group));
    let oldest = (pool.len() > CAPACITY).then(|| pool.pop_front());
    // Releasing a group waits for the controller.
    drop(pool);
    drop(oldest);
}

/// Releases every idle group, for the sake of its file descriptors.
pub fn clear() {
    let groups = std::mem::take(&mut *lock(&POOL));
    drop(groups);
}

/// Of several groups that suit, takes the oldest, so that ranks agree whatever order they freed them in.
pub fn take(fold: FoldScope, world_ranks: &[u32]) -> Option<Group> {
    let mut pool = lock(&POOL);
    pool.iter().find(|entry| entry.0 == fold)?;
    let ranks = canonical(fold, world_ranks);
    let suits = |&index: &usize| pool[index].0 == fold && pool[index].1.world_ranks() == ranks;
    let index = (0..pool.len())
        .filter(suits)
        .min_by_key(|&index| pool[index].1.serial)?;
    Some(pool.remove(index)?.1.adopt(world_ranks))
}
