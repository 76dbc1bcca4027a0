//! `netfold doctor`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use netfold_controller::doctor::{Doctor, Finding};
use netfold_launch::TOPOLOGY_ENV;
use netfold_launch::failure::{print, usage_error};
use netfold_launch::report::pluralize;
use netfold_planning::Topology;
use netfold_wire::Address;

use super::{SecretFile, agent_address};

#[derive(clap::Args)]
pub struct Options {
    /// The topology to compare with, and whose agents to ask
    #[arg(long, env = TOPOLOGY_ENV, value_name = "FILE")]
    topology: Option<String>,
    /// Agents to ask, in place of a topology [default: the one on this machine]
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',', value_parser = agent_address)]
    agent: Vec<Address>,
    /// Write what is found to a new topology file
    #[arg(long, value_name = "FILE")]
    write: Option<PathBuf>,
    #[command(flatten)]
    secret: SecretFile,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let file = options.topology.as_deref();
    let file = file.filter(|_| options.agent.is_empty());
    let topology = file.map(Topology::load).transpose().map_err(usage_error)?;
    if let Some(path) = options.write.as_deref().filter(|path| path.exists()) {
        return Err(usage_error(format!(
            "--write {}: it exists already: name a new file",
            path.display()
        )));
    }
    let mut doctor = Doctor::new(options.secret.read()?);
    match (&topology, &options.agent[..]) {
        (Some(topology), _) => doctor.connect_all(topology),
        (None, []) => doctor.connect(&Address::loopback(netfold_wire::agent::PORT)),
        (None, agents) => agents.iter().for_each(|agent| doctor.connect(agent)),
    }
    let examined = doctor.examine(topology.as_ref());

    let mut faults = 0;
    for finding in &doctor.findings {
        faults += usize::from(matches!(finding, Finding::Fault(_)));
        print(describe(finding))?;
    }
    examined.context("a card failed while it was being probed")?;
    print(pluralize(faults, "fault"))?;
    if let Some(path) = options.write.as_ref().filter(|_| faults > 0) {
        print(format!(
            "{} is not written: mend the faults first",
            path.display()
        ))?;
    } else if let Some(path) = &options.write {
        write_topology(&doctor, path).with_context(|| format!("--write {}", path.display()))?;
    }
    Ok(ExitCode::from(u8::from(faults > 0)))
}

pub fn describe(finding: &Finding) -> String {
    match finding {
        Finding::Good(what) => format!("ok       {what}"),
        Finding::Unknown(what) => format!("unknown  {what}"),
        Finding::Fault(what) => format!("FAULT    {what}"),
    }
}

fn write_topology(doctor: &Doctor, path: &Path) -> Result<()> {
    let text = doctor.description().to_string();
    Topology::from_toml(&text).context("what was found is not a whole fabric")?;
    std::fs::File::create_new(path)?.write_all(text.as_bytes())?;
    Ok(())
}
