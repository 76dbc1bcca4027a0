//! Fuzz targets for netfold's parsers, for `scripts/fuzz` and for a quick test.
//!
//! Each module is one target. Its `run` takes any bytes and panics if netfold mishandles them, and
//! its `seeds` are inputs to start from.

pub mod card;
pub mod control;
pub mod frame;
pub mod openflow;
pub mod schedule;
pub mod topology;

/// Makes a libFuzzer binary of a target.
#[macro_export]
macro_rules! libfuzzer {
    ($target:ident) => {
        libfuzzer_sys::fuzz_target!(
            init: $crate::write_seeds($crate::$target::seeds),
            |input: &[u8]| $crate::$target::run(input)
        );
    };
}

/// Writes a target's seeds into the folder that `NETFOLD_FUZZ_SEEDS` names, if it is set.
pub fn write_seeds(seeds: fn() -> Vec<Vec<u8>>) {
    if let Some(folder) = std::env::var_os("NETFOLD_FUZZ_SEEDS") {
        for (index, seed) in seeds().iter().enumerate() {
            let path = std::path::Path::new(&folder).join(format!("seed-{index}"));
            std::fs::write(path, seed).expect("the folder for seeds is writable");
        }
    }
}
