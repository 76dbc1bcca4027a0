//! `netfold mpiexec` as a program of its own, since test suites take one path for their launcher.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let netfold = env::current_exe()
        .unwrap_or_default()
        .with_file_name("netfold");
    let cause = Command::new(&netfold)
        .arg("mpiexec")
        .args(env::args_os().skip(1))
        .exec();
    eprintln!(
        "netfold-mpiexec: cannot run {}, which must be beside it: {cause}",
        netfold.display()
    );
    ExitCode::from(125)
}
