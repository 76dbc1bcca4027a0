//! The meter's own calls into MPI, and the layouts of statuses and request arrays.

use std::ffi::c_int;
use std::sync::{Mutex, OnceLock};

use netfold_abi::{Constants, Handle, call, functions};
use netfold_trace::{Flow, Nanos};
use netfold_wire::Op;

pub const UNDEFINED: c_int = -32766;

functions! {
    Barrier(Handle);
    Cancel(&mut Handle);
    Comm_group(Handle, &mut Handle);
    Comm_rank(Handle, &mut c_int);
    Comm_size(Handle, &mut c_int);
    Comm_split(Handle, c_int, c_int, &mut Handle);
    Comm_test_inter(Handle, &mut c_int);
    Group_free(&mut Handle);
    Group_translate_ranks(Handle, c_int, *const c_int, Handle, *mut c_int);
    Iallreduce(*const u64, *mut u64, c_int, Handle, Handle, Handle, &mut Handle);
    Ibcast(*mut u64, c_int, Handle, c_int, Handle, &mut Handle);
    Iprobe(c_int, c_int, Handle, &mut c_int, *mut Status);
    Irecv(usize, c_int, Handle, c_int, c_int, Handle, &mut Handle);
    Ireduce(*const u64, *mut u64, c_int, Handle, Handle, c_int, Handle, &mut Handle);
    Recv(*mut u8, c_int, Handle, c_int, c_int, Handle, usize);
    Request_get_status(Handle, &mut c_int, *mut Status);
    Send(*const u8, c_int, Handle, c_int, c_int, Handle);
    Test(&mut Handle, &mut c_int, usize);
    Testany(c_int, usize, *mut c_int, *mut c_int, usize);
    Testsome(c_int, usize, *mut c_int, *mut c_int, usize);
    Type_size_x(Handle, &mut i64);
    Wait(&mut Handle, usize);
}

/// Room for either MPI's `MPI_Status`.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub struct Status([c_int; 6]);

/// What a status says of a message. `source` is a rank of its communicator.
#[derive(Clone, Copy)]
pub struct Envelope {
    pub source: c_int,
    pub tag: c_int,
    pub bytes: u64,
}

/// A collective beside the program's, which finds when the last rank that others wait for began.
pub struct Latest {
    /// This rank's time and the result. MPI holds their addresses until the request completes.
    times: *mut [Nanos; 2],
    request: Handle,
}

// SAFETY: only its holder and MPI use the allocation.
unsafe impl Send for Latest {}

pub struct Mpi {
    functions: Functions,
    pub constants: Constants,
    /// A receive that never matches. Testing it moves the program's messages.
    idle: OnceLock<Mutex<Handle>>,
}

fn or_fail(outcome: Result<(), c_int>) {
    if let Err(code) = outcome {
        crate::fail(format!("MPI failed a call of the meter's with code {code}"));
    }
}

impl Mpi {
    pub fn find() -> Option<Self> {
        Some(Self {
            functions: Functions::find()?,
            constants: Constants::find()?,
            idle: OnceLock::new(),
        })
    }

    /// Without the bits of the register that are not the handle's.
    pub fn plain(&self, handle: Handle) -> Handle {
        handle & self.constants.handle_mask
    }

    pub fn rank_and_size(&self, comm: Handle) -> (c_int, c_int) {
        let (mut rank, mut size) = (0, 0);
        or_fail(call!(self.Comm_rank(comm, &mut rank)));
        or_fail(call!(self.Comm_size(comm, &mut size)));
        (rank, size)
    }

    /// The world's rank of each rank. `None` unless it is an intracommunicator within the world.
    pub fn members(&self, comm: Handle) -> Option<Vec<u32>> {
        let ([mut group, mut world], mut inter) = ([0; 2], 0);
        (![0, self.constants.comm_null].contains(&comm)).then_some(())?;
        call!(self.Comm_test_inter(comm, &mut inter))
            .ok()
            .filter(|()| inter == 0)?;
        let size = self.rank_and_size(comm).1;
        let (ranks, mut members) = (Vec::from_iter(0..size), vec![0; size as usize]);
        or_fail(call!(self.Comm_group(comm, &mut group)));
        or_fail(call!(self.Comm_group(self.constants.world, &mut world)));
        or_fail(call!(self.Group_translate_ranks(
            group,
            size,
            ranks.as_ptr(),
            world,
            members.as_mut_ptr()
        )));
        or_fail(call!(self.Group_free(&mut group)).and(call!(self.Group_free(&mut world))));
        members
            .into_iter()
            .map(|rank| rank.try_into().ok())
            .collect()
    }

