//! Length-prefixed messages over TCP or a Unix socket.

use std::io::{self, ErrorKind, Read};
use std::net::ToSocketAddrs;
use std::os::fd::OwnedFd;
use std::time::Duration;

use netfold_wire::Address;
use netfold_wire::handshake::{Handshake, MAX_MESSAGE, VERSION};
use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::{SockAddr, Socket, TcpKeepalive, Type};

use crate::Secret;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How soon a client notices that the service's machine has restarted.
const KEEPALIVE: Duration = Duration::from_secs(5);

pub struct Channel {
    socket: Socket,
    broken: bool,
}

impl Channel {
    /// `timeout` is how long to wait for each reply.
    pub fn connect(
        address: &Address,
        secret: Option<&Secret>,
        timeout: Duration,
    ) -> io::Result<Self> {
        let socket = match address {
            Address::Unix(path) => open(&SockAddr::unix(path)?)?,
            Address::Tcp(name) => {
                let mut outcome = Err(ErrorKind::AddrNotAvailable.into());
                for address in name.to_socket_addrs()? {
                    outcome = outcome.or_else(|_| open(&address.into()));
                }
                outcome?
            }
        };
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(timeout))?;
        let mut channel = Self {
            socket,
            broken: false,
        };
        let denied = |message: String| io::Error::new(ErrorKind::PermissionDenied, message);
        let mut reply = channel.ask(&Handshake::Hello { version: VERSION })?;
        if let Handshake::Challenge { challenge } = reply {
            let secret =
                secret.ok_or_else(|| denied("it wants the secret: give --secret-file".into()))?;
            reply = channel.ask(&Handshake::Proof {
                proof: secret.prove(&challenge),
            })?;
        }
        match reply {
            Handshake::Accepted => Ok(channel),
            Handshake::Refused { message } => Err(denied(message)),
            _ => Err(io::Error::other("it replied out of turn")),
        }
    }

    pub fn is_broken(&self) -> bool {
        self.broken
    }

    /// A duplicate of the socket, which the caller can poll to learn that the connection has closed.
    pub fn watch(&self) -> io::Result<OwnedFd> {
        Ok(self.socket.try_clone()?.into())
    }

    pub fn ask<R: DeserializeOwned>(&mut self, request: &impl Serialize) -> io::Result<R> {
        if self.broken {
            return Err(io::Error::other("the connection failed earlier"));
        }
        self.exchange(request).map_err(|error| {
            // Refuse further requests, or a late reply would be taken for the next request's. The connection stays
            // open, since closing it would release groups that are in use.
            self.broken = true;
            match error.kind() {
                ErrorKind::WouldBlock => {
                    io::Error::new(ErrorKind::TimedOut, "it did not reply in time")
                }
                ErrorKind::UnexpectedEof => {
                    io::Error::new(error.kind(), "it closed the connection")
                }
                _ => error,
            }
        })
    }

    fn exchange<R: DeserializeOwned>(&mut self, request: &impl Serialize) -> io::Result<R> {
        let body = serde_json::to_vec(request)?;
        let message = [&(body.len() as u32).to_be_bytes()[..], &body].concat();
        let mut rest = &message[..];
        while !rest.is_empty() {
            // This may run in the user's process, which SIGPIPE could kill.
            match self.socket.send_with_flags(rest, libc::MSG_NOSIGNAL) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                sent => rest = &rest[sent?..],
            }
        }
        let mut length = [0; 4];
        self.socket.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        if length > MAX_MESSAGE {
            return Err(io::Error::other("what answers there is not netfold"));
        }
        let mut body = vec![0; length];
        self.socket.read_exact(&mut body)?;
        Ok(serde_json::from_slice(&body)?)
    }
}

fn open(address: &SockAddr) -> io::Result<Socket> {
    let socket = Socket::new(address.domain(), Type::STREAM, None)?;
    if address.is_unix() {
        socket.connect(address)?;
    } else {
        socket.set_tcp_nodelay(true)?;
        socket.set_tcp_keepalive(
            &TcpKeepalive::new()
                .with_time(KEEPALIVE)
                .with_interval(KEEPALIVE),
        )?;
        socket.connect_timeout(address, CONNECT_TIMEOUT)?;
    }
    Ok(socket)
}
