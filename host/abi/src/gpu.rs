//! Tells whether a buffer may be on a GPU, where only the MPI library can reach it.

use std::ffi::{c_int, c_uint};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use crate::{elf, symbols};

/// CUDA's `cuPointerGetAttribute`.
type CudaQuery = unsafe extern "C" fn(&mut c_uint, c_int, usize) -> c_int;
const ATTRIBUTE_MEMORY_TYPE: c_int = 2;
const MEMORY_TYPE_HOST: c_uint = 1;
/// The errors for memory that CUDA does not know: an invalid value, and a driver that has not started or has ended.
const NOT_CUDA_MEMORY: [c_int; 3] = [1, 3, 4];

/// The values of [`RUNTIME`] other than the address of a [`CudaQuery`].
const NO_RUNTIME: usize = 0;
const CANNOT_ASK: usize = 1;

static RUNTIME: AtomicUsize = AtomicUsize::new(NO_RUNTIME);
/// The [`elf::load_count`] at which [`RUNTIME`] was found. A program may load its runtime at any time.
static FOUND_AT: AtomicU64 = AtomicU64::new(0);

/// HIP's answers differ between its versions, and Level Zero's need a context. So with those, any buffer may be on a GPU.
fn find_runtime() -> usize {
    let has = |name| symbols::anywhere(name).is_some();
    match symbols::anywhere(c"cuPointerGetAttribute") {
        _ if has(c"hipMalloc") || has(c"zeMemAllocDevice") => CANNOT_ASK,
        Some(query) => query.as_ptr() as usize,
        None if has(c"cudaMalloc") => CANNOT_ASK,
        None => NO_RUNTIME,
    }
}

pub fn may_be_on_device(address: usize) -> bool {
    let loads = elf::load_count();
    if FOUND_AT.load(Ordering::Acquire) != loads {
        RUNTIME.store(find_runtime(), Ordering::Relaxed);
        FOUND_AT.store(loads, Ordering::Release);
    }
    match RUNTIME.load(Ordering::Relaxed) {
        NO_RUNTIME => false,
        CANNOT_ASK => true,
        query => {
            let mut kind = 0;
            // SAFETY: the address is that of `cuPointerGetAttribute`, which takes any pointer.
            match unsafe {
                std::mem::transmute::<usize, CudaQuery>(query)(
                    &mut kind,
                    ATTRIBUTE_MEMORY_TYPE,
                    address,
                )
            } {
                0 => kind != MEMORY_TYPE_HOST,
                error => !NOT_CUDA_MEMORY.contains(&error),
            }
        }
    }
}
