//! A veth pair between two network namespaces that this process makes.

use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::process::Command;

use nix::sched::{CloneFlags, setns, unshare};

pub const HOST: &str = "host";
pub const PEER: &str = "peer";
pub const HOST_IP: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
pub const PEER_IP: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);

pub struct Cable {
    far_namespace: File,
}

impl Cable {
    /// Moves the main thread, which must be the caller, to the near end.
    pub fn new() -> io::Result<Self> {
        unshare(CloneFlags::CLONE_NEWNET)?;
        let far_namespace = File::open("/proc/thread-self/ns/net")?;
        unshare(CloneFlags::CLONE_NEWNET)?;
        let (cable, near) = (Self { far_namespace }, std::process::id());
        cable.at_far_end(|| {
            ip(&format!(
                "link add {PEER} type veth peer name {HOST} netns {near}"
            ))?;
            bring_up(PEER, PEER_IP)
        })?;
        bring_up(HOST, HOST_IP)?;
        Ok(cable)
    }

    /// The sockets that `job` opens stay in the far namespace.
    pub fn at_far_end<T: Send>(&self, job: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        let there = || {
            setns(&self.far_namespace, CloneFlags::CLONE_NEWNET)?;
            job()
        };
        std::thread::scope(|scope| scope.spawn(there).join()).expect("the job does not panic")
    }
}

fn bring_up(interface: &str, address: Ipv4Addr) -> io::Result<()> {
    ip(&format!("address add {address}/24 dev {interface}"))?;
    ip(&format!("link set {interface} up"))
}

fn ip(words: &str) -> io::Result<()> {
    let status = Command::new("ip").args(words.split(' ')).status()?;
    (status.success().then_some(())).ok_or_else(|| io::Error::other(format!("`ip {words}` failed")))
}
