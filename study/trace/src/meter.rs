//! The configuration that the command passes to the meter, and the summary that each rank returns.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use crate::deprecated::in_meter::*;
use crate::{LinkParams, Nanos};

/// The environment variable that holds [`MeterConfig`], as JSON.
pub const CONFIG: &str = "NETFOLD_METER";
/// The environment variable that names the folder for a trace.
pub const TRACE: &str = "NETFOLD_METER_TRACE";
/// The environment variable that names the folder that emulating ranks share.
pub const FOLDER: &str = "NETFOLD_METER_FOLDER";

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct MeterConfig {
    /// The network to emulate.
    pub links: Option<LinkParams>,
    pub seed: u64,
    /// The machine is oversubscribed: there are more ranks than cores.
    pub crowded: bool,
}

/// The totals that a rank writes to the shared folder, as JSON, when it enters `MPI_Finalize`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    /// The time since `MPI_Init` returned.
    pub elapsed: Nanos,
    /// Calls that had to wait for another rank's data.
    pub waits: u64,
    /// The waits that ended later on this machine than they would have on the emulated network.
    pub overruns: u64,
    /// Calls that were neither traced nor delayed.
    pub unmetered: u64,
}

pub fn summary_file(folder: &Path, rank: u32) -> PathBuf {
    folder.join(format!("summary-{rank}"))
}
