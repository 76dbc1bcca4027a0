//! Reads the files that users write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub fn read(path: &Path, kind: &str, max_mib: u64) -> Result<String, String> {
    let (max_bytes, mut bytes) = (max_mib << 20, Vec::new());
    (File::open(path).and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes)))
        .map_err(|error| format!("cannot read it: {error}"))?;
    if bytes.len() as u64 > max_bytes {
        return Err(format!("a {kind} file may be {max_mib} MiB at most"));
    }
    String::from_utf8(bytes)
        .map_err(|error| format!("cannot read it as UTF-8 text, so save it as that: {error}"))
}

/// The one of `names` that differs from `name` only in case.
pub fn find_ignoring_case<'a>(names: impl Iterator<Item = &'a str>, name: &str) -> Option<&'a str> {
    let name = name.to_lowercase();
    names
        .filter(|candidate| candidate.to_lowercase() == name)
        .min()
}

/// The number of the line that holds byte `offset`, counted from 1.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text[..offset].matches('\n').count()
}

pub fn check_version(found: u32, latest: u32) -> Result<(), String> {
    if !(1..=latest).contains(&found) {
        let later = String::from_iter((latest > 1).then(|| format!(" to {latest}")));
        return Err(format!(
            "the file has version {found}, and this netfold reads version 1{later}"
        ));
    }
    Ok(())
}
