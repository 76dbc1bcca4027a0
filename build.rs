//! Builds the plugin and the meter, so that the command can embed them: `cargo install` copies only executables.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    for source in [
        "channel/src",
        "host/abi",
        "host/meter",
        "host/plugin",
        "study/trace/src",
        "host/driver/src",
        "wire/src",
        "Cargo.lock",
    ] {
        println!("cargo::rerun-if-changed={source}");
    }
    let var = |name| env::var(name).expect("cargo sets it for build scripts");
    let (folder, target) = (PathBuf::from(var("OUT_DIR")).join("plugin"), var("TARGET"));
    let status = Command::new(var("CARGO"))
        .args([
            "build",
            "--package",
            "netfold-plugin",
            "--package",
            "netfold-meter",
            "--profile",
            "plugin",
        ])
        .args(["--target", &target, "--target-dir"])
        .arg(&folder)
        // Under clippy this names clippy's driver.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        // A build folder of the user's choice is locked by the cargo that runs this script.
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .status()
        .expect("cargo can be run");
    assert!(status.success(), "the libraries did not build");
    let libraries = folder.join(target).join("plugin");
    println!("cargo::rustc-env=NETFOLD_LIBRARIES={}", libraries.display());
}
