//! Paths of earlier releases, which programs written against them still use.

#[deprecated(note = "renamed to `MessageCost`")]
pub type Passage = crate::MessageCost;
#[deprecated(note = "renamed to `CollectiveCost`")]
pub type Cost = crate::CollectiveCost;

impl crate::Program {
    #[deprecated(note = "renamed to `truncation_warning`")]
    pub fn cut_short(&self, ranks: &[u32]) -> Option<String> {
        self.truncation_warning(ranks)
    }
}

impl crate::report::OutputFile {
    #[deprecated(note = "renamed to `check_distinct`")]
    pub fn are_apart<'a>(files: impl Iterator<Item = &'a Self>) -> Result<(), crate::StudyError> {
        Self::check_distinct(files)
    }
}

pub(crate) mod in_report {
    #[deprecated(note = "renamed to `format_number`")]
    pub use crate::report::format_number as figure;
}

pub(crate) mod in_units {
    #[deprecated(note = "renamed to `normalize_name`")]
    pub use crate::units::normalize_name as plain;
}

pub(crate) mod in_stats {
    #[deprecated(note = "renamed to `interpolate`")]
    pub use crate::stats::interpolate as between;
    #[deprecated(note = "renamed to `QUANTILE_LEVELS`")]
    pub const SHARES: [f64; 21] = crate::stats::QUANTILE_LEVELS;
}
