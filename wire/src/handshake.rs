//! How every connection to the controller or to an agent starts. Each message is JSON, preceded by its length
//! as a big-endian `u32`, and every request gets one reply.

use serde::{Deserialize, Serialize};

/// Changes with the frame format too, so that a host whose frames the cards would drop is refused.
pub const VERSION: u32 = 2;
pub const MAX_MESSAGE: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Handshake {
    /// From the client, first.
    Hello {
        version: u32,
    },
    /// From a service that has a secret.
    Challenge {
        challenge: [u8; 32],
    },
    /// The challenge's HMAC-SHA256 under the secret.
    Proof {
        proof: [u8; 32],
    },
    Accepted,
    Refused {
        message: String,
    },
}
