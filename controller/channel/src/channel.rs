//! Length-prefixed messages over TCP or a Unix socket.

use std::io::{self, ErrorKind, Read};
use std::net::ToSocketAddrs;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use netfold_wire::Address;
use netfold_wire::handshake::{Handshake, MAX_MESSAGE, VERSION};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::{SockAddr, Socket, TcpKeepalive, Type};

use crate::Secret;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How soon a client notices that the service's machine has restarted.
const KEEPALIVE: Duration = Duration::from_secs(5);

pub struct Channel {
    socket: Socket,
    timeout: Duration,
    /// What has arrived of messages that have not been returned yet.
    inbox: Vec<u8>,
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
        socket.set_write_timeout(Some(timeout))?;
        let mut channel = Self {
            socket,
            timeout,
            inbox: Vec::new(),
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
        self.send(request)?;
        let reply = self.receive(Instant::now() + self.timeout)?;
        // Refuse further requests, or a late reply would be taken for the next request's. The connection stays
        // open, since closing it would release groups that are in use.
        self.broken = reply.is_none();
        Ok(serde_json::from_slice(&reply.ok_or_else(Self::timed_out)?)?)
    }

    pub fn timed_out() -> io::Error {
        io::Error::new(ErrorKind::TimedOut, "it did not reply in time")
    }

    pub fn send(&mut self, request: &impl Serialize) -> io::Result<()> {
        if self.broken {
            return Err(io::Error::other("the connection failed earlier"));
        }
        let body = serde_json::to_vec(request)?;
        let message = [&(body.len() as u32).to_be_bytes()[..], &body].concat();
        let mut rest = &message[..];
        while !rest.is_empty() {
            // This may run in the user's process, which SIGPIPE could kill.
            match self.socket.send_with_flags(rest, libc::MSG_NOSIGNAL) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                sent => rest = &rest[sent.inspect_err(|_| self.broken = true)?..],
            }
        }
        Ok(())
    }

    /// The next message's JSON, if it comes by `deadline`. Messages that came before a failure are still returned.
    pub fn receive(&mut self, deadline: Instant) -> io::Result<Option<Vec<u8>>> {
        self.read_message(deadline)
            .inspect_err(|_| self.broken = true)
    }

    fn read_message(&mut self, deadline: Instant) -> io::Result<Option<Vec<u8>>> {
        loop {
            if let Some((&length, rest)) = self.inbox.split_first_chunk() {
                let length = u32::from_be_bytes(length) as usize;
                if length > MAX_MESSAGE {
                    return Err(io::Error::other("what answers there is not netfold"));
                } else if rest.len() >= length {
                    return Ok(Some(self.inbox.drain(..4 + length).skip(4).collect()));
                }
            }
            let left = deadline.saturating_duration_since(Instant::now());
            let socket = &mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)];
            match ppoll(socket, Some(left.into()), None) {
                Ok(0) => return Ok(None),
                Err(Errno::EINTR) => continue,
                ready => ready?,
            };
            let mut bytes = [0; 4096];
            match self.socket.read(&mut bytes)? {
                0 => {
                    return Err(io::Error::new(
                        ErrorKind::UnexpectedEof,
                        "it closed the connection",
                    ));
                }
                count => self.inbox.extend(&bytes[..count]),
            }
        }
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
