//! The time of the fastest host algorithm on one plain switch, in closed form.

use std::iter::successors;

use netfold_wire::Collective;

use super::{PAYLOAD, floor, frames, on_wire};
use crate::conditions::{Conditions, Picos};

/// An MPI library's time for one call, on two ranks or more. `bytes` is the most that one rank sends or receives.
pub fn host_time(
    conditions: &Conditions,
    collective: Collective,
    ranks: usize,
    bytes: usize,
) -> Picos {
    let hosts = Hosts { conditions, ranks };
    match collective {
        Collective::Barrier => hosts.exchange(|_, _, _| 0),
        Collective::Bcast => hosts.bcast(bytes),
        Collective::Reduce => hosts.reduce(bytes),
        Collective::Allreduce => hosts.allreduce(bytes),
        Collective::Gather => hosts.gather(bytes),
        Collective::Scatter => hosts.scatter(bytes),
        Collective::Allgather | Collective::ReduceScatter => hosts.allgather(bytes),
        Collective::Alltoall => hosts.alltoall(bytes),
        Collective::Scan | Collective::Exscan => hosts.scan(bytes),
    }
}

/// With more peers in a step, a rank's system calls outweigh a further step.
const MAX_RADIX: usize = 64;

struct Hosts<'a> {
    conditions: &'a Conditions,
    ranks: usize,
}

/// A rank that receives several messages in turn.
#[derive(Clone, Copy, Default)]
struct Receiver {
    clock: Picos,
    /// When its latest receive call began, and when its latest message arrived.
    call_began: Picos,
    arrival: Picos,
}

fn least(times: impl IntoIterator<Item = Picos>) -> Picos {
    times.into_iter().min().unwrap_or(Picos::MAX)
}

fn strides(radix: usize, ranks: usize) -> impl Iterator<Item = usize> {
    successors(Some(1), move |stride| Some(stride * radix))
        .take_while(move |&stride| stride < ranks)
}

