//! Studies of traces and models that are made here, with times that can be worked out by hand.

mod models;
mod replay;
mod reports;
mod scaling;
mod sweeps;

use std::fs;

use netfold_study::{Program, StudyError};
use netfold_trace::LinkParams;
use tempfile::TempDir;

/// A byte takes 1 ns.
const LINKS: LinkParams = LinkParams {
    latency: 1000,
    bandwidth: Some(8_000_000_000),
    traffic: 0.0,
};

/// `steps` is the inside of an array of inline tables.
fn model(ranks: u32, repeat: u64, steps: &str) -> Result<Program, StudyError> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("model.toml");
    fs::write(
        &path,
        format!("version = 1\nranks = 2\nrepeat = {repeat}\nstep = [{steps}]"),
    )
    .unwrap();
    Program::open(&path, Some(ranks))
}
