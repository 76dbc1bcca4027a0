//! The shared secret. It is never sent or shown: a client proves it by an HMAC of a challenge.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use hmac::{Hmac, Mac};
use sha2::Sha256;

const LENGTHS: std::ops::RangeInclusive<usize> = 16..=1024;

#[derive(Clone)]
pub struct Secret(Hmac<Sha256>);

impl Secret {
    /// The secret is the file's bytes, without any white space and byte-order mark around them.
    pub fn read(path: &Path) -> io::Result<Self> {
        let fail = |cause: &dyn std::fmt::Display| {
            io::Error::other(format!("secret file {}: {cause}", path.display()))
        };
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(4096).read_to_end(&mut bytes))
            .map_err(|error| fail(&error))?;
        let secret = bytes
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&bytes)
            .trim_ascii();
        if !LENGTHS.contains(&secret.len()) {
            return Err(fail(
                &"it must hold 16 to 1024 bytes, as from `head -c 32 /dev/urandom | base64`",
            ));
        }
        Hmac::new_from_slice(secret)
            .map(Self)
            .map_err(|error| fail(&error))
    }

    pub fn prove(&self, challenge: &[u8; 32]) -> [u8; 32] {
        self.hmac(challenge).finalize().into_bytes().into()
    }

    /// Checks a proof in constant time.
    pub fn accepts(&self, challenge: &[u8; 32], proof: &[u8; 32]) -> bool {
        self.hmac(challenge).verify_slice(proof).is_ok()
    }

    fn hmac(&self, challenge: &[u8; 32]) -> Hmac<Sha256> {
        self.0.clone().chain_update(challenge)
    }
}
