//! Verilates SUME's wrapper around the core, and one ALU alone, and compiles them with the C shim.
//!
//! The wrapper is built twice, since a model that can write a waveform is slower even when it does not.

use std::path::{Path, PathBuf};
use std::process::{Command, exit};
use std::{env, fs};

const HW: &str = "../../hw";

fn main() {
    // Clippy links nothing, and would repeat this slow build in an output folder of its own.
    if cfg!(clippy) {
        return;
    }
    for source in ["rtl", "boards", "core.f", "checksum"] {
        println!("cargo::rerun-if-changed={HW}/{source}");
    }
    println!("cargo::rerun-if-changed=rtl");
    println!("cargo::rerun-if-changed=src/shim.cpp");
    let root = verilator(Command::new("verilator").args(["--getenv", "VERILATOR_ROOT"]));
    let include = Path::new(root.trim()).join("include");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("verilated");
    // Files of an earlier build would be compiled along with this one's.
    fs::remove_dir_all(&out).ok();

    let mut build = cc::Build::new();
    build.cpp(true).std("c++17").opt_level(2).debug(false);
    build.warnings(false).flag("-w");
    build.includes([&out, &include, &include.join("vltstd")]);
    let mut compiler = build.get_compiler().to_command();
    if compiler.arg("--version").output().is_err() {
        fail("netfold's simulator needs a C++ compiler: install the package `g++`");
    }
    let checksum = Command::new(format!("{HW}/checksum")).output();
    let checksum = checksum.expect("hw/checksum can be run").stdout;
    let source = format!(
        "-DNETFOLD_SOURCE=32'h{}",
        String::from_utf8_lossy(&checksum).trim()
    );
    let verilate = |model, top, options: &[&str]| {
        verilator(
            Command::new("verilator")
                .args(["--cc", "-O3", "-Wno-fatal", "--output-split", "0"])
                // The C++ compiler's time grows faster than the length of a function.
                .args(["--output-split-cfuncs", "3000"])
                .args(["--x-assign", "fast", "--x-initial", "fast", &source])
                .args(options)
                .args(["--prefix", model])
                .args(["--top-module", top, "-F", &format!("{HW}/core.f")])
                .args(["-F", &format!("{HW}/boards/sume/files.f")])
                .args(["rtl/netfold_sim.sv", "--Mdir"])
                .arg(&out),
        );
        write_unity_file(&out, model)
    };
    let trace_options = ["--trace", "--trace-structs"];
    // At most one card uses the traced model, and optimising it would double the time of this build.
    let mut traced = build.clone();
    traced.file(verilate("Vnetfold_traced", "netfold_sim", &trace_options));
    build.objects(traced.opt_level(0).compile_intermediates());
    build.file(verilate("Vnetfold_sim", "netfold_sim", &[]));
    build.file(verilate("Vnetfold_alu", "netfold_alu", &[]));
    let runtime = ["verilated", "verilated_threads", "verilated_vcd_c"];
    build.files(runtime.map(|name| include.join(format!("{name}.cpp"))));
    build.file("src/shim.cpp").compile("netfold_rtl");
}

/// Writes one C++ file that includes all of a model's sources, so that Verilator's headers are parsed once.
fn write_unity_file(out: &Path, model: &str) -> PathBuf {
    let mut includes: Vec<String> = (fs::read_dir(out).expect("Verilator made its folder"))
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .filter(|name| name.starts_with(model) && name.ends_with(".cpp"))
        .map(|name| format!("#include \"{name}\"\n"))
        .collect();
    includes.sort();
    let path = out.join(format!("all_{model}.cpp"));
    fs::write(&path, includes.concat()).expect("OUT_DIR is writable");
    path
}

fn verilator(command: &mut Command) -> String {
    match command.output() {
        Ok(output) if output.status.success() => String::from_utf8_lossy(&output.stdout).into(),
        Ok(output) => {
            eprintln!("{}", String::from_utf8_lossy(&output.stderr));
            fail("Verilator failed: netfold needs version 5.006 or later")
        }
        Err(error) => fail(&format!(
            "cannot run Verilator ({error}): install the package `verilator`"
        )),
    }
}

fn fail(message: &str) -> ! {
    eprintln!("error: {message}");
    exit(1)
}
