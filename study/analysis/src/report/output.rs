//! A file that a run is to write at its end.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::StudyError;

/// An output file that is opened before the run, so that a bad path is reported at once. The old contents stay until
/// there is a result. A file that `open` created is removed if no result is written.
pub struct OutputFile {
    path: PathBuf,
    file: File,
    remove_on_drop: bool,
}

impl OutputFile {
    pub fn open(option: &str, path: &Path) -> Result<Self, StudyError> {
        let remove_on_drop = fs::symlink_metadata(path).is_err();
        let file = File::options().append(true).create(true).open(path);
        let file = file.map_err(|cause| {
            let path = path.display();
            StudyError(format!("{option} {path}: cannot write it: {cause}"))
        })?;
        Ok(Self {
            path: path.into(),
            file,
            remove_on_drop,
        })
    }

    /// Opens the file of `option`, if the user gave one.
    pub fn open_optional(option: &str, path: Option<&Path>) -> Result<Option<Self>, StudyError> {
        path.map(|path| Self::open(option, path)).transpose()
    }

    pub fn check_distinct<'a>(files: impl Iterator<Item = &'a Self>) -> Result<(), StudyError> {
        let mut seen = HashSet::new();
        let mut real = files.filter_map(Self::real_path);
        match real.find(|path| !seen.insert(path.clone())) {
            Some(twice) => Err(StudyError::at(
                &twice,
                "it is named for two results: give each a file of its own",
            )),
            None => Ok(()),
        }
    }

    /// Fails if the file is one that the run has read.
    pub fn check_not_input(&self, inputs: &[PathBuf]) -> Result<(), StudyError> {
        let real = self.real_path();
        match inputs
            .iter()
            .find(|input| real.is_some() && input.canonicalize().ok() == real)
        {
            Some(input) => Err(StudyError(format!(
                "{} would be overwritten: give the result another name",
                input.display()
            ))),
            None => Ok(()),
        }
    }

    pub fn write(mut self, text: &str) -> io::Result<()> {
        self.truncate()?;
        writeln!(self.file, "{text}").map_err(|cause| {
            io::Error::other(format!("cannot write {}: {cause}", self.path.display()))
        })?;
        self.remove_on_drop = false;
        Ok(())
    }

    /// Truncates the file and returns it, for a result that is written piece by piece.
    pub fn begin(mut self) -> io::Result<File> {
        self.truncate()?;
        self.remove_on_drop = false;
        self.file.try_clone()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path with its links resolved. `None` for anything but a regular file.
    fn real_path(&self) -> Option<PathBuf> {
        self.path.canonicalize().ok().filter(|path| path.is_file())
    }

    fn truncate(&self) -> io::Result<()> {
        // A file behind /dev/stdout holds the program's output, and must not be truncated.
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
        if self.remove_on_drop {
            fs::remove_file(&self.path).ok();
        }
    }
}
