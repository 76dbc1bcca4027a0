//! `netfold model`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use netfold_launch::failure::{print, say, usage_error};

#[derive(clap::Args)]
pub struct Options {
    /// The folders of traces of one program and input, on two or more numbers of ranks
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    if let Some(path) = options.traces.iter().find(|path| !path.is_dir()) {
        let path = path.display();
        return Err(usage_error(format!(
            "{path} is not a folder: give traces that `netfold profile` has made"
        )));
    }
    let programs = options
        .traces
        .iter()
        .map(|path| super::open_program(path, None));
    let model = netfold_study::scaling::derive(&programs.collect::<Result<Vec<_>>>()?)?;
    model.warnings.iter().for_each(say);
    print(model.text.trim_end())
}
