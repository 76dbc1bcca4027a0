//! A program to study: a trace of it, or a model.

use std::path::{Path, PathBuf};

use netfold_trace::{Clock, Event, Reader, rank_file};

use crate::StudyError;
use crate::model::Model;

/// The most ranks that a program may have, because a replay keeps a file open for each rank.
pub const MAX_RANKS: u32 = 16384;

/// One rank's events.
pub type Events<'a> = Box<dyn Iterator<Item = Result<Event, StudyError>> + 'a>;

pub struct Program {
    pub path: PathBuf,
    pub ranks: u32,
    pub clock: Clock,
    model: Option<Model>,
}

impl Program {
    /// Opens a trace if `path` is a folder, and a model if it is a file. `ranks` scales a model, and must match a
    /// trace.
    pub fn open(path: &Path, ranks: Option<u32>) -> Result<Self, StudyError> {
        let fail = |cause: &str| Err(StudyError::at(path, cause));
        let (found, clock, model) = if path.is_dir() {
            if !rank_file(path, 0).exists() {
                return fail("this folder holds no trace: `netfold profile` makes one");
            }
            let header = Reader::open(path, 0)?.header;
            if ranks.is_some_and(|ranks| ranks != header.ranks) {
                return fail(&format!(
                    "it was traced on {} ranks: leave -n out, or derive a model with `netfold model`",
                    header.ranks
                ));
            }
            (header.ranks, header.clock, None)
        } else if path
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"rank-"))
        {
            return fail("this is one rank of a trace: give its folder");
        } else {
            let model = Model::read(path)?;
            (ranks.unwrap_or(model.ranks), Clock::Wall, Some(model))
        };
        if !(1..=MAX_RANKS).contains(&found) {
            return fail(&format!(
                "a program may have 1 to {MAX_RANKS} ranks, not {found}"
            ));
        }
        if let Some(Err(cause)) = model.as_ref().map(|model| model.check(found)) {
            return fail(&cause);
        }
        Ok(Self {
            path: path.into(),
            ranks: found,
            clock,
            model,
        })
    }

    /// One rank's events. `seed` determines the random variation of a model's compute times.
    pub fn events(&self, rank: u32, seed: u64) -> Result<Events<'_>, StudyError> {
        if let Some(model) = &self.model {
            return Ok(Box::new(model.events(rank, self.ranks, seed).map(Ok)));
        }
        let reader = Reader::open(&self.path, rank)?;
        if reader.header.ranks != self.ranks {
            let cause = "it is of another run than rank 0's";
            return Err(StudyError::at(&rank_file(&self.path, rank), cause));
        }
        Ok(Box::new(reader.map(|event| Ok(event?))))
    }

    /// A warning, if any of these ranks' traces end before `MPI_Finalize`.
    pub fn truncation_warning(&self, ranks: &[u32]) -> Option<String> {
        let others = if ranks.len() > 1 {
            format!(" and {} more", ranks.len() - 1)
        } else {
            String::new()
        };
        let (path, first) = (self.path.display(), ranks.first()?);
        Some(format!(
            "{path} is cut short on rank {first}{others}, and is read up to the cut"
        ))
    }
}
