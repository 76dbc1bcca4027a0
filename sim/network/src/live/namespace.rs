//! A private network namespace with a veth pair for each host. It needs no root.

use std::os::fd::AsRawFd;
use std::{fs, io};

use caps::{CapSet, Capability};
use futures_util::TryStreamExt;
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};
use rtnetlink::packet_route::link::LinkMessage;
use rtnetlink::{Handle, LinkUnspec, LinkVeth};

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
    // In a user namespace root would lose its rights over other users' files.
    if geteuid().is_root() && unshare(CloneFlags::CLONE_NEWNET).is_ok() {
        set_sysctls();
        return Ok(());
    }
    map_user(|id| id)?;
    for set in [CapSet::Inheritable, CapSet::Ambient] {
        caps::raise(None, set, Capability::CAP_NET_RAW).map_err(io::Error::other)?;
    }
    Ok(())
}

/// Enters new user and network namespaces, where `inside` maps the present user and group ids to the new ones.
pub(super) fn map_user(inside: fn(u32) -> u32) -> io::Result<()> {
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{} {uid} 1", inside(uid)))?;
    fs::write("/proc/self/gid_map", format!("{} {gid} 1", inside(gid)))?;
    set_sysctls();
    Ok(())
}

/// Disables IPv6, which sends frames of its own on each new link, and IPv4's reverse-path filter, which needs a
/// route back to each card. Errors are ignored: containers often forbid the change, and seldom need it.
pub(super) fn set_sysctls() {
    for (setting, value) in [
        ("ipv6/conf/default/disable_ipv6", "1"),
        ("ipv4/conf/default/rp_filter", "0"),
        ("ipv4/conf/all/rp_filter", "0"),
    ] {
        fs::write(format!("/proc/sys/net/{setting}"), value).ok();
    }
}

pub(super) async fn with_netlink(
    job: impl AsyncFnOnce(&Handle) -> Result<(), rtnetlink::Error>,
) -> io::Result<()> {
    let (connection, handle, _) = rtnetlink::new_connection()?;
    let connection = tokio::spawn(connection);
    let outcome = job(&handle).await;
    connection.abort();
    outcome.map_err(|cause| io::Error::other(format!("cannot make virtual links: {cause}")))
}

pub(super) async fn add_link(netlink: &Handle, link: LinkMessage) -> Result<(), rtnetlink::Error> {
    netlink.link().add(link).execute().await
}

pub(super) async fn set_link_up(netlink: &Handle, name: &str) -> Result<(), rtnetlink::Error> {
    let link = LinkUnspec::new_with_name(name).up();
    netlink.link().set(link.build()).execute().await
}

pub(super) async fn index_of(netlink: &Handle, name: &str) -> Result<u32, rtnetlink::Error> {
    let request = netlink.link().get().match_name(name.into());
    let link = request.execute().try_next().await?;
    link.map(|link| link.header.index)
        .ok_or(rtnetlink::Error::RequestFailed)
}

/// Makes a veth pair for each host, and brings the pairs and loopback up.
pub async fn cable(hosts: usize) -> io::Result<()> {
    with_netlink(async |netlink| {
        let mut names = vec!["lo".to_owned()];
        for host in 0..hosts {
            let (near, far) = (host_interface(host), card_interface(host));
            add_link(netlink, LinkVeth::new(&near, &far).build()).await?;
            names.extend([near, far]);
        }
        for name in names {
            set_link_up(netlink, &name).await?;
        }
        Ok(())
    })
    .await?;
    (0..hosts).try_for_each(|host| disable_tx_offload(&host_interface(host)))
}

/// With offload on, a veth hands the card TCP segments and UDP datagrams with no checksum and longer than a frame.
#[allow(unsafe_code)]
pub(super) fn disable_tx_offload(interface: &str) -> io::Result<()> {
    use nix::libc;
    const SET_TX_CHECKSUM: u32 = 0x17;
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::DGRAM, None)?;
    let mut command = [SET_TX_CHECKSUM, 0];
    let mut request = libc::ifreq {
        ifr_name: std::array::from_fn(|i| interface.as_bytes().get(i).map_or(0, |&b| b as _)),
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_data: command.as_mut_ptr().cast(),
        },
    };
    // SAFETY: this ethtool command reads two words through the `ifreq`.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL, &raw mut request) };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}
