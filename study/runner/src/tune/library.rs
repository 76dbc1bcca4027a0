//! The site's MPI library and the plugin, both loaded into this process, so that either can be given a call.

use std::ffi::{OsStr, c_char, c_int};
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use netfold_abi::{AbiConstants, Handle, symbols};
use netfold_launch::failure::usage_error;
use netfold_wire::Collective;

/// Which of the two gets a call.
#[derive(Clone, Copy)]
pub enum Side {
    Plugin,
    Library,
}

pub struct Mpi {
    /// By [`Side`]. Neither is ever unloaded, as both start threads.
    libraries: &'static [Library; 2],
    constants: AbiConstants,
}

/// Calls an MPI function. Every argument is an integer or a pointer, and fills one register.
macro_rules! call {
    ($libraries:expr, $side:expr, $name:expr, $($argument:expr),*) => {{
        let (library, name) = (&$libraries[$side as usize], $name);
        // SAFETY: the arguments are those that the MPI standard gives the function, with buffers as long as their counts.
        let code = unsafe {
            let function = library.get::<unsafe extern "C" fn($(call!(@word $argument)),*) -> c_int>(name.as_bytes())?;
            function($($argument as usize),*)
        };
        ensure!(code == 0, "{name} failed with MPI's error {code}");
    }};
    (@word $argument:expr) => { usize };
}

impl Mpi {
    /// Loads the plugin and the first of `names` that can be loaded, and calls `MPI_Init`.
    pub fn start(plugin: &Path, names: &[&OsStr]) -> Result<Self> {
        // SAFETY: both libraries are made to be loaded into any process, and do nothing before `MPI_Init`.
        let open = |name: &OsStr| unsafe { Library::open(Some(name), RTLD_NOW | RTLD_GLOBAL) };
        let plugin = open(plugin.as_os_str())?;
        let library = (names[1..].iter()).fold(open(names[0]), |first, name| {
            first.or_else(|error| open(name).map_err(|_| error))
        });
        let library = library.map_err(|cause| {
            usage_error(format!(
                "cannot load the MPI library ({cause}): give its path as --mpi-library"
            ))
        })?;
        let libraries = Box::leak(Box::new([plugin, library]));
        let constants = AbiConstants::find().map_err(anyhow::Error::msg)?;
        call!(
            libraries,
            Side::Plugin,
            "MPI_Init",
            null_mut::<c_int>(),
            null_mut::<c_char>()
        );
        Ok(Self {
            libraries,
            constants,
        })
    }

    pub fn finalize(self) -> Result<()> {
        call!(self.libraries, Side::Plugin, "MPI_Finalize",);
        Ok(())
    }

    pub fn world(&self) -> Handle {
        self.constants.world
    }

    /// The first line of the library's description of itself.
    pub fn version(&self) -> Result<String> {
        let library = symbols::Library::get().context("no MPI library is loaded")?;
        Ok(library.version())
    }

    pub fn rank_and_size(&self, comm: Handle) -> Result<(usize, usize)> {
        let (mut rank, mut size): (c_int, c_int) = (0, 0);
        call!(
            self.libraries,
            Side::Library,
            "MPI_Comm_rank",
            comm,
            &raw mut rank
        );
        call!(
            self.libraries,
            Side::Library,
            "MPI_Comm_size",
            comm,
            &raw mut size
        );
        Ok((rank as usize, size as usize))
    }

    /// Splits the world in two. Every rank gets a communicator, which it must free.
    pub fn split(&self, is_first_part: bool) -> Result<Handle> {
        let mut comm: Handle = 0;
        call!(
            self.libraries,
            Side::Plugin,
            "MPI_Comm_split",
            self.world(),
            is_first_part,
            0,
            &raw mut comm
        );
        Ok(comm)
    }

    pub fn free(&self, mut comm: Handle) -> Result<()> {
        call!(self.libraries, Side::Plugin, "MPI_Comm_free", &raw mut comm);
        Ok(())
    }

    /// Every rank's value, in rank order, through the library.
    pub fn allgather(&self, comm: Handle, mine: u64) -> Result<Vec<u64>> {
        let (mut all, word) = (
            vec![0u64; self.rank_and_size(comm)?.1],
            self.constants.uint64,
        );
        call!(
            self.libraries,
            Side::Library,
            "MPI_Allgather",
            &raw const mine,
            1,
            word,
            all.as_mut_ptr(),
            1,
            word,
            comm
        );
        Ok(all)
    }

    /// Makes one call of 64-bit integers, with rank 0 as its root. `count` is the integers of a message or a block.
    pub fn collective(
        &self,
        side: Side,
        collective: Collective,
        comm: Handle,
        count: usize,
        [send, receive]: &mut [Vec<u64>; 2],
    ) -> Result<()> {
        use Collective::*;
        let needed = collective.message(count, self.rank_and_size(comm)?.1);
        assert!(needed <= send.len().min(receive.len()));
        let (send, receive, libraries) = (send.as_ptr(), receive.as_mut_ptr(), self.libraries);
        let (word, sum) = (self.constants.uint64, self.constants.sum);
        let name = match collective {
            Barrier => "MPI_Barrier",
            Bcast => "MPI_Bcast",
            Reduce => "MPI_Reduce",
            Allreduce => "MPI_Allreduce",
            Gather => "MPI_Gather",
            Scatter => "MPI_Scatter",
            Allgather => "MPI_Allgather",
            ReduceScatter => "MPI_Reduce_scatter_block",
            Alltoall => "MPI_Alltoall",
            Scan => "MPI_Scan",
            Exscan => "MPI_Exscan",
        };
        match collective {
            Barrier => call!(libraries, side, name, comm),
            Bcast => call!(libraries, side, name, receive, count, word, 0, comm),
            Reduce => call!(
                libraries, side, name, send, receive, count, word, sum, 0, comm
            ),
            Allreduce | ReduceScatter | Scan | Exscan => {
                call!(libraries, side, name, send, receive, count, word, sum, comm)
            }
            Gather | Scatter => call!(
                libraries, side, name, send, count, word, receive, count, word, 0, comm
            ),
            Allgather | Alltoall => call!(
                libraries, side, name, send, count, word, receive, count, word, comm
            ),
        }
        Ok(())
    }
}
