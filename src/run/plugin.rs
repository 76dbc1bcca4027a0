//! Writes the embedded plugin to where the dynamic loader can find it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

static LIBRARY: &[u8] = include_bytes!(env!("NETFOLD_PLUGIN"));

/// Uses the user's cache, as temporary folders may forbid code, or else `spare`.
pub fn install(spare: &Path) -> Result<PathBuf> {
    (dirs::cache_dir().context("there is no cache folder"))
        .and_then(|cache| Ok(write_into(&cache.join("netfold"))?))
        .or_else(|_| write_into(spare))
        .with_context(|| format!("cannot write the plugin to {}", spare.display()))
}

fn write_into(folder: &Path) -> io::Result<PathBuf> {
    if folder.to_string_lossy().contains([' ', ':']) {
        return Err(io::Error::other(
            "LD_PRELOAD cannot hold a space or a colon: set TMPDIR",
        ));
    }
    let mut hasher = DefaultHasher::new();
    LIBRARY.hash(&mut hasher);
    let path = folder.join(format!("libnetfold-{:016x}.so", hasher.finish()));
    if !fs::read(&path).is_ok_and(|found| found == LIBRARY) {
        fs::create_dir_all(folder)?;
        // Renamed into place, as another run may be loading it.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(LIBRARY)?;
        file.persist(&path)?;
    }
    Ok(path)
}
