//! The options of `netfold bench`.

use std::path::PathBuf;

use clap::Args;
use netfold_driver::Tuning;
use netfold_lab::Collective;
use netfold_lab::bench::{RunOptions, Workload};
use netfold_network::timed::Contention;
use netfold_planning::conditions::picos;
use netfold_study::units::{self, choose, normalize_name, short_time, size};
use netfold_wire::Op;
use netfold_wire::codec::Element;
use netfold_wire::control::FoldScope;
use netfold_wire::frame::{BEAT, MAX_PAYLOAD};

use super::sweep::Sweep;
use super::swept::Swept;
use crate::conditions::{ConditionOverrides, Faults, size_in_range};
use crate::options::path_with_extension;
use crate::recording::Recording;
use crate::study::traffic;

#[derive(Clone)]
pub struct Collectives {
    sequence: Vec<Collective>,
    nonblocking: bool,
}

#[derive(Args)]
pub struct Options {
    /// barrier, bcast, reduce, allreduce, gather, scatter, allgather, reduce_scatter, alltoall, scan or exscan;
    /// ibarrier, ibcast, ireduce or iallreduce; or some in turn, as in bcast+allreduce
    #[arg(value_parser = collectives)]
    collective: Collectives,
    /// The bytes of a call, or of one rank's block, with a row for each; a barrier has one row
    /// [default: 8,4KiB,64KiB,1MiB, or for blocks 8,64,1KiB]
    #[arg(long, value_delimiter = ',', value_parser = size)]
    sizes: Vec<usize>,
    /// The root of a call that has one. With `rotate`, each rank is the root in turn
    #[arg(long, value_name = "RANK|rotate", default_value = "0", value_parser = root)]
    root: usize,
    #[arg(long, default_value = "sum", value_parser = op, help = format!("One of {}", ops().join(", ")))]
    op: Op,
    /// i8 to i64, u8 to u64, f16, bf16, f32 or f64; or short, int, long, float or double
    #[arg(long, value_name = "TYPE", default_value = "f64", value_parser = element)]
    datatype: Element,
    /// Make every call wait for all ranks: none joins ahead, and none returns early
    #[arg(long)]
    no_join_ahead: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    /// Draw the times too, as SVG
    #[arg(long, value_name = "FILE", value_parser = path_with_extension("svg"))]
    pub plot: Option<PathBuf>,
    /// Keep each finished row in this folder, and measure only the rows that it lacks
    #[arg(long, value_name = "FOLDER")]
    pub store: Option<PathBuf>,
    /// Under mpirun or in a Slurm array, measure this task's share into the --store. Run again without it to get all rows
    #[arg(long, requires = "store")]
    pub split: bool,
    #[command(flatten)]
    pub sweep: Sweep,
    #[command(flatten)]
    pub variants: Swept<Variant>,
    #[command(flatten)]
    pub recording: Recording,
}

/// One value of each option that takes a list and leaves the plan as it is.
#[derive(Args)]
pub struct Variant {
    /// Make N calls in a row, and give the time of one
    #[arg(long = "loop", value_name = "N", default_value = "1")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    repeats: u32,
    /// The mean of random work before each call on each rank
    #[arg(long, value_name = "TIME", default_value = "0", value_parser = short_time)]
    skew: std::time::Duration,
    /// The payload of a frame [default: what suits each size]
    #[arg(long, value_name = "SIZE", value_parser = payload)]
    payload: Option<usize>,
    /// The share of each host's link that other frames to random hosts take, such as 50%
    #[arg(long, value_name = "SHARE", default_value = "0", value_parser = traffic)]
    traffic: f64,
    /// Run N such jobs at once, each on the next hosts or else on the same, and give the slowest's time
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..=128))]
    jobs: u32,
    #[command(flatten)]
    pub faults: Faults,
    #[command(flatten)]
    pub conditions: ConditionOverrides,
}

impl Variant {
    pub fn run_options(&self) -> RunOptions {
        let (traffic, jobs) = (self.traffic, self.jobs as usize);
        RunOptions {
            simulator: self.conditions.simulator(),
            contention: Contention { traffic, jobs },
        }
    }
}

