//! Starts a program with one of the embedded libraries preloaded.

use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result};
use netfold_abi::launch::{started_ranks, static_linkage};
use netfold_driver::variable;

use crate::failure::usage_error;

pub static PLUGIN: &[u8] =
    include_bytes!(concat!(env!("NETFOLD_LIBRARIES"), "/libnetfold_plugin.so"));
pub static METER: &[u8] =
    include_bytes!(concat!(env!("NETFOLD_LIBRARIES"), "/libnetfold_meter.so"));
pub static TIMER: &[u8] =
    include_bytes!(concat!(env!("NETFOLD_LIBRARIES"), "/libnetfold_timer.so"));

static SUPPRESSIONS: &[u8] = include_bytes!("valgrind.supp");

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

/// The program, and those among its first arguments. Behind a wrapper such as `valgrind`, the MPI program is one of those.
pub(crate) fn programs_among(words: &[OsString], folder: &Path) -> impl Iterator<Item = PathBuf> {
    (words.iter().take(33)).filter_map(move |word| find_program(word, folder).ok())
}

/// Fails if the program, or one among its arguments, has an MPI library linked into it.
pub fn refuse_static(words: &[OsString], folder: &Path) -> Result<()> {
    let found = programs_among(words, folder).find_map(|program| static_linkage(&program));
    found.map_or(Ok(()), |message| Err(usage_error(message)))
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
    let mut valgrind = OsString::from("--suppressions=");
    valgrind.push(path.with_extension("supp"));
    valgrind.push(" ");
    valgrind.extend(env::var_os("VALGRIND_OPTS"));
    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .env("LD_PRELOAD", preload)
        .env("ASAN_OPTIONS", sanitizer)
        .env("VALGRIND_OPTS", valgrind)
        .envs(
            (env::var_os(variable::RANKS).or_else(started_ranks))
                .map(|ranks| (variable::RANKS, ranks)),
        );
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
    for (path, contents) in [
        (&path, library),
        (&path.with_extension("supp"), SUPPRESSIONS),
    ] {
        if !fs::read(path).is_ok_and(|found| found == contents) {
            fs::create_dir_all(folder)?;
            // The file is renamed into place, because another run may be loading it.
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(contents)?;
            file.persist(path)?;
        }
    }
    Ok(path)
}

pub fn cannot_run(cause: &io::Error, command: &Command) -> anyhow::Error {
    let program = command.get_program().display();
    usage_error(format!("cannot run {program}: {cause}"))
}
