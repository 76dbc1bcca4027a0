//! Paths of earlier releases, which programs written against them still use.

#![allow(deprecated)]

use std::ffi::c_int;
use std::sync::OnceLock;

use netfold_wire::Op;
use rustc_hash::FxHashMap;

use crate::{Abi, AbiConstants, Handle, Kind, symbols};

#[deprecated(note = "`AbiConstants` has MPI 5's standard ABI too")]
pub struct Constants {
    pub is_open_mpi: bool,
    pub handle_mask: Handle,
    pub world: Handle,
    pub comm_self: Handle,
    pub comm_null: Handle,
    pub datatype_null: Handle,
    pub request_null: Handle,
    pub byte: Handle,
    pub packed: Handle,
    pub uint64: Handle,
    pub sum: Handle,
    pub in_place: usize,
    pub status_ignore: usize,
    pub proc_null: c_int,
    pub combiner_named: c_int,
    pub kinds: FxHashMap<Handle, (Kind, OnceLock<Option<usize>>)>,
    pub ops: Vec<(Handle, Op)>,
}

impl Constants {
    /// `None` if the library is neither Open MPI nor of MPICH's family.
    pub fn find() -> Option<Self> {
        let (abi, datatype_null) = match symbols::variable(c"ompi_mpi_datatype_null") {
            Some(address) => (Abi::OpenMpi, address.as_ptr() as Handle),
            None => symbols::function(c"MPIR_Dup_fn").and(Some((Abi::Mpich, 0x0c00_0000)))?,
        };
        let new = AbiConstants::of(abi)?;
        Some(Self {
            is_open_mpi: abi == Abi::OpenMpi,
            datatype_null,
            handle_mask: new.handle_mask,
            world: new.world,
            comm_self: new.comm_self,
            comm_null: new.comm_null,
            request_null: new.request_null,
            byte: new.byte,
            packed: new.packed,
            uint64: new.uint64,
            sum: new.sum,
            in_place: new.in_place,
            status_ignore: new.status_ignore,
            proc_null: new.proc_null,
            combiner_named: new.combiner_named,
            kinds: new.kinds,
            ops: new.ops,
        })
    }

    pub fn handle_size(&self) -> usize {
        self.handle_mask.count_ones() as usize / 8
    }

    /// # Safety
    ///
    /// `from` is null or points to a handle.
    pub unsafe fn read_handle(&self, from: *const Handle) -> Handle {
        // SAFETY: only as many bytes are read as this MPI's handles have.
        unsafe {
            match self.is_open_mpi {
                _ if from.is_null() => 0,
                true => *from,
                false => *from.cast::<u32>() as Handle,
            }
        }
    }
}

#[deprecated(note = "`Mpi::start` checks this")]
pub fn check_world(ranks: usize) {
    crate::launch::check_world(ranks);
}
