//! Keeps the simulator and the ranks on one core. They take turns anyway, and waking a process on another core costs
//! several times as much as a whole MPI call's simulation.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixStream};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::Pid;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// A core that no other timed run has.
pub struct Core {
    mask: CpuSet,
    /// A name that only one process can hold, and that goes with it.
    _claim: UnixDatagram,
}

impl Core {
    /// Moves the calling thread to a core, unless timed runs have all that it may use.
    pub fn claim() -> Option<Self> {
        let allowed = sched_getaffinity(THIS_THREAD).ok()?;
        let mut cores = (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true));
        cores.find_map(|core| {
            let name = SocketAddr::from_abstract_name(format!("netfold-timed-core-{core}")).ok()?;
            let (_claim, mut mask) = (UnixDatagram::bind_addr(&name).ok()?, CpuSet::new());
            mask.set(core)
                .and_then(|()| sched_setaffinity(THIS_THREAD, &mask))
                .ok()?;
            Some(Self { mask, _claim })
        })
    }

    /// Moves the main thread of the process at the far end of `stream` to the core. A failure only costs time.
    pub fn share_with(&self, stream: &UnixStream) {
        let peer = getsockopt(stream, sockopt::PeerCredentials);
        _ = peer.and_then(|peer| sched_setaffinity(Pid::from_raw(peer.pid()), &self.mask));
    }
}