impl Hosts<'_> {
    /// The least of a time over the radices that can win.
    fn at_best_radix(&self, time: impl Fn(usize) -> Picos) -> Picos {
        let root = |steps: f64| (self.ranks as f64).powf(steps.recip()).ceil() as usize;
        let widest = self.ranks.min(MAX_RADIX);
        let others = [
            widest,
            (4 * widest).div_ceil(5),
            (2 * widest).div_ceil(3),
            root(2.0),
            root(3.0),
        ];
        least((2..self.ranks.min(9)).chain(others).map(time))
    }

    fn one_way(&self, bytes: usize) -> Picos {
        floor(self.conditions, 1, bytes)
    }

    /// From one message that a rank sends to its next.
    fn send_gap(&self, bytes: usize) -> Picos {
        (self.conditions.cost(frames(bytes))).max(on_wire(self.conditions, bytes))
    }

    /// Adds a message that would be received at `alone` if it were the only one.
    fn receive(&self, mut rank: Receiver, alone: Picos, bytes: usize) -> Receiver {
        let (conditions, frames) = (self.conditions, frames(bytes));
        let arrival = (alone - conditions.cost(1)).max(rank.arrival + on_wire(conditions, bytes));
        // A receive call takes every message that had arrived when it began.
        if arrival <= rank.call_began {
            rank.clock += conditions.frame_cost * frames as u64;
        } else {
            rank.call_began = rank.clock.max(arrival);
            rank.clock = (rank.clock + conditions.cost(frames)).max(arrival + conditions.cost(1));
        }
        Receiver { arrival, ..rank }
    }

    /// One step, in which each rank sends a message of each size, and then receives as many.
    fn step(&self, sizes: impl Iterator<Item = usize> + Clone) -> Picos {
        let sending = sizes
            .clone()
            .map(|bytes| self.conditions.cost(frames(bytes)));
        let mut rank = Receiver {
            clock: sending.sum(),
            ..Receiver::default()
        };
        let mut sent = 0;
        for bytes in sizes {
            rank = self.receive(rank, sent + self.one_way(bytes), bytes);
            sent += self.send_gap(bytes);
        }
        rank.clock
    }

    /// Bruck's pattern, where `size` gives a message's bytes from the radix, the step's stride and the peer's distance.
    fn exchange(&self, size: impl Fn(usize, usize, usize) -> usize) -> Picos {
        self.at_best_radix(|radix| {
            let step = |stride| {
                let distances = (stride..self.ranks).step_by(stride).take(radix - 1);
                self.step(distances.map(|distance| size(radix, stride, distance)))
            };
            strides(radix, self.ranks).map(step).sum()
        })
    }

    /// A k-nomial tree. `level` extends the root's time by the children of one stride, given that time so far, the
    /// ranks below each child, the number of such children, and the time of a child's own subtree.
    fn tree<T: Copy + Default>(
        &self,
        radix: usize,
        level: impl Fn(T, usize, usize, T) -> T + Copy,
    ) -> T {
        // `full[n]` is a whole subtree of `radix.pow(n)` ranks, and `partial` the last subtree, which may be short.
        let (mut full, mut partial) = (T::default(), T::default());
        for stride in strides(radix, self.ranks) {
            let ranks = (self.ranks - 1) % (stride * radix) + 1;
            let (whole, rest) = ((ranks - 1) / stride, (ranks - 1) % stride + 1);
            if rest == stride {
                partial = level(full, stride, whole, full);
            } else if whole > 0 {
                partial = level(level(full, rest, 1, partial), stride, whole - 1, full);
            }
            full = level(full, stride, radix - 1, full);
        }
        partial
    }

    /// Down a k-nomial tree, largest subtree first. `size` gives the bytes for a subtree of so many ranks.
    fn down(&self, size: impl Fn(usize) -> usize) -> Picos {
        let level = |later: Picos, ranks, children: usize, subtree: Picos| {
            let (gap, children) = (self.send_gap(size(ranks)), children as u64);
            let last = children.checked_sub(1).map_or(0, |before| {
                before * gap + self.one_way(size(ranks)) + subtree
            });
            last.max(if later > 0 { children * gap + later } else { 0 })
        };
        self.at_best_radix(|radix| self.tree(radix, level))
    }

    /// Up a k-nomial tree, smallest subtree first. A rank takes each message as it comes or, with `at_once`, waits for the
    /// last child of each stride and takes theirs in one call.
    fn up(&self, radix: usize, at_once: bool, size: impl Fn(usize) -> usize) -> Picos {
        let level = |mut root: Receiver, ranks, children: usize, subtree: Receiver| {
            let (bytes, mut alone) = (size(ranks), subtree.clock + self.one_way(size(ranks)));
            if at_once && children > 1 {
                let first = (alone - self.conditions.cost(1)).max(root.arrival);
                let others = children as u64 - 1;
                alone = first + others * on_wire(self.conditions, bytes) + self.conditions.cost(1);
                root = self.receive(root, alone, bytes);
                root.clock += others * self.conditions.frame_cost * frames(bytes) as u64;
                return root;
            }
            (0..children).fold(root, |root, _| self.receive(root, alone, bytes))
        };
        self.tree(radix, level).clock
    }

    /// A whole message up a k-nomial tree, in one piece or in full frames.
    fn fold_up(&self, bytes: usize) -> Picos {
        self.at_best_radix(|radix| {
            let at_stride = |stride: usize| ((self.ranks - 1) / stride).min(radix - 1);
            let children: usize = strides(radix, self.ranks).map(at_stride).sum();
            let widest = at_stride(1);
            let gap = (widest as u64 * on_wire(self.conditions, PAYLOAD))
                .max(self.conditions.cost(widest));
            let first = bytes.min(PAYLOAD);
            let link = self.one_way(first) + children as u64 * on_wire(self.conditions, bytes);
            let pipelined =
                link.max(self.up(radix, true, |_| first) + (frames(bytes) as u64 - 1) * gap);
            pipelined.min(self.up(radix, true, |_| bytes))
        })
    }

    /// A message in segments along a chain, or through a binary tree if `fan` is 2.
    fn pipeline(&self, bytes: usize, fan: u64) -> Picos {
        let depth = match fan {
            1 => self.ranks as u64 - 1,
            _ => self.ranks.ilog2().into(),
        };
        let segments = (0..8).map(|n| PAYLOAD << n).filter(|&size| size < bytes);
        least(segments.map(|size| {
            let core =
                fan * self.conditions.cost(frames(size)) + self.conditions.cost(frames(size));
            let gap = core.max(fan * on_wire(self.conditions, size));
            let level = self.one_way(size) + (fan - 1) * self.send_gap(size);
            depth * level + (bytes - size) as u64 * gap / size as u64
        }))
    }

    fn block(&self, bytes: usize, blocks: usize) -> usize {
        bytes * blocks / self.ranks
    }

    fn scatter(&self, bytes: usize) -> Picos {
        self.down(|ranks| self.block(bytes, ranks))
    }

    fn gather(&self, bytes: usize) -> Picos {
        let blocks =
            self.at_best_radix(|radix| self.up(radix, false, |ranks| self.block(bytes, ranks)));
        blocks.min(self.fold_up(bytes))
    }

    /// The same as a Reduce_scatter, run backwards.
    fn allgather(&self, bytes: usize) -> Picos {
        let size =
            |_, stride: usize, distance| self.block(bytes, stride.min(self.ranks - distance));
        (self.exchange(size)).min(self.gather(bytes) + self.down(|_| bytes))
    }

    fn alltoall(&self, bytes: usize) -> Picos {
        let size = |radix: usize, stride: usize, distance: usize| {
            let (period, after) = (stride * radix, self.ranks - distance);
            self.block(bytes, after / period * stride + stride.min(after % period))
        };
        let all = bytes * self.ranks;
        self.exchange(size)
            .min(self.gather(all) + self.scatter(all))
    }

    fn bcast(&self, bytes: usize) -> Picos {
        least([
            self.down(|_| bytes),
            self.pipeline(bytes, 1),
            self.pipeline(bytes, 2),
            self.scatter(bytes) + self.allgather(bytes),
        ])
    }

    fn reduce(&self, bytes: usize) -> Picos {
        least([
            self.fold_up(bytes),
            self.gather(bytes * self.ranks),
            self.pipeline(bytes, 1),
            self.pipeline(bytes, 2),
            self.allgather(bytes) + self.gather(bytes),
        ])
    }

    fn allreduce(&self, bytes: usize) -> Picos {
        // Ranks beyond a multiple of a power of the radix hand their input to a partner, and get the result back.
        let doubling = self.at_best_radix(|radix| {
            let power = radix.pow(self.ranks.ilog(radix));
            let (core, extra) = match self.ranks % power {
                0 => (self.ranks, 0),
                _ => (self.ranks.div_ceil(2).next_multiple_of(power), 2),
            };
            let peers = |stride: usize| (core / stride).min(radix) - 1;
            let step = |stride| self.step(std::iter::repeat_n(bytes, peers(stride)));
            strides(radix, core).map(step).sum::<Picos>() + extra * self.one_way(bytes)
        });
        least([
            doubling,
            self.allgather(bytes * self.ranks),
            2 * self.allgather(bytes),
            self.reduce(bytes) + self.bcast(bytes),
        ])
    }

    /// In each step a rank sends to the later ranks of the stride, and then receives from the earlier ones.
    fn scan_by_rank(&self, radix: usize, bytes: usize) -> Picos {
        let (gap, one_way) = (self.send_gap(bytes), self.one_way(bytes));
        let mut ranks = vec![Receiver::default(); self.ranks];
        for stride in strides(radix, self.ranks) {
            // From the last rank down, so that the senders' clocks are still those of the step's start.
            for rank in (0..self.ranks).rev() {
                let (sends, mut own) = (
                    ((self.ranks - 1 - rank) / stride).min(radix - 1),
                    ranks[rank],
                );
                own.clock += sends as u64 * self.conditions.cost(frames(bytes));
                for peer in 1..=(rank / stride).min(radix - 1) {
                    let sent = ranks[rank - peer * stride].clock + (peer as u64 - 1) * gap;
                    own = self.receive(own, sent + one_way, bytes);
                }
                ranks[rank] = own;
            }
        }
        ranks.iter().map(|rank| rank.clock).max().unwrap_or(0)
    }

    fn scan(&self, bytes: usize) -> Picos {
        // Ranks near the ends have few peers, which matters only while there are few ranks.
        let doubling = |radix| match self.ranks <= MAX_RADIX {
            true => self.scan_by_rank(radix, bytes),
            false => {
                let peers = |stride: usize| ((self.ranks - 1) / stride).min(radix - 1) as u64;
                let step =
                    |stride| (peers(stride) - 1) * self.send_gap(bytes) + self.one_way(bytes);
                strides(radix, self.ranks).map(step).sum()
            }
        };
        let all = bytes * self.ranks;
        least([
            self.at_best_radix(doubling),
            self.pipeline(bytes, 1),
            self.gather(all) + self.scatter(all),
        ])
    }
}
