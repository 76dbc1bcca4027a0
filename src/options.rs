//! Options that several subcommands take.

use clap::Args;
use netfold_driver::{OffloadPolicy, variable};

#[cfg(feature = "sim")]
use netfold_study::units::probability;
use netfold_study::units::size;

#[cfg(feature = "sim")]
#[derive(Args)]
#[command(next_help_heading = "Faults, each a probability for every frame on every link")]
pub struct Faults {
    /// Lose it
    #[arg(long, value_name = "P", default_value = "0", value_parser = probability)]
    loss: f64,
    /// Deliver it twice
    #[arg(long, value_name = "P", default_value = "0", value_parser = probability)]
    duplicate: f64,
    /// Hold it while later frames pass
    #[arg(long, value_name = "P", default_value = "0", value_parser = probability)]
    reorder: f64,
    /// Flip one to three of its bits
    #[arg(long, value_name = "P", default_value = "0", value_parser = probability)]
    corrupt: f64,
}

#[cfg(feature = "sim")]
impl Faults {
    pub fn seeded(&self, seed: u64) -> netfold_network::Faults {
        netfold_network::Faults {
            loss: self.loss,
            duplicate: self.duplicate,
            reorder: self.reorder,
            corrupt: self.corrupt,
            seed,
        }
    }
}

#[cfg(feature = "sim")]
#[derive(Args)]
pub struct SeededFaults {
    #[command(flatten)]
    faults: Faults,
    /// Seed the draws
    #[arg(long, value_name = "S", default_value = "0")]
    seed: u64,
}

#[cfg(feature = "sim")]
impl From<&SeededFaults> for netfold_network::Faults {
    fn from(given: &SeededFaults) -> Self {
        given.faults.seeded(given.seed)
    }
}

#[derive(Args)]
#[command(next_help_heading = "What to offload. Where ranks differ, the strictest holds")]
pub struct Offload {
    /// Leave every call to the MPI library
    #[arg(long, env = variable::OFF, value_parser = clap::builder::FalseyValueParser::new())]
    off: bool,
    /// Offload Gather, Alltoall and their like even at sizes where the MPI library is faster
    #[arg(long, env = variable::ALWAYS, value_parser = clap::builder::FalseyValueParser::new())]
    always: bool,
    /// Leave smaller calls to the MPI library
    #[arg(long, env = variable::MIN_SIZE, value_name = "SIZE", value_parser = size)]
    min_size: Option<usize>,
    /// Leave larger calls to the MPI library
    #[arg(long, env = variable::MAX_SIZE, value_name = "SIZE", value_parser = size)]
    max_size: Option<usize>,
}

impl From<&Offload> for OffloadPolicy {
    fn from(offload: &Offload) -> Self {
        Self {
            off: offload.off,
            always: offload.always,
            min_size: offload.min_size.map_or(0, |size| size as u64),
            max_size: offload.max_size.map_or(u64::MAX, |size| size as u64),
        }
    }
}

#[derive(Args)]
pub struct Stalls {
    /// How long a rank waits for the cards before it says why; 0 is never
    #[arg(long, env = variable::STALL_AFTER, value_name = "TIME", default_value = "10s", value_parser = netfold_study::units::wall_time)]
    pub stall_after: std::time::Duration,
    /// How long a dead link or card may hold a call up before the job is ended; 0 is for ever
    #[arg(long, env = variable::GIVE_UP_AFTER, value_name = "TIME", default_value = "20s", value_parser = netfold_study::units::wall_time)]
    pub give_up_after: std::time::Duration,
}

/// A path with this extension, or none.
#[cfg(feature = "sim")]
pub fn file_of(
    extension: &'static str,
) -> impl Fn(&str) -> Result<std::path::PathBuf, String> + Clone {
    move |text| {
        let path = std::path::PathBuf::from(text);
        match path.extension() {
            Some(given) if !given.eq_ignore_ascii_case(extension) => Err(format!(
                "the file is {}: give a name that ends in .{extension}",
                extension.to_uppercase()
            )),
            _ => Ok(path),
        }
    }
}
