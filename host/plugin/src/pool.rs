//! The groups of freed communicators, which serve later communicators of the same ranks with no word to the
//! controller. An idle group is unpinned, so any other group may evict it.

use std::collections::VecDeque;
use std::sync::Mutex;

use netfold_wire::control::FoldScope;

use crate::group::Group;
use crate::lock;

/// Each group keeps up to three file descriptors open.
const CAPACITY: usize = 16;

/// The oldest is first. Each has the world ranks that a communicator must have to use it.
static POOL: Mutex<VecDeque<(FoldScope, Vec<u32>, Group)>> = Mutex::new(VecDeque::new());

/// Only a scan depends on the order of the ranks.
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
    pool.push_back((fold, canonical(fold, group.world_ranks()), group));
    let oldest = (pool.len() > CAPACITY).then(|| pool.pop_front());
    // Releasing a group waits for the controller.
    drop(pool);
    drop(oldest);
}

/// Of several groups that suit, takes the one with the least key, so that ranks agree whatever order they freed them in.
pub fn take(fold: FoldScope, world_ranks: &[u32]) -> Option<Group> {
    let mut pool = lock(&POOL);
    pool.iter().find(|entry| entry.0 == fold)?;
    let ranks = canonical(fold, world_ranks);
    let suits = |&index: &usize| pool[index].0 == fold && pool[index].1 == ranks;
    let index = (0..pool.len())
        .filter(suits)
        .min_by_key(|&index| pool[index].2.key())?;
    Some(pool.remove(index)?.2.adopt(world_ranks))
}

/// Makes the room of the idle groups available to a group that is about to be set up.
pub fn unpin_all() {
    lock(&POOL)
        .iter()
        .for_each(|entry| entry.2.unpin_if_settled());
}
