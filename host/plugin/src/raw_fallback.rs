//! UDP is the fastest transport, but a firewall or a reverse-path filter may block it. A process that was
//! given no transport, and may open raw sockets, then falls back to raw sockets for good.

use std::fmt::Display;
use std::sync::{Once, OnceLock};

use netfold_driver::{Transport, variable};

/// Why UDP did not work.
static CAUSE: OnceLock<String> = OnceLock::new();

/// The transport that overrides the settings, once this process has fallen back.
pub fn transport() -> Option<Transport> {
    CAUSE.get().map(|_| Transport::Raw)
}

pub fn is_possible() -> bool {
    CAUSE.get().is_none() && std::env::var_os(variable::RAW_FALLBACK).is_some_and(|v| !v.is_empty())
}

/// Falls back to raw sockets if possible, and returns whether it did.
pub fn activate(cause: &dyn Display) -> bool {
    let is_possible = is_possible();
    if is_possible {
        CAUSE.get_or_init(|| cause.to_string());
    }
    is_possible
}

/// Tells the user of the fallback, once. Call this when raw sockets have been seen to work.
pub fn announce(host: &str) {
    static ANNOUNCED: Once = Once::new();
    if let Some(cause) = CAUSE.get() {
        ANNOUNCED.call_once(|| {
            crate::warn(format!(
                "{host}: UDP did not work ({cause}), so using raw sockets, which are slower: \
                 check the firewall and the reverse-path filter, or give --transport raw"
            ));
        });
    }
}
