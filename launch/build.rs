//! Builds the plugin, the meter and the timer, so that the command can embed them: `cargo install` copies only executables.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    for source in [
        "controller/channel/src",
        "host/abi",
        "host/collectives",
        "study/meter",
        "study/timer",
        "host/plugin",
        "study/trace/src",
        "host/driver/src",
        "wire/src",
        "Cargo.lock",
    ] {
        println!("cargo::rerun-if-changed=../{source}");
    }
    let var = |name| env::var(name).expect("cargo sets it for build scripts");
    let (folder, target) = (PathBuf::from(var("OUT_DIR")).join("plugin"), var("TARGET"));
    let libraries = folder.join(&target).join("plugin");
    println!("cargo::rustc-env=NETFOLD_LIBRARIES={}", libraries.display());
    // Clippy has its own OUT_DIR and runs no code, so empty libraries are enough.
    if cfg!(clippy) {
        fs::create_dir_all(&libraries).expect("OUT_DIR is writable");
        for name in [
            "libnetfold_plugin.so",
            "libnetfold_meter.so",
            "libnetfold_timer.so",
        ] {
            fs::write(libraries.join(name), "").expect("OUT_DIR is writable");
        }
        return;
    }
    let status = Command::new(var("CARGO"))
        .args(["build", "--profile", "plugin"])
        .args(["--package", "netfold-plugin", "--package", "netfold-meter"])
        .args(["--package", "netfold-timer"])
        .args(["--target", &target, "--target-dir"])
        .arg(&folder)
        // A build folder of the user's choice is locked by the cargo that runs this script.
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .status()
        .expect("cargo can be run");
    assert!(status.success(), "the libraries did not build");
}
