//! Runs a command on a machine of `netfold sim`. The rehearsal's `ssh` script calls this.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use netfold_driver::variable;
use netfold_network::live::{OpenVSwitch, machines};

use crate::failure::{say, usage_error};
use crate::mpirun::set_default_env;
use crate::{OPENFLOW_ENV, TOPOLOGY_ENV};

/// `words` are the arguments of ssh: flags, the machine's name, and a command for the machine's shell.
pub fn enter(folder: &Path, words: &[String]) -> Result<ExitCode> {
    let mut words = words
        .iter()
        .map(String::as_str)
        .skip_while(|word| word.starts_with('-'));
    let name = words.next().ok_or_else(|| usage_error("name a machine"))?;
    let machine = folder.join("machines").join(name);
    if !machine.exists() {
        return Err(usage_error(format!(
            "there is no machine {name}: {} lists them",
            folder.join("machines").display()
        )));
    }
    machines::enter(&machine)
        .with_context(|| format!("cannot enter {name}: is netfold sim still running?"))?;

    if let Err(cause) = machines::mount_own_files(&folder.join("hosts")) {
        say(format!(
            "cannot mount {name}'s own /etc/hosts and /sys, which MPICH needs: {cause}"
        ));
    }

    let (line, mut shell) = (Vec::from_iter(words).join(" "), Command::new("bash"));
    if !line.is_empty() {
        shell.args(["-c", &line]);
    }
    shell.env(TOPOLOGY_ENV, folder.join("topology.toml"));
    shell.env(variable::SECRET_FILE, folder.join("secret"));
    shell.env(variable::CONTROLLER, machines::address(0).to_string());
    let openflow = OpenVSwitch::controller(&folder.join("switches"));
    shell.env(OPENFLOW_ENV, openflow.to_string());
    for launcher in [
        "OMPI_MCA_plm_rsh_agent",
        "PRTE_MCA_plm_ssh_agent",
        "HYDRA_LAUNCHER_EXEC",
    ] {
        shell.env(launcher, folder.join("ssh"));
    }
    let defaults = [
        // Simulated cards are slow, and all machines share their cores.
        (variable::RETRY_MIN, "5ms"),
        (variable::RETRY_MAX, "20ms"),
        (variable::SPIN, "0"),
        (variable::YIELD, "1"),
        ("OMPI_MCA_mpi_yield_when_idle", "1"),
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
        // The user is root inside the machine's user namespace only.
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        // Launchers use the management network, and MPI's own messages use the cards' network.
        ("OMPI_MCA_oob_tcp_if_include", "mgmt"),
        ("HYDRA_IFACE", "mgmt"),
        ("OMPI_MCA_pml", "ob1"),
        ("OMPI_MCA_btl", "self,vader,tcp"),
        ("OMPI_MCA_btl_tcp_if_include", machines::INTERFACE),
        ("UCX_TLS", "tcp,self"),
        ("UCX_NET_DEVICES", machines::INTERFACE),
    ];
    set_default_env(&mut shell, &defaults);
    Err(shell.exec()).context("cannot run bash")
}