    /// 0 for arguments that MPI will refuse.
    pub fn bytes(&self, count: i64, datatype: Handle) -> u64 {
        let mut size = 0;
        if count > 0 && ![0, self.constants.datatype_null].contains(&self.plain(datatype)) {
            call!(self.Type_size_x(datatype, &mut size)).ok();
        }
        size.saturating_mul(count).max(0) as u64
    }

    /// Whether both are predefined, and of the kinds that the cards fold.
    pub fn folds(&self, op: Handle, datatype: Handle) -> bool {
        self.constants
            .ops
            .iter()
            .any(|known| known.0 == self.plain(op))
            && self.constants.kinds.contains_key(&self.plain(datatype))
    }

    /// The program's place for statuses, or `spare` if it wants none.
    pub fn statuses(&self, given: usize, spare: &mut [Status]) -> usize {
        if given == self.constants.status_ignore {
            spare.as_mut_ptr() as usize
        } else {
            given
        }
    }

    /// `None` if the receive was cancelled.
    ///
    /// # Safety
    ///
    /// MPI has filled the status of that index.
    pub unsafe fn envelope(&self, statuses: usize, index: usize) -> Option<Envelope> {
        // SAFETY: the caller vouches for it.
        let (envelope, is_cancelled) = unsafe { self.status(statuses, index) };
        (!is_cancelled).then_some(envelope)
    }

    /// With whether it was cancelled, which MPICH's probes leave as the program's memory had it.
    ///
    /// # Safety
    ///
    /// As for [`Self::envelope`].
    pub unsafe fn status(&self, statuses: usize, index: usize) -> (Envelope, bool) {
        let words = if self.constants.is_open_mpi { 6 } else { 5 };
        // SAFETY: the caller vouches for it.
        let status = unsafe {
            std::slice::from_raw_parts((statuses as *const c_int).add(index * words), words)
        };
        let (source, tag, cancelled, low, high) = match *status {
            [source, tag, _, cancelled, low, high] => (source, tag, cancelled, low, high),
            [low, high, source, tag, _] => (source, tag, high & 1, low, high >> 1),
            _ => unreachable!(),
        };
        let bytes = u64::from(high as u32) << 32 | u64::from(low as u32);
        (Envelope { source, tag, bytes }, cancelled != 0)
    }

    fn look(
        &self,
        ask: impl FnOnce(&mut c_int, *mut Status) -> Result<(), c_int>,
    ) -> Option<Option<Envelope>> {
        let (mut flag, mut status) = (0, Status::default());
        match ask(&mut flag, &mut status) {
            // SAFETY: it has been filled.
            Ok(()) => (flag != 0).then(|| unsafe { self.envelope(&raw const status as usize, 0) }),
            // The program's own call is to find the error.
            Err(_) => Some(None),
        }
    }

    /// `None` until the request is complete. It stays as it is.
    pub fn peek(&self, request: Handle) -> Option<Option<Envelope>> {
        self.look(|flag, status| call!(self.Request_get_status(request, flag, status)))
    }

    pub fn probe(&self, source: c_int, tag: c_int, comm: Handle) -> Option<Option<Envelope>> {
        self.look(|flag, status| call!(self.Iprobe(source, tag, comm, flag, status)))
    }

    /// # Safety
    ///
    /// There is an array of handles there, with one of that index.
    pub unsafe fn handle(&self, array: usize, index: usize) -> Handle {
        // SAFETY: the caller vouches for it.
        unsafe {
            self.constants
                .read_handle((array + index * self.constants.handle_size()) as _)
        }
    }

