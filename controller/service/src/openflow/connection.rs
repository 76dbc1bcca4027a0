//! One switch's connection. A thread answers the switch's echo requests and tracks the state of its ports.

use std::collections::HashSet;
use std::io::{self, ErrorKind, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use socket2::Socket;

use super::message::{self, HEADER, Reply, Request, VERSION};

/// How long a switch may take to reply. A switch that is silent for this long is sent an echo request.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Replies that no request awaits are dropped past this many.
const BACKLOG: usize = 4096;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Shared {
    socket: Socket,
    writing: Mutex<()>,
    /// The ports that are up. Empty once the connection has ended.
    up: Mutex<HashSet<u32>>,
}

/// Dropping it closes the connection.
pub struct Connection {
    shared: Arc<Shared>,
    replies: mpsc::Receiver<io::Result<Reply>>,
    xid: u32,
}

impl Connection {
    /// Shakes hands, and returns the switch's datapath id too.
    pub fn new(socket: Socket) -> io::Result<(Self, u64)> {
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        let shared = Arc::new(Shared {
            socket,
            writing: Mutex::default(),
            up: Mutex::default(),
        });
        shared.send(Request::Hello, 0)?;
        if !matches!(shared.receive()?, Reply::Hello(VERSION..)) {
            return Err(message::error(0, 0));
        }
        let ((sender, replies), reader) = (mpsc::sync_channel(BACKLOG), Arc::clone(&shared));
        std::thread::Builder::new().spawn(move || {
            let Err(error) = reader.serve(&sender);
            lock(&reader.up).clear();
            reader.socket.shutdown(Shutdown::Both).ok();
            sender.try_send(Err(error)).ok();
        })?;
        let mut this = Self {
            shared,
            replies,
            xid: 0,
        };
        match this.ask([Request::Features, Request::Ports])?[..] {
            [Reply::Features(datapath), ..] => Ok((this, datapath)),
            _ => Err(io::Error::other("it did not say which switch it is")),
        }
    }

    pub fn is_up(&self, port: u16) -> bool {
        lock(&self.shared.up).contains(&port.into())
    }

    /// Sends requests and a barrier. Returns the replies, or the first error, once all are done.
    pub fn ask<'a>(
        &mut self,
        requests: impl IntoIterator<Item = Request<'a>>,
    ) -> io::Result<Vec<Reply>> {
        let replies = self.exchange(requests).inspect_err(|_| self.close())?;
        for reply in &replies {
            if let Reply::Error(kind, code) = *reply {
                return Err(message::error(kind, code));
            }
        }
        Ok(replies)
    }

    fn exchange<'a>(
        &mut self,
        requests: impl IntoIterator<Item = Request<'a>>,
    ) -> io::Result<Vec<Reply>> {
        self.replies
            .try_iter()
            .try_for_each(|stale| stale.map(drop))?;
        self.xid = self.xid.checked_add(1).unwrap_or(1);
        requests
            .into_iter()
            .try_for_each(|request| self.shared.send(request, 0))?;
        self.shared.send(Request::Barrier, self.xid)?;
        let (mut replies, deadline) = (Vec::new(), Instant::now() + TIMEOUT);
        loop {
            let remaining = deadline.saturating_duration_since(Instant::now());
            let reply = self.replies.recv_timeout(remaining);
            match reply.map_err(|_| io::Error::new(ErrorKind::TimedOut, "it did not reply"))?? {
                Reply::Barrier(xid) if xid == self.xid => return Ok(replies),
                Reply::Error(0, code) => return Err(message::error(0, code)),
                reply => replies.push(reply),
            }
        }
    }

    /// The switch then reconnects, and its flows are reconciled.
    pub fn close(&self) {
        self.shared.socket.shutdown(Shutdown::Both).ok();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn send(&self, request: Request, xid: u32) -> io::Result<()> {
        let _guard = lock(&self.writing);
        (&self.socket).write_all(&request.encode(xid))
    }

    fn receive(&self) -> io::Result<Reply> {
        let mut header = [0; HEADER];
        (&self.socket).read_exact(&mut header)?;
        let mut body = vec![0; Reply::body_length(header)?];
        (&self.socket).read_exact(&mut body)?;
        Reply::decode(header, &body)
    }

    fn serve(
        &self,
        replies: &mpsc::SyncSender<io::Result<Reply>>,
    ) -> io::Result<std::convert::Infallible> {
        loop {
            let peeked = self.socket.peek(&mut [MaybeUninit::uninit()]);
            if peeked.is_err_and(|e| e.kind() == ErrorKind::WouldBlock) {
                self.send(Request::Echo, 0)?;
            }
            match self.receive()? {
                Reply::Echo(xid, body) => self.send(Request::EchoReply(&body), xid)?,
                Reply::Ports(ports) => {
                    for (port, is_up) in ports {
                        let mut up = lock(&self.up);
                        if is_up {
                            up.insert(port)
                        } else {
                            up.remove(&port)
                        };
                    }
                }
                Reply::Other => {}
                reply => drop(replies.try_send(Ok(reply))),
            }
        }
    }
}
