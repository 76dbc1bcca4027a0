//! A folder that keeps a sweep's finished rows, one to a file, so that any number of tasks can add to it at once.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::StudyError;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct StoredRow<T> {
    version: u32,
    /// What was measured, for whoever reads the file.
    settings: Value,
    outcome: T,
}

pub struct RowStore {
    folder: PathBuf,
}

impl RowStore {
    /// Makes the folder if need be, and fails at once if no row could be written there.
    pub fn open(folder: &Path) -> Result<Self, StudyError> {
        let writable = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
        writable.map_err(|cause| {
            StudyError::at(folder, format!("cannot keep rows in this folder: {cause}"))
        })?;
        Ok(Self {
            folder: folder.into(),
        })
    }

    /// A digest of the contents of the files that rows depend on, so that an edit of one has its rows measured again.
    pub fn fingerprint<'a>(files: impl IntoIterator<Item = &'a Path>) -> io::Result<String> {
        let digest = |path| Ok(format!("{:x}", Sha256::digest(fs::read(path)?)));
        files.into_iter().map(digest).collect()
    }

    fn path(&self, settings: &Value, fingerprint: &str) -> PathBuf {
        let digest = Sha256::digest(format!(
            "{} {settings} {fingerprint}",
            env!("CARGO_PKG_VERSION")
        ));
        self.folder.join(format!("{digest:.32x}.json"))
    }

    /// The outcome that [`Self::put`] has kept for these settings, if any.
    pub fn get<T: DeserializeOwned>(
        &self,
        settings: &Value,
        fingerprint: &str,
    ) -> Result<Option<T>, StudyError> {
        let path = self.path(settings, fingerprint);
        if !path.exists() {
            return Ok(None);
        }
        let fail = |cause: String| {
            StudyError::at(
                &path,
                format!("{cause}: remove it to have its row measured again"),
            )
        };
        match serde_json::from_str(&crate::read(&path, 1)?) {
            Ok(StoredRow {
                version: VERSION,
                outcome,
                ..
            }) => Ok(Some(outcome)),
            Ok(StoredRow { version, .. }) => Err(fail(format!(
                "it has version {version}, and this netfold reads version {VERSION}"
            ))),
            Err(cause) => Err(fail(format!("it is damaged ({cause})"))),
        }
    }

    /// A row's file appears whole or not at all, whenever the process is stopped.
    pub fn put(
        &self,
        settings: &Value,
        fingerprint: &str,
        outcome: &impl Serialize,
    ) -> Result<(), StudyError> {
        let path = self.path(settings, fingerprint);
        let row = StoredRow {
            version: VERSION,
            settings: settings.clone(),
            outcome,
        };
        let write = || -> io::Result<()> {
            let mut file = tempfile::Builder::new()
                .make_in(&self.folder, |path| fs::File::create_new(path))?;
            io::Write::write_all(&mut file, &serde_json::to_vec(&row)?)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            Ok(())
        };
        write().map_err(|cause| StudyError::at(&path, format!("cannot keep a row: {cause}")))
    }
}
