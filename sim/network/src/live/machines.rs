//! The machines of a rehearsal: each a network namespace and a host name, on one management network.
//!
//! All are in one user namespace, in which the user is root. None can reach anything outside.

use std::fs::{self, File};
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use netfold_wire::Station;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use rtnetlink::{Handle, LinkBridge, LinkUnspec, LinkVeth};

use super::namespace::{
    add_link, card_interface, disable_tx_offload, index_of, map_user, set_link_up, set_sysctls,
    with_netlink,
};
pub use crate::deprecated::in_machines::*;

/// Each host's interface to its card.
pub const INTERFACE: &str = "nf0";
const MANAGEMENT: &str = "mgmt";
const NAMESPACES: [(&str, CloneFlags); 2] = [
    ("net", CloneFlags::CLONE_NEWNET),
    ("uts", CloneFlags::CLONE_NEWUTS),
];

pub struct MachineSpec {
    pub name: String,
    /// If the machine is a host: its index, and its addresses on the cards' network.
    pub host: Option<(usize, Station)>,
}

/// The address of a machine on the management network, 10.77.0.0/16.
pub fn address(machine: usize) -> Ipv4Addr {
    Ipv4Addr::from(0x0a4d_0001 + machine as u32)
}

/// Holds the machines' namespaces open. Dropping it ends them.
pub struct Machines(Vec<File>);

impl Machines {
    /// Moves this process, which must have one thread, into the namespace where the cards are.
    /// `folder` gets links by which other processes can [`enter`] each machine.
    pub fn create(specs: &[MachineSpec], folder: &Path) -> io::Result<Self> {
        map_user(|_| 0)?;
        let (hub, mut machines) = (File::open("/proc/self/ns/net")?, Self(Vec::new()));
        for (index, spec) in specs.iter().enumerate() {
            let built = std::thread::scope(|scope| scope.spawn(|| build(index, spec, &hub)).join());
            let files = built.map_err(|_| io::Error::other("a thread panicked"))??;
            let folder = folder.join(&spec.name);
            fs::create_dir_all(&folder)?;
            for (kind, file) in files {
                let target = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
                std::os::unix::fs::symlink(target, folder.join(kind))?;
                machines.0.push(file);
            }
        }
        block_on(async |netlink| {
            add_link(netlink, LinkBridge::new(MANAGEMENT).up().build()).await?;
            let bridge = index_of(netlink, MANAGEMENT).await?;
            for (index, spec) in specs.iter().enumerate() {
                let port = LinkUnspec::new_with_name(&format!("m{index}")).controller(bridge);
                netlink.link().set(port.up().build()).execute().await?;
                if let Some((host, _)) = spec.host {
                    set_link_up(netlink, &card_interface(host)).await?;
                }
            }
            Ok(())
        })?;
        Ok(machines)
    }
}

/// Moves this process, which must have one thread, onto the machine whose links are in `folder`.
pub fn enter(folder: &Path) -> io::Result<()> {
    let open = |kind: &str| File::open(folder.join(kind));
    let (user, others) = (
        open("user")?,
        NAMESPACES.map(|(kind, flag)| (open(kind), flag)),
    );
    if fs::metadata(folder.join("user"))?.ino() != fs::metadata("/proc/self/ns/user")?.ino() {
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
    let sysfs = Some("sysfs");
    Ok(mount(sysfs, "/sys", sysfs, MsFlags::empty(), none)?)
}

/// Makes one machine's namespaces and links. Moves the calling thread into them, so it needs a thread of its own.
fn build(index: usize, spec: &MachineSpec, hub: &File) -> io::Result<Vec<(&'static str, File)>> {
    unshare(NAMESPACES[0].1 | NAMESPACES[1].1)?;
    nix::unistd::sethostname(&spec.name)?;
    set_sysctls();
    let mut cables = vec![(MANAGEMENT, format!("m{index}"), address(index), 16, None)];
    if let Some((host, Station { mac, ip })) = spec.host {
        cables.push((INTERFACE, card_interface(host), ip, 15, Some(mac)));
    }
    block_on(async |netlink| {
        set_link_up(netlink, "lo").await?;
        for (near, far, ip, prefix, mac) in cables {
            add_link(netlink, LinkVeth::new(near, &far).build()).await?;
            let moved = LinkUnspec::new_with_name(&far).setns_by_fd(hub.as_raw_fd());
            netlink.link().set(moved.build()).execute().await?;
            let mut link = LinkUnspec::new_with_name(near);
            if let Some(mac) = mac {
                link = link.address(mac.into());
            }
            netlink.link().set(link.up().build()).execute().await?;
            let interface = index_of(netlink, near).await?;
            let request = netlink.address().add(interface, ip.into(), prefix);
            request.execute().await?;
        }
        Ok(())
    })?;
    if spec.host.is_some() {
        disable_tx_offload(INTERFACE)?;
    }
    let open = |kind| Ok((kind, File::open(format!("/proc/thread-self/ns/{kind}"))?));
    ["user", NAMESPACES[0].0, NAMESPACES[1].0]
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
