//! A blocking connection to the controller. Closing it releases the groups that it holds.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use netfold_wire::control::{MAX_MESSAGE, Reply, Request, Seat, VERSION, Width};
use socket2::SockRef;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error("cannot talk to the controller: {0}")]
    Io(#[from] io::Error),
    #[error("{0}")]
    NoRoom(String),
    #[error("the controller refused: {0}")]
    Refused(String),
}

pub struct Control {
    stream: UnixStream,
    host: u32,
}

impl Control {
    pub fn connect(path: &Path, host: &str) -> Result<Self, ControlError> {
        let stream = UnixStream::connect(path)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let mut control = Self { stream, host: 0 };
        let (version, host) = (VERSION, host.into());
        match control.ask(&Request::Hello { version, host })? {
            Reply::Welcome { host } => Ok(Self { host, ..control }),
            other => Err(refusal(other)),
        }
    }

    /// The controller's number for this host.
    pub fn host(&self) -> u32 {
        self.host
    }

    pub fn open(&mut self, hosts: Vec<u32>, width: Width) -> Result<u64, ControlError> {
        match self.ask(&Request::Open { hosts, width })? {
            Reply::Opened { group } => Ok(group),
            other => Err(refusal(other)),
        }
    }

    pub fn join(&mut self, group: u64, member: u32) -> Result<Seat, ControlError> {
        match self.ask(&Request::Join { group, member })? {
            Reply::Joined(seat) => Ok(seat),
            other => Err(refusal(other)),
        }
    }

    pub fn release(&mut self, group: u64) -> Result<(), ControlError> {
        match self.ask(&Request::Release { group })? {
            Reply::Released => Ok(()),
            other => Err(refusal(other)),
        }
    }

    fn ask(&mut self, request: &Request) -> io::Result<Reply> {
        self.exchange(request).inspect_err(|_| {
            // A late reply must not pass for the next one. Reading alone stops, since closing
            // would release groups that are in use.
            self.stream.shutdown(std::net::Shutdown::Read).ok();
        })
    }

    fn exchange(&mut self, request: &Request) -> io::Result<Reply> {
        let body = serde_json::to_vec(request)?;
        let message = [&(body.len() as u32).to_be_bytes()[..], &body].concat();
        let mut rest = &message[..];
        while !rest.is_empty() {
            // The process is the user's, and SIGPIPE may well kill it.
            match SockRef::from(&self.stream).send_with_flags(rest, libc::MSG_NOSIGNAL) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                sent => rest = &rest[sent?..],
            }
        }
        let mut length = [0; 4];
        self.stream.read_exact(&mut length)?;
        let mut body = vec![0; MAX_MESSAGE.min(u32::from_be_bytes(length) as usize)];
        self.stream.read_exact(&mut body)?;
        Ok(serde_json::from_slice(&body)?)
    }
}

fn refusal(reply: Reply) -> ControlError {
    match reply {
        Reply::NoRoom { message } => ControlError::NoRoom(message),
        Reply::Refused { message } => ControlError::Refused(message),
        other => ControlError::Refused(format!("it replied out of turn: {other:?}")),
    }
}
