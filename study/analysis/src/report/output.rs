//! A file that a run is to write at its end.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::StudyError;

/// Opened before the run, so that a bad path is known at once. What the file held stays until
/// there is a result, and a file that was made for one that never came is removed.
pub struct OutputFile {
    path: PathBuf,
    file: File,
    placeholder: bool,
}

impl OutputFile {
    pub fn open(option: &str, path: &Path) -> Result<Self, StudyError> {
        let placeholder = fs::symlink_metadata(path).is_err();
        let file = File::options()
            .append(true)
            .create(true)
            .open(path)
            .map_err(|cause| {
                StudyError(format!(
                    "{option} {}: cannot write it: {cause}",
                    path.display()
                ))
            })?;
        let path = path.into();
        Ok(Self {
            path,
            file,
            placeholder,
        })
    }

    pub fn check_distinct<'a>(files: impl Iterator<Item = &'a Self>) -> Result<(), StudyError> {
        let mut seen = HashSet::new();
        let mut real =
            files.filter_map(|file| file.path.canonicalize().ok().filter(|path| path.is_file()));
        match real.find(|path| !seen.insert(path.clone())) {
            Some(twice) => Err(StudyError::at(
                &twice,
                "it is named for two results: give each a file of its own",
            )),
            None => Ok(()),
        }
    }

    pub fn write(mut self, text: &str) -> io::Result<()> {
        self.empty()?;
        writeln!(self.file, "{text}").map_err(|cause| {
            io::Error::other(format!("cannot write {}: {cause}", self.path.display()))
        })?;
        self.placeholder = false;
        Ok(())
    }

    /// For a result that is written as it comes.
    pub fn begin(mut self) -> io::Result<File> {
        self.empty()?;
        self.placeholder = false;
        self.file.try_clone()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn empty(&self) -> io::Result<()> {
        // A file behind /dev/stdout holds the program's output.
        if self.file.metadata()?.is_file() && !self.is_stream() {
            self.file.set_len(0)?;
        }
        Ok(())
    }

    fn is_stream(&self) -> bool {
        ["/dev/stdout", "/dev/stderr", "/dev/fd"]
            .iter()
            .any(|name| self.path.starts_with(name))
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        if self.placeholder {
            fs::remove_file(&self.path).ok();
        }
    }
}
