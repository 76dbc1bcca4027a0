//! Messages to an agent, after the [handshake](crate::handshake).

use serde::{Deserialize, Serialize};

use crate::control::MemberConfig;

pub const PORT: u16 = 20039;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
pub enum Request {
    Describe,
    /// Checks the card's ID, and takes its registers for this connection alone, until it closes.
    Claim,
    Read {
        address: u16,
    },
    Write {
        address: u16,
        value: u32,
    },
    /// Has the agent's host make an Allreduce as the only member of a group, and check the result. The
    /// reply's value is 0 if no result came within `patience_ms`. `seat` configures the member.
    Call {
        seat: MemberConfig,
        bytes: u32,
        patience_ms: u32,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "reply", rename_all = "snake_case")]
pub enum Reply {
    Description(Description),
    Value { value: u32 },
    Done,
    Refused { message: String },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    pub card: Option<String>,
    /// The card is one of `netfold sim`'s.
    pub simulated: bool,
    pub host: Option<HostDescription>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostDescription {
    pub name: String,
    pub interface: String,
    pub mac: [u8; 6],
}

/// Asks for the [`InterfaceDetails`] of the agent's host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
pub enum HostRequest {
    Interface,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InterfaceDetails {
    pub mtu: usize,
    /// The interface tags its frames.
    pub is_vlan: bool,
    /// The bytes that the kernel grants a rank's socket, for receiving and for sending.
    pub buffers: [usize; 2],
}
