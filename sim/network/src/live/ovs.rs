//! A private Open vSwitch, with a bridge for each switch of a topology.
//!
//! It runs its userspace datapath, and each port is a Unix socket that carries frames after a
//! 16-bit length. So it needs no root, no kernel module and no namespace.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use netfold_planning::Topology;
use netfold_planning::topology::Port;
use netfold_wire::Address;
use nix::sys::prctl;
use nix::sys::signal::Signal;

use super::HostPorts;

const START_TIMEOUT: Duration = Duration::from_secs(60);

/// Dropping it stops the daemons.
pub struct OpenVSwitch {
    folder: PathBuf,
    daemons: Vec<Child>,
}

impl OpenVSwitch {
    /// Where the bridges look for their controller, if it is started in `folder`.
    pub fn controller(folder: &Path) -> Address {
        Address::Unix(folder.join("openflow"))
    }

    /// The bridges are named `s0`, `s1`, ... whatever the topology calls them.
    pub fn start(topology: &Topology, folder: &Path) -> io::Result<Self> {
        let mut this = Self {
            folder: folder.into(),
            daemons: Vec::new(),
        };
        this.run("ovsdb-tool", ["create"])?;
        this.daemon("ovsdb-server", &["--remote=punix:db.sock"])?;
        let deadline = Instant::now() + START_TIMEOUT;
        while !folder.join("db.sock").exists()
            && Instant::now() < deadline
            && this.daemons[0].try_wait()?.is_none()
        {
            std::thread::sleep(Duration::from_millis(2));
        }
        let init = ["--retry", "--timeout=10", "--no-wait", "init"];
        this.run("ovs-vsctl", init)?;
        this.start_bridges()?;

        let mut line = format!("--timeout={}", START_TIMEOUT.as_secs());
        for (index, switch) in topology.switches().iter().enumerate() {
            let (node, datapath) = (topology.cards().len() + index, switch.datapath);
            line += &format!(
                " -- add-br s{index} -- set bridge s{index} datapath_type=dummy fail_mode=secure \
                 protocols=OpenFlow13 other_config:datapath-id={datapath:016x} \
                 other_config:disable-in-band=true -- set-controller s{index} unix:openflow \
                 -- set controller s{index} max_backoff=1000"
            );
            for &(number, _) in topology.cables(node) {
                let name = port_name(Port { node, number });
                line += &format!(
                    " -- add-port s{index} {name} -- set interface {name} type=dummy \
                     ofport_request={number} options:pstream=punix:{name}"
                );
            }
        }
        this.run("ovs-vsctl", line.split(' '))?;
        Ok(this)
    }

    /// Starts `ovs-vswitchd`, which runs all the bridges. After a restart they have no flows.
    pub fn start_bridges(&mut self) -> io::Result<()> {
        self.daemons.truncate(1);
        let arguments = [
            "--pidfile",
            "--enable-dummy",
            "--disable-system",
            "--disable-system-route",
        ];
        self.daemon("ovs-vswitchd", &arguments)
    }

    /// Returns once `ovs-vswitchd` has ended.
    pub async fn bridges_ended(&mut self) {
        while self
            .daemons
            .get_mut(1)
            .is_some_and(|daemon| matches!(daemon.try_wait(), Ok(None)))
        {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Connects every bridge to the live network.
    pub async fn attach(&self, topology: &Topology, ports: &mut HostPorts) -> io::Result<()> {
        for node in topology.cards().len()..topology.nodes() {
            for &(number, _) in topology.cables(node) {
                let port = Port { node, number };
                ports.attach_switch(port, self.port(port)).await?;
            }
        }
        Ok(())
    }

    /// The socket of a switch's port.
    pub fn port(&self, port: Port) -> PathBuf {
        self.folder.join(port_name(port))
    }

    /// A command for one of Open vSwitch's programs, with the environment that points it at this instance.
    pub fn command(&self, program: &str) -> Command {
        // The daemons are not on a plain user's path.
        let path = std::env::var("PATH").unwrap_or_default() + ":/usr/local/sbin:/usr/sbin";
        let mut command = Command::new(program);
        command.envs(
            ["OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR", "OVS_SYSCONFDIR"]
                .map(|name| (name, &self.folder)),
        );
        command.env("PATH", path).stdin(Stdio::null());
        command
    }

    fn run(
        &self,
        program: &str,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> io::Result<()> {
        let output = self
            .command(program)
            .args(arguments)
            .output()
            .map_err(|e| spawn_error(program, &e))?;
        if output.status.success() {
            return Ok(());
        }
        let log = fs::read_to_string(self.folder.join("ovs.log")).unwrap_or_default();
        let stderr = String::from_utf8_lossy(&output.stderr);
        Err(io::Error::other(format!(
            "{program} failed: {} {}",
            stderr.trim(),
            log.lines().last().unwrap_or("")
        )))
    }

    #[allow(unsafe_code)]
    fn daemon(&mut self, program: &str, arguments: &[&str]) -> io::Result<()> {
        let log = File::options()
            .append(true)
            .create(true)
            .open(self.folder.join("ovs.log"))?;
        let mut command = self.command(program);
        // A process group of its own keeps Ctrl-C from the daemon, whose counters are read afterwards.
        command
            .args(arguments)
            .arg("-vsyslog:off")
            .stdout(Stdio::null())
            .stderr(log)
            .process_group(0);
        // SAFETY: the closure makes one system call, and touches no memory.
        unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)) };
        self.daemons
            .push(command.spawn().map_err(|e| spawn_error(program, &e))?);
        Ok(())
    }
}

fn port_name(Port { node, number }: Port) -> String {
    format!("p{node}-{number}")
}

fn spawn_error(program: &str, cause: &io::Error) -> io::Error {
    io::Error::other(format!(
        "cannot run {program} ({cause}): install the package `openvswitch-switch`"
    ))
}

impl Drop for OpenVSwitch {
    fn drop(&mut self) {
        for daemon in self.daemons.iter_mut().rev() {
            daemon.kill().and_then(|()| daemon.wait()).ok();
        }
    }
}