impl Options {
    pub fn fold(&self) -> FoldScope {
        self.collective.sequence[0].fold()
    }

    pub fn workload(&self, variant: &Variant) -> Workload {
        Workload {
            collectives: self.collective.sequence.clone(),
            nonblocking: self.collective.nonblocking,
            repeats: variant.repeats as usize,
            skew: picos(variant.skew),
            late: 0,
            root: self.root,
            op: self.op,
            element: self.datatype,
        }
    }

    pub fn sizes(&self) -> &[usize] {
        let sequence = || self.collective.sequence.iter();
        match &self.sizes[..] {
            _ if sequence().all(|&c| c == Collective::Barrier) => &[0],
            [] if sequence().any(|c| c.has_blocks()) => &[8, 64, 1 << 10],
            [] => &[8, 4 << 10, 64 << 10, 1 << 20],
            given => given,
        }
    }

    pub fn tuning(&self, variant: &Variant) -> Tuning {
        Tuning {
            join_ahead: !self.no_join_ahead,
            payload: variant.payload,
        }
    }
}

fn collectives(text: &str) -> Result<Collectives, String> {
    if text.split('+').count() > 16 {
        return Err("give at most 16 collectives".into());
    }
    let parsed = text.split('+').map(collective);
    let (sequence, nonblocking): (Vec<_>, Vec<_>) = parsed.collect::<Result<_, _>>()?;
    if nonblocking.contains(&!nonblocking[0]) {
        return Err("give blocking calls or nonblocking ones, not both".into());
    }
    Ok(Collectives {
        sequence,
        nonblocking: nonblocking[0],
    })
}

/// Parses a collective's name. The flag says whether the name is that of the nonblocking form.
fn collective(text: &str) -> Result<(Collective, bool), String> {
    let name = normalize_name(text);
    let mut candidates = Collective::ALL.iter().filter(|c| c.may_be_nonblocking());
    if let Some(&found) = candidates.find(|c| name.strip_prefix('i') == Some(c.name())) {
        return Ok((found, true));
    }
    (units::collective(text).map(|found| (found, false)))
        .map_err(|choices| format!("{choices}, ibarrier, ibcast, ireduce, iallreduce"))
}

fn root(text: &str) -> Result<usize, &'static str> {
    match text.trim().parse() {
        Ok(rank) if rank != Workload::ROTATE => Ok(rank),
        _ if normalize_name(text) == "rotate" => Ok(Workload::ROTATE),
        _ => Err("give a rank, or rotate"),
    }
}

pub fn ops() -> Vec<&'static str> {
    Op::ALL[1..].iter().map(|op| op.name()).collect()
}

fn op(text: &str) -> Result<Op, String> {
    choose(text, &Op::ALL[1..], Op::name)
}

fn element(text: &str) -> Result<Element, String> {
    match normalize_name(text).trim_end_matches("_t") {
        "signed_char" | "int8" => Ok(Element::I8),
        "unsigned_char" | "byte" | "uint8" => Ok(Element::U8),
        "short" | "int16" => Ok(Element::I16),
        "unsigned_short" | "uint16" => Ok(Element::U16),
        "int" | "int32" => Ok(Element::I32),
        "unsigned" | "uint32" => Ok(Element::U32),
        "long" | "long_long" | "int64" => Ok(Element::I64),
        "unsigned_long" | "uint64" => Ok(Element::U64),
        "half" | "float16" => Ok(Element::F16),
        "bfloat16" => Ok(Element::Bf16),
        "float" | "float32" => Ok(Element::F32),
        "double" | "float64" => Ok(Element::F64),
        _ => choose(text, Element::ALL, Element::name),
    }
}

fn payload(text: &str) -> Result<usize, String> {
    (Some(size_in_range(text, BEAT..=MAX_PAYLOAD)?).filter(|size| size % BEAT == 0))
        .ok_or_else(|| format!("give a multiple of {BEAT}"))
}
