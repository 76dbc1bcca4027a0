//! Where a service listens.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Unix(PathBuf),
    /// `HOST:PORT`.
    Tcp(String),
}

impl Address {
    /// Takes `HOST`, `HOST:PORT`, or the path of a Unix socket, which has a `/` in it.
    pub fn parse(text: &str, default_port: u16) -> Result<Self, String> {
        let text = text.trim();
        if text.contains('/') && !text.contains("://") {
            return Ok(Self::Unix(text.into()));
        }
        if let Ok(ip) = text.trim_matches(['[', ']']).parse::<IpAddr>() {
            return Ok(Self::Tcp(SocketAddr::new(ip, default_port).to_string()));
        }
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) => (host, port.parse().ok()),
            None => (text, Some(default_port)),
        };
        port.filter(|_| !host.is_empty() && !host.contains([' ', '/']))
            .map(|port| Self::Tcp(format!("{host}:{port}")))
            .ok_or_else(|| format!("{text:?} is not an address: give HOST, HOST:PORT or a path"))
    }

    pub fn loopback(port: u16) -> Self {
        Self::Tcp(format!("127.0.0.1:{port}"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unix(path) => path.display().fmt(f),
            Self::Tcp(address) => address.fmt(f),
        }
    }
}
