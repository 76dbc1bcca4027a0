//! The conventions that any command-line program is expected to follow.

#![cfg(feature = "sim")]

use std::process::Command;

fn netfold(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_netfold"));
    command
        .args(arguments.split(' '))
        .env_remove("RUST_LOG")
        .env_remove("NO_COLOR");
    command
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    // The whole sweep would take an hour.
    let long = "bench allreduce --topology star:2 --sizes 1MiB --seed 1-10000";
    for arguments in [
        "--help",
        "plan",
        "dissector",
        "completions zsh",
        "census examples/jacobi.toml",
        long,
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = netfold(arguments).stdout(writer).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && said.lines().all(|line| line.contains(" of 10000")),
            "{arguments}: {said}"
        );
    }
}

#[test]
fn it_logs_only_when_asked() {
    let logged = |level: Option<&str>| {
        let output = netfold("bench barrier")
            .envs(level.map(|level| ("RUST_LOG", level)))
            .output();
        String::from_utf8(output.unwrap().stderr)
            .unwrap()
            .contains("a group of 8 members is set up")
    };
    assert_eq!(
        [None, Some("warn"), Some("info")].map(logged),
        [false, false, true]
    );
}

#[test]
fn no_color_wins() {
    let coloured = |no_color: &str| {
        let output = netfold("run --help")
            .env("CLICOLOR_FORCE", "1")
            .env("NO_COLOR", no_color)
            .output();
        output.unwrap().stdout.contains(&0x1b)
    };
    assert_eq!(["", "1"].map(coloured), [true, false]);
}
