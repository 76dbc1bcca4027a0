//! What hosts, cards and the controller agree on. For anyone who reads or writes netfold's bytes.
//!
//! [`codec::Frame`] is one frame of a round, and a [`tables::Rule`] tells a card what to do with it. This crate does
//! no I/O. [`verilog::package`] and [`dissector::lua`] copy its numbers for the RTL and for Wireshark.

/// Declares a fieldless enum with a list of its values and a name for each.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$doc])* $variant,)+ }

        impl $name {
            /// Every value, in the order of their numbers.
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)+ }
            }
        }
    };
}

mod address;
pub mod agent;
mod attached_port;
pub mod calls;
pub mod codec;
mod collective;
pub mod control;
#[allow(unsafe_code)]
mod crc;
mod deprecated;
pub mod dissector;
pub mod frame;
pub mod handshake;
pub mod jobs;
mod offload_table;
pub mod registers;
pub mod tables;
pub mod verilog;

pub use address::Address;
pub use attached_port::AttachedPort;
pub use collective::Collective;
#[allow(deprecated)]
pub use deprecated::{
    in_frame::{Element, Frame, Header},
    tally,
};
pub use frame::{FrameError, Label, Op, Station};
