//! What the command tells the meter, and what it hears back.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use crate::deprecated::in_meter::*;
use crate::{LinkParams, Nanos};

/// The variable that holds [`MeterConfig`], as JSON.
pub const ORDERS: &str = "NETFOLD_METER";
/// The variable that names the folder for a trace.
pub const TRACE: &str = "NETFOLD_METER_TRACE";
/// The variable that names the folder that emulating ranks share.
pub const FOLDER: &str = "NETFOLD_METER_FOLDER";

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct MeterConfig {
    /// The network to emulate.
    pub links: Option<LinkParams>,
    pub seed: u64,
    /// There are more ranks than cores.
    pub crowded: bool,
}

/// What a rank leaves in the shared folder when it enters `MPI_Finalize`, as JSON.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    /// Since `MPI_Init` returned.
    pub elapsed: Nanos,
    /// Calls that had to wait for another rank's data.
    pub waits: u64,
    /// Those of them that this machine ended later than the network would have.
    pub overruns: u64,
    /// Calls that were left as they are.
    pub unmetered: u64,
}

pub fn summary_file(folder: &Path, rank: u32) -> PathBuf {
    folder.join(format!("summary-{rank}"))
}
