//! Reads the files that users write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub fn read(path: &Path, kind: &str, most_mib: u64) -> Result<String, String> {
    let (most, mut bytes) = (most_mib << 20, Vec::new());
    (File::open(path).and_then(|file| file.take(most + 1).read_to_end(&mut bytes)))
        .map_err(|error| format!("cannot read it: {error}"))?;
    if bytes.len() as u64 > most {
        return Err(format!("a {kind} file may be {most_mib} MiB at most"));
    }
    String::from_utf8(bytes)
        .map_err(|error| format!("cannot read it as UTF-8 text, so save it as that: {error}"))
}

/// The one of `names` that differs from `name` only in case.
pub fn alike<'a>(names: impl Iterator<Item = &'a str>, name: &str) -> Option<&'a str> {
    let name = name.to_lowercase();
    names.filter(|one| one.to_lowercase() == name).min()
}

/// From 1.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text[..offset].matches('\n').count()
}
