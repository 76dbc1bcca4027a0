//! Gives `netfold selftest` the checksum of the RTL that this build goes with.

use std::process::Command;

fn main() {
    for source in ["rtl", "boards", "checksum"] {
        println!("cargo::rerun-if-changed=hw/{source}");
    }
    let checksum = Command::new("hw/checksum")
        .output()
        .expect("hw/checksum can be run");
    println!(
        "cargo::rustc-env=NETFOLD_RTL_CHECKSUM={}",
        String::from_utf8_lossy(&checksum.stdout).trim()
    );
}
