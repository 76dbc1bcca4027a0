//! The folder of a rehearsal, and the commands that use it.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use netfold_network::live::machines;
use netfold_planning::Topology;

use super::{CONTROLLER, machine_specs};

/// A folder that the rehearsal made. It is removed on drop, unless the user has put something in it.
pub struct FolderGuard(pub PathBuf);

impl Drop for FolderGuard {
    fn drop(&mut self) {
        for name in ["boards", "cut", "machines", "switches"] {
            fs::remove_dir_all(self.0.join(name)).ok();
        }
        for name in ["hosts", "secret", "ssh", "topology.toml"] {
            fs::remove_file(self.0.join(name)).ok();
        }
        fs::remove_dir(&self.0).ok();
    }
}

fn quoted(path: &Path) -> Result<String> {
    Ok(shlex::try_quote(&path.to_string_lossy())?.into())
}

pub fn write_files(folder: &Path, topology: &Topology) -> Result<()> {
    let secret = format!("{:032x}\n", rand::random::<u128>());
    let ssh = format!(
        "#!/bin/sh\nexec {} enter {} -- \"$@\"\n",
        quoted(&std::env::current_exe()?)?,
        quoted(folder)?
    );
    let specs = machine_specs(topology).into_iter().enumerate();
    let lines = specs.map(|(index, spec)| format!("{} {}\n", machines::address(index), spec.name));
    let hosts = String::from_iter(lines) + "127.0.0.1 localhost\n";
    let topology = topology.description().to_string();
    for (name, mode, text) in [
        ("hosts", 0o600, hosts),
        ("secret", 0o600, secret),
        ("ssh", 0o700, ssh),
        ("topology.toml", 0o600, topology),
    ] {
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(folder.join(name))?;
        file.write_all(text.as_bytes())?;
    }
    let mut folders = ["boards", "cut", "switches"].into_iter();
    Ok(folders.try_for_each(|name| fs::create_dir(folder.join(name)))?)
}

/// The commands that start the daemons and a job on the rehearsal's machines.
pub fn instructions(topology: &Topology, folder: &Path) -> String {
    let path = |name: &str| quoted(&Path::new(".").join(folder).join(name)).unwrap_or_default();
    let ssh = path("ssh");
    let hosts = Vec::from_iter(topology.hosts().iter().map(|host| host.name.as_str()));
    let cards = topology.cards().iter().map(|card| {
        let (name, device) = (&card.name, path(&format!("boards/{}", card.name)));
        format!("{ssh} {name} netfold agent --card {name} --device {device} --listen 0.0.0.0 &")
    });
    let agents = hosts
        .iter()
        .map(|name| format!("{ssh} {name} netfold agent --host {name} --listen 0.0.0.0 &"));
    let rest = [
        format!("{ssh} {CONTROLLER} netfold doctor"),
        format!("{ssh} {CONTROLLER} netfold controller --listen 0.0.0.0 &"),
        format!(
            "{ssh} {CONTROLLER} mpirun --host {} netfold exec --report report.json -- PROGRAM",
            hosts.join(",")
        ),
        format!("{ssh} {CONTROLLER} netfold status"),
    ];
    Vec::from_iter(cards.chain(agents).chain(rest)).join("\n")
}