    /// # Safety
    ///
    /// As for [`Self::handle`].
    pub unsafe fn set_handle(&self, array: usize, index: usize, handle: Handle) {
        let size = self.constants.handle_size();
        // SAFETY: the caller vouches for it.
        unsafe {
            std::ptr::copy(
                handle.to_le_bytes().as_ptr(),
                (array + index * size) as *mut u8,
                size,
            )
        }
    }

    /// # Safety
    ///
    /// The arguments suit `MPI_Testany`.
    pub unsafe fn test_any(
        &self,
        count: c_int,
        array: usize,
        index: *mut c_int,
        flag: *mut c_int,
        status: usize,
    ) -> c_int {
        call!(self.Testany(count, array, index, flag, status))
            .err()
            .unwrap_or(0)
    }

    /// # Safety
    ///
    /// The arguments suit `MPI_Testsome`.
    pub unsafe fn test_some(
        &self,
        count: c_int,
        array: usize,
        done: *mut c_int,
        indices: *mut c_int,
        statuses: usize,
    ) -> c_int {
        call!(self.Testsome(count, array, done, indices, statuses))
            .err()
            .unwrap_or(0)
    }

    pub fn start_latest(&self, flow: Flow, root: c_int, comm: Handle, time: Nanos) -> Latest {
        let max = self
            .constants
            .ops
            .iter()
            .find(|known| known.1 == Op::Max)
            .map_or(0, |known| known.0);
        let (times, kind, mut request) =
            (Box::into_raw(Box::new([time; 2])), self.constants.uint64, 0);
        let (mine, result) = (times.cast::<u64>(), times.cast::<u64>().wrapping_add(1));
        or_fail(match flow {
            Flow::FromRoot => call!(self.Ibcast(result, 1, kind, root, comm, &mut request)),
            Flow::ToRoot => {
                call!(self.Ireduce(mine, result, 1, kind, max, root, comm, &mut request))
            }
            Flow::AmongAll => {
                call!(self.Iallreduce(mine, result, 1, kind, max, comm, &mut request))
            }
        });
        Latest { times, request }
    }

    pub fn has_latest(&self, latest: &Latest) -> bool {
        self.peek(latest.request).is_some()
    }

    pub fn wait_for_latest(&self, mut latest: Latest) -> Nanos {
        or_fail(call!(
            self.Wait(&mut latest.request, self.constants.status_ignore)
        ));
        // SAFETY: it came from a box, and MPI has done with it.
        unsafe { Box::from_raw(latest.times)[1] }
    }

    pub fn barrier(&self) {
        or_fail(call!(self.Barrier(self.constants.world)));
    }

    /// To rank 1 and back. Ranks 0 and 1 call it.
    pub fn bounce(&self, rank: c_int, data: &mut [u8]) {
        let Constants {
            byte,
            world,
            status_ignore,
            ..
        } = self.constants;
        let (place, count) = (data.as_mut_ptr(), data.len() as c_int);
        for turn in 0..2 {
            or_fail(match turn == rank {
                true => call!(self.Send(place, count, byte, 1 - rank, 0, world)),
                false => call!(self.Recv(place, count, byte, 1 - rank, 0, world, status_ignore)),
            });
        }
    }

    pub fn start_idling(&self) {
        let (mut alone, mut request) = (0, 0);
        or_fail(call!(self.Comm_split(
            self.constants.comm_self,
            0,
            0,
            &mut alone
        )));
        or_fail(call!(self.Irecv(
            0,
            0,
            self.constants.byte,
            0,
            0,
            alone,
            &mut request
        )));
        self.idle.get_or_init(|| request.into());
    }

    pub fn idle(&self) {
        if let Some(mut request) = self.idle.get().and_then(|request| request.try_lock().ok()) {
            or_fail(call!(self.Test(
                &mut request,
                &mut 0,
                self.constants.status_ignore
            )));
        }
    }

    pub fn stop_idling(&self) {
        if let Some(mut request) = self.idle.get().and_then(|request| request.lock().ok()) {
            or_fail(call!(self.Cancel(&mut request)));
            or_fail(call!(self.Wait(&mut request, self.constants.status_ignore)));
        }
    }
}
