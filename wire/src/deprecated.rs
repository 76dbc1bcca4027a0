//! Paths of earlier releases, which programs written against them still use.

pub(crate) mod in_control {
    #[deprecated(note = "renamed to `MemberConfig`")]
    pub type Seat = crate::control::MemberConfig;
    #[deprecated(note = "renamed to `FoldScope`")]
    pub use crate::control::FoldScope as Fold;
    #[deprecated(note = "renamed to `WindowWidth`")]
    pub use crate::control::WindowWidth as Width;
    #[deprecated(note = "renamed to `StallCause`")]
    pub type Finding = crate::control::StallCause;
    #[deprecated(note = "renamed to `MAX_STALL_CAUSES`")]
    pub use crate::control::MAX_STALL_CAUSES as MOST_FINDINGS;
    #[deprecated(note = "renamed to `NARROW_WINDOW`")]
    pub use crate::control::NARROW_WINDOW as NARROW;
    #[deprecated(note = "renamed to `WIDE_WINDOW`")]
    pub use crate::control::WIDE_WINDOW as WIDE;
}

pub(crate) mod in_tables {
    #[deprecated(note = "renamed to `InputRole`")]
    pub use crate::tables::InputRole as Use;
}
