//! Starts a program with one of the embedded libraries preloaded.

use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result};

use crate::failure::usage_error;

pub static PLUGIN: &[u8] =
    include_bytes!(concat!(env!("NETFOLD_LIBRARIES"), "/libnetfold_plugin.so"));
pub static METER: &[u8] =
    include_bytes!(concat!(env!("NETFOLD_LIBRARIES"), "/libnetfold_meter.so"));
pub static TIMER: &[u8] =
    include_bytes!(concat!(env!("NETFOLD_LIBRARIES"), "/libnetfold_timer.so"));

/// Writes `library` to a file and returns its path. The user's cache comes first, because temporary folders may be
/// mounted `noexec`. If that fails, the file goes into the folder that `fallback` gives.
pub fn install(library: &[u8], fallback: impl FnOnce() -> io::Result<PathBuf>) -> Result<PathBuf> {
    (dirs::cache_dir().context("there is no cache folder"))
        .and_then(|cache| Ok(write_into(library, &cache.join("netfold"))?))
        .or_else(|_| write_into(library, &fallback()?))
        .context("cannot write the library to preload to the cache or to a temporary folder")
}

/// Looks for a program on the PATH and then, as `mpirun` does, in `folder`, where the program will run.
pub fn find_program(name: &OsStr, folder: &Path) -> Result<PathBuf> {
    let folder = std::path::absolute(folder)?;
    let found = which::which_in(name, env::var_os("PATH"), &folder)
        .or_else(|_| which::which(folder.join(name)));
    found.map_err(|_| {
        let cause = match folder.join(name).exists() {
            true => "it is not an executable file",
            false => "there is no such program",
        };
        usage_error(format!("cannot run `{}`: {cause}", name.display()))
    })
}

/// A command that runs a program with the library at `path` preloaded. `words` is not empty.
pub fn preloaded(path: &Path, words: &[OsString]) -> Command {
    let mut preload = OsString::from(path);
    if let Some(others) = env::var_os("LD_PRELOAD") {
        preload.extend([":".into(), others]);
    }
    // AddressSanitizer would refuse to start behind a preloaded library.
    let mut sanitizer = OsString::from("verify_asan_link_order=0:");
    sanitizer.extend(env::var_os("ASAN_OPTIONS"));
    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .env("LD_PRELOAD", preload)
        .env("ASAN_OPTIONS", sanitizer);
    command
}

fn write_into(library: &[u8], folder: &Path) -> io::Result<PathBuf> {
    if folder.to_string_lossy().contains([' ', ':']) {
        return Err(io::Error::other(
            "LD_PRELOAD cannot hold a space or a colon: set TMPDIR",
        ));
    }
    let mut hasher = DefaultHasher::new();
    library.hash(&mut hasher);
    let path = folder.join(format!("libnetfold-{:016x}.so", hasher.finish()));
    if !fs::read(&path).is_ok_and(|found| found == library) {
        fs::create_dir_all(folder)?;
        // The file is renamed into place, because another run may be loading the library.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(library)?;
        file.persist(&path)?;
    }
    Ok(path)
}

pub fn cannot_run(cause: &io::Error, command: &Command) -> anyhow::Error {
    let program = command.get_program().display();
    usage_error(format!("cannot run {program}: {cause}"))
}
