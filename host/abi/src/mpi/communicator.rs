//! Facts about communicators, and a library's own collectives on them.

use std::ffi::c_int;
use std::sync::atomic::Ordering;

use super::{AbiConstants, Handle, Mpi, call};

impl Mpi {
    /// 0 for `MPI_COMM_WORLD` and 1 for `MPI_COMM_SELF`.
    pub fn predefined(&self, comm: Handle) -> Option<usize> {
        let comms = [self.constants.world, self.constants.comm_self];
        comms.iter().position(|&known| self.is(comm, known))
    }

    /// The rank in `MPI_COMM_WORLD` of each rank of an intracommunicator. `None` if any rank is not in the
    /// world.
    pub fn world_ranks(&self, comm: Handle) -> Option<Vec<u32>> {
        let mut group = 0;
        self.or_abort(call!(self.Comm_group(comm, &mut group)));
        let ranks = self.world_ranks_of_group(group);
        self.or_abort(call!(self.Group_free(&mut group)));
        ranks
    }

    pub fn world_ranks_of_group(&self, group: Handle) -> Option<Vec<u32>> {
        let (mut size, world) = (0, self.world_group.load(Ordering::Relaxed));
        self.or_abort(call!(self.Group_size(group, &mut size)));
        let (ranks, mut translated) = (Vec::from_iter(0..size), vec![0; size as usize]);
        let (from, to) = (ranks.as_ptr(), translated.as_mut_ptr());
        let outcome = call!(self.Group_translate_ranks(group, size, from, world, to));
        self.or_abort(outcome);
        translated.into_iter().map(|n| n.try_into().ok()).collect()
    }

    /// Frees `comm`, and returns a communicator of those of its ranks that give the same `color`.
    pub fn narrow(&self, mut comm: Handle, color: c_int) -> Handle {
        let mut part = 0;
        self.or_abort(call!(self.Comm_split(comm, color, 0, &mut part)));
        self.or_abort(call!(self.Comm_free(&mut comm)));
        part
    }

    pub fn is_null(&self, comm: Handle) -> bool {
        self.is(comm, self.constants.comm_null) || self.is(comm, 0)
    }

    pub fn is_inter(&self, comm: Handle) -> bool {
        let mut inter = 0;
        self.or_abort(call!(self.Comm_test_inter(comm, &mut inter)));
        inter != 0
    }

    pub fn rank_and_size(&self, comm: Handle) -> (usize, usize) {
        let (mut rank, mut size) = (0, 0);
        self.or_abort(call!(self.Comm_rank(comm, &mut rank)));
        self.or_abort(call!(self.Comm_size(comm, &mut size)));
        (rank as usize, size as usize)
    }

    /// This process's rank among all of the job's, and their number.
    pub fn world_rank_and_size(&self) -> (usize, usize) {
        let (world, mut rank, mut size) = (self.world_group.load(Ordering::Relaxed), 0, 0);
        self.or_abort(call!(self.Group_rank(world, &mut rank)));
        self.or_abort(call!(self.Group_size(world, &mut size)));
        (rank as usize, size as usize)
    }

    /// Gives every rank the root's values.
    pub fn broadcast(&self, comm: Handle, root: c_int, values: &mut [u64]) {
        let (count, word) = (values.len() as c_int, self.constants.uint64);
        self.or_abort(call!(self.Bcast(
            values.as_mut_ptr(),
            count,
            word,
            root,
            comm
        )));
    }

    pub fn barrier(&self) {
        self.or_abort(call!(self.Barrier(self.world())));
    }

    /// Every rank's values, in rank order.
    pub fn allgather<const N: usize>(&self, comm: Handle, mine: [u64; N]) -> Vec<[u64; N]> {
        let mut all = vec![[0; N]; self.rank_and_size(comm).1];
        let (from, to) = (mine.as_ptr().cast(), all.as_mut_ptr().cast());
        let (len, byte) = (8 * N as c_int, self.constants.byte);
        self.or_abort(call!(self.Allgather(from, len, byte, to, len, byte, comm)));
        all
    }

    /// The sums of all ranks' values, on rank 0.
    pub fn sum<const N: usize>(&self, mine: [u64; N]) -> [u64; N] {
        let mut sums = [0; N];
        let (from, to, count) = (
            mine.as_ptr() as usize,
            sums.as_mut_ptr() as usize,
            N as c_int,
        );
        let AbiConstants { uint64, sum, .. } = self.constants;
        let outcome = call!(self.Reduce(from, to, count, uint64, sum, 0, self.world()));
        self.or_abort(outcome);
        sums
    }
}
