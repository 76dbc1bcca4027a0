//! A private network namespace with a veth pair for each host. It needs no root.

use std::{fs, io};

use caps::{CapSet, Capability};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};
use rtnetlink::{LinkUnspec, LinkVeth};

/// The end of a host's cable that its ranks use.
pub fn host_interface(host: usize) -> String {
    format!("nf{host}")
}

pub(super) fn card_interface(host: usize) -> String {
    format!("nf{host}card")
}

/// Moves this process, which must have one thread, into a new network namespace. It keeps its user
/// and group, and the programs that it starts may open raw sockets there.
pub fn enter() -> io::Result<()> {
    let (uid, gid) = (geteuid(), getegid());
    // In a user namespace root would lose its rights over other users' files.
    if !(uid.is_root() && unshare(CloneFlags::CLONE_NEWNET).is_ok()) {
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
        fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))?;
        for set in [CapSet::Inheritable, CapSet::Ambient] {
            caps::raise(None, set, Capability::CAP_NET_RAW).map_err(io::Error::other)?;
        }
    }
    // IPv6 would chatter on each new link. Where it stays on, the cards switch that like any frame.
    fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1").ok();
    Ok(())
}

pub(super) async fn cable(hosts: usize) -> io::Result<()> {
    let (connection, handle, _) = rtnetlink::new_connection()?;
    let connection = tokio::spawn(connection);
    let outcome = async {
        let mut names = vec!["lo".to_owned()];
        for host in 0..hosts {
            let (near, far) = (host_interface(host), card_interface(host));
            handle
                .link()
                .add(LinkVeth::new(&near, &far).build())
                .execute()
                .await?;
            names.extend([near, far]);
        }
        for name in names {
            handle
                .link()
                .set(LinkUnspec::new_with_name(&name).up().build())
                .execute()
                .await?;
        }
        Ok::<(), rtnetlink::Error>(())
    };
    let outcome = outcome.await;
    connection.abort();
    outcome.map_err(|cause| io::Error::other(format!("cannot make veth pairs: {cause}")))
}
