//! The machines of a rehearsal: each a network namespace and a host name, on one management network.
//!
//! All are in one user namespace, in which the user is root. None can reach anything outside.

use std::fs::{self, File};
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use futures_util::TryStreamExt;
use netfold_wire::Station;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use rtnetlink::{Handle, LinkBridge, LinkUnspec, LinkVeth};

use super::namespace::{card_interface, disable_tx_offload, map_user, quieten, with_netlink};
pub use crate::deprecated::in_machines::*;

/// Each host's interface to its card.
pub const INTERFACE: &str = "nf0";
const MANAGEMENT: &str = "mgmt";
const KINDS: [(&str, CloneFlags); 2] = [
    ("net", CloneFlags::CLONE_NEWNET),
    ("uts", CloneFlags::CLONE_NEWUTS),
];

pub struct MachineSpec {
    pub name: String,
    /// If it is a host: which, and its addresses on the cards' network.
    pub host: Option<(usize, Station)>,
}

/// The address of a machine on the management network, 10.77.0.0/16.
pub fn address(machine: usize) -> Ipv4Addr {
    Ipv4Addr::from(0x0a4d_0001 + machine as u32)
}

/// The machines last as long as this does.
pub struct Machines(Vec<File>);

impl Machines {
    /// Moves this process, which must have one thread, into the namespace where the cards are.
    /// `folder` gets links by which other processes can [`enter`] each machine.
    pub fn create(plans: &[MachineSpec], folder: &Path) -> io::Result<Self> {
        map_user(|_| 0)?;
        let (hub, mut held) = (File::open("/proc/self/ns/net")?, Self(Vec::new()));
        for (index, plan) in plans.iter().enumerate() {
            let built = std::thread::scope(|scope| scope.spawn(|| build(index, plan, &hub)).join());
            let files = built.map_err(|_| io::Error::other("a thread panicked"))??;
            let folder = folder.join(&plan.name);
            fs::create_dir_all(&folder)?;
            for (kind, file) in files {
                let target = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
                std::os::unix::fs::symlink(target, folder.join(kind))?;
                held.0.push(file);
            }
        }
        block_on(async |netlink| {
            netlink
                .link()
                .add(LinkBridge::new(MANAGEMENT).up().build())
                .execute()
                .await?;
            let bridge = index_of(netlink, MANAGEMENT).await?;
            for (index, plan) in plans.iter().enumerate() {
                let port = LinkUnspec::new_with_name(&format!("m{index}")).controller(bridge);
                netlink.link().set(port.up().build()).execute().await?;
                if let Some((host, _)) = plan.host {
                    let link = LinkUnspec::new_with_name(&card_interface(host));
                    netlink.link().set(link.up().build()).execute().await?;
                }
            }
            Ok(())
        })?;
        Ok(held)
    }
}

/// Moves this process, which must have one thread, onto the machine whose links are in `folder`.
pub fn enter(folder: &Path) -> io::Result<()> {
    let open = |kind: &str| File::open(folder.join(kind));
    let (user, others) = (open("user")?, KINDS.map(|(kind, flag)| (open(kind), flag)));
    let identity =
        |path: PathBuf| fs::metadata(path).map(|m| std::os::unix::fs::MetadataExt::ino(&m));
    if identity(folder.join("user"))? != identity("/proc/self/ns/user".into())? {
        setns(user, CloneFlags::CLONE_NEWUSER)?;
    }
    others
        .into_iter()
        .try_for_each(|(file, flag)| Ok(setns(file?, flag)?))
}

/// Gives this process the `/sys` of the machine that it has entered, and `hosts` for `/etc/hosts`.
pub fn mount_own_files(hosts: &Path) -> io::Result<()> {
    let none = None::<&str>;
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(Some(hosts), "/etc/hosts", none, MsFlags::MS_BIND, none)?;
    Ok(mount(
        Some("sysfs"),
        "/sys",
        Some("sysfs"),
        MsFlags::empty(),
        none,
    )?)
}

/// Runs in a thread of its own, which it moves into the new namespaces.
fn build(index: usize, plan: &MachineSpec, hub: &File) -> io::Result<Vec<(&'static str, File)>> {
    unshare(KINDS[0].1 | KINDS[1].1)?;
    nix::unistd::sethostname(&plan.name)?;
    quieten();
    let mut cables = vec![(MANAGEMENT, format!("m{index}"), address(index), 16, None)];
    cables.extend(
        plan.host.map(|(host, Station { mac, ip })| {
            (INTERFACE, card_interface(host), ip, 15, Some(mac))
        }),
    );
    block_on(async |netlink| {
        netlink
            .link()
            .set(LinkUnspec::new_with_name("lo").up().build())
            .execute()
            .await?;
        for (near, far, ip, prefix, mac) in cables {
            netlink
                .link()
                .add(LinkVeth::new(near, &far).build())
                .execute()
                .await?;
            let moved = LinkUnspec::new_with_name(&far).setns_by_fd(hub.as_raw_fd());
            netlink.link().set(moved.build()).execute().await?;
            let link = mac
                .into_iter()
                .fold(LinkUnspec::new_with_name(near), |link, mac| {
                    link.address(mac.into())
                });
            netlink.link().set(link.up().build()).execute().await?;
            netlink
                .address()
                .add(index_of(netlink, near).await?, ip.into(), prefix)
                .execute()
                .await?;
        }
        Ok(())
    })?;
    if plan.host.is_some() {
        disable_tx_offload(INTERFACE)?;
    }
    let open = |kind| Ok((kind, File::open(format!("/proc/thread-self/ns/{kind}"))?));
    ["user", KINDS[0].0, KINDS[1].0]
        .into_iter()
        .map(open)
        .collect()
}

fn block_on(job: impl AsyncFnOnce(&Handle) -> Result<(), rtnetlink::Error>) -> io::Result<()> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(with_netlink(job))
}

async fn index_of(netlink: &Handle, name: &str) -> Result<u32, rtnetlink::Error> {
    let link = netlink
        .link()
        .get()
        .match_name(name.into())
        .execute()
        .try_next()
        .await?;
    link.map(|link| link.header.index)
        .ok_or(rtnetlink::Error::RequestFailed)
}
