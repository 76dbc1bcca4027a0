//! Times that `netfold tune` has measured on a testbed, which take the estimate's place in choosing what to offload.

use std::path::Path;

use netfold_wire::Collective;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::text;
use crate::topology::MAX_HOSTS;

const MAX_MIB: u64 = 4;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TuningError(String);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tuning {
    version: u32,
    /// The MPI library that was measured, as it names itself.
    #[serde(default)]
    pub mpi: String,
    /// Whether the cards were simulated.
    #[serde(default)]
    pub simulated: bool,
    pub rows: Vec<Measurement>,
}

/// The times of one call, with a rank on each of `hosts` hosts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Measurement {
    pub hosts: usize,
    #[serde(serialize_with = "write_name", deserialize_with = "read_name")]
    pub collective: Collective,
    /// The message or, in a collective of blocks, one block.
    pub bytes: usize,
    pub offload_us: f64,
    pub host_us: f64,
}

fn write_name<S: Serializer>(collective: &Collective, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(collective.name())
}

fn read_name<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Collective, D::Error> {
    let name = String::deserialize(deserializer)?;
    let mut all = Collective::ALL.iter().copied();
    all.find(|one| one.name().eq_ignore_ascii_case(name.trim()))
        .ok_or_else(|| {
            let names = Vec::from_iter(Collective::ALL.iter().map(|one| one.name())).join(", ");
            de::Error::custom(format!("{name:?} is none of the collectives {names}"))
        })
}

impl Tuning {
    pub const VERSION: u32 = 1;

    pub fn new(mpi: String, simulated: bool, rows: Vec<Measurement>) -> Self {
        Self {
            version: Self::VERSION,
            mpi,
            simulated,
            rows,
        }
    }

    pub fn read(path: &Path) -> Result<Self, TuningError> {
        (text::read(path, "tuning", MAX_MIB).and_then(|text| Self::parse(&text)))
            .map_err(|cause| TuningError(format!("{}: {cause}", path.display())))
    }

    fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        let syntax = |error| format!("it is not a table that `netfold tune` writes: {error}");
        let Versioned { version } = serde_json::from_str(text).map_err(syntax)?;
        text::check_version(version, Self::VERSION)?;
        let tuning: Self = serde_json::from_str(text).map_err(syntax)?;
        if tuning.rows.is_empty() {
            return Err("it has no rows: run `netfold tune` again".into());
        }
        let mut seen = std::collections::HashSet::new();
        for (row, number) in tuning.rows.iter().zip(1..) {
            let problem = if !(2..=MAX_HOSTS).contains(&row.hosts) {
                format!("`hosts` must be 2 to {MAX_HOSTS}")
            } else if row.offload_us <= 0.0 || row.host_us <= 0.0 {
                "times must be above 0".into()
            } else if !seen.insert((row.hosts, row.collective, row.bytes)) {
                "an earlier row has the same hosts, collective and bytes".into()
            } else {
                continue;
            };
            return Err(format!("row {number}: {problem}"));
        }
        Ok(tuning)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("it has only strings and numbers")
    }

    /// The rows of one collective by size, for the measured number of hosts that is nearest to `members` by ratio.
    pub(super) fn curve(&self, collective: Collective, members: usize) -> Vec<Measurement> {
        let rows = self.rows.iter().filter(|row| row.collective == collective);
        let distance = |hosts: usize| (1000 * hosts.max(members) / hosts.min(members), hosts);
        let nearest = rows
            .clone()
            .map(|row| row.hosts)
            .min_by_key(|&hosts| distance(hosts));
        let mut curve = Vec::from_iter(rows.filter(|row| Some(row.hosts) == nearest).copied());
        curve.sort_by_key(|row| row.bytes);
        curve
    }
}

/// Whether offload is faster at a size, with both times interpolated. The curve's ends hold beyond it.
pub(super) fn gains(curve: &[Measurement], bytes: f64) -> bool {
    let index = curve.partition_point(|row| (row.bytes as f64) < bytes);
    let (below, above) = (
        &curve[index.saturating_sub(1)],
        &curve[index.min(curve.len() - 1)],
    );
    let saved = |row: &Measurement| row.host_us - row.offload_us;
    let share = (bytes - below.bytes as f64) / (above.bytes - below.bytes).max(1) as f64;
    saved(below) + share * (saved(above) - saved(below)) > 0.0
}
