//! One switch's connection. A thread answers the switch's echo requests and tracks the state of its ports.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use socket2::Socket;

use super::entry::{Entry, GroupCommand, GroupEntry};
use super::message::{self, HEADER, Reply, Request, VERSION, kind};

/// How long a switch may take to reply. A switch that is silent for this long is sent an echo request.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Hardware installs flows slowly, so a barrier follows this many requests, and each such batch has its own time.
const BATCH: usize = 8;
/// The most parts of a reply. Replies that no request awaits are dropped past this many.
const MAX_PARTS: usize = 4096;

/// A request, and how an error names it.
pub struct Outgoing {
    kind: u8,
    body: Vec<u8>,
    name: String,
}

impl Outgoing {
    pub fn add_flow(entry: &Entry) -> Self {
        Self {
            kind: kind::FLOW_MOD,
            body: entry.add(),
            name: format!("to add {entry}"),
        }
    }

    pub fn delete_flow(entry: &Entry) -> Self {
        Self {
            kind: kind::FLOW_MOD,
            body: entry.delete(),
            name: format!("to delete {entry}"),
        }
    }

    pub fn group(command: GroupCommand, group: &GroupEntry) -> Self {
        let name = format!("to {command:?} the group {:#x}", group.id).to_lowercase();
        Self {
            kind: kind::GROUP_MOD,
            body: group.body(command),
            name,
        }
    }

    pub fn multipart(subtype: u16) -> Self {
        let (kind, body) = message::multipart(subtype, &[]);
        Self {
            kind,
            body,
            name: format!("the multipart request {subtype}"),
        }
    }
}

impl From<Request<'_>> for Outgoing {
    fn from(request: Request) -> Self {
        let bytes = request.encode(0);
        Self {
            kind: bytes[1],
            body: bytes[HEADER..].into(),
            name: format!("the request {request:?}"),
        }
    }
}

/// A reply, or one part of one.
pub struct Incoming {
    pub reply: Reply,
    header: [u8; HEADER],
    body: Vec<u8>,
}

impl Incoming {
    /// What a part of a multipart reply lists.
    pub fn list(&self) -> &[u8] {
        message::tail(&self.body, 8)
    }

    fn xid(&self) -> u32 {
        let [.., a, b, c, d] = self.header;
        u32::from_be_bytes([a, b, c, d])
    }

    fn has_more(&self) -> bool {
        self.header[1] == kind::MULTIPART_REPLY
            && self.body.get(3).is_some_and(|flags| flags & 1 == 1)
    }
}

/// What a switch says of a connection.
pub struct Identity {
    pub datapath: u64,
    /// Zero on the main connection.
    pub auxiliary: u8,
}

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
    replies: mpsc::Receiver<io::Result<Incoming>>,
    xid: u32,
}

impl Connection {
    /// Shakes hands.
    pub fn new(socket: Socket) -> io::Result<(Self, Identity)> {
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        let shared = Arc::new(Shared {
            socket,
            writing: Mutex::default(),
            up: Mutex::default(),
        });
        shared.send(Request::Hello, 0)?;
        if !matches!(shared.receive()?.reply, Reply::Hello(VERSION..)) {
            return Err(message::error(0, 0));
        }
        let ((sender, replies), reader) = (mpsc::sync_channel(MAX_PARTS), Arc::clone(&shared));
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
        let Some(Incoming {
            reply: Reply::Features(datapath),
            body,
            ..
        }) = this.ask([Request::Features.into()])?.pop()
        else {
            return Err(io::Error::other("it did not say which switch it is"));
        };
        let auxiliary = body.get(13).copied().unwrap_or(0);
        if auxiliary == 0 {
            this.ask([Request::Ports.into()])?;
        }
        Ok((
            this,
            Identity {
                datapath,
                auxiliary,
            },
        ))
    }

    pub fn is_up(&self, port: u32) -> bool {
        lock(&self.shared.up).contains(&port)
    }

    /// Returns the replies once all requests are done, or else the first error.
    pub fn ask(
        &mut self,
        requests: impl IntoIterator<Item = Outgoing>,
    ) -> io::Result<Vec<Incoming>> {
        let (requests, mut all) = (Vec::from_iter(requests), Vec::new());
        for batch in requests.chunks(BATCH) {
            for (index, incoming) in self.exchange(batch).inspect_err(|_| self.close())? {
                let Reply::Error(kind, code) = incoming.reply else {
                    all.push(incoming);
                    continue;
                };
                return Err(match message::error(kind, code) {
                    full if full.kind() == ErrorKind::StorageFull => full,
                    error => io::Error::new(
                        ErrorKind::Unsupported,
                        format!("it refused {}: {error}", batch[index].name),
                    ),
                });
            }
        }
        Ok(all)
    }

    /// A request that the switch refuses has no replies.
    pub fn ask_if_supported(&mut self, request: Outgoing) -> io::Result<Vec<Incoming>> {
        match self.ask([request]) {
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(Vec::new()),
            outcome => outcome,
        }
    }

    /// Returns each reply with its request's index. A switch may answer a barrier before it has sent a long reply's last part.
    fn exchange(&mut self, batch: &[Outgoing]) -> io::Result<Vec<(usize, Incoming)>> {
        self.replies
            .try_iter()
            .try_for_each(|stale| stale.map(drop))?;
        let barrier = Outgoing::from(Request::Barrier);
        let changes = batch
            .iter()
            .any(|request| matches!(request.kind, kind::FLOW_MOD | kind::GROUP_MOD));
        let (mut indices, mut awaited) = (HashMap::new(), HashSet::new());
        for (index, request) in batch.iter().chain(changes.then_some(&barrier)).enumerate() {
            self.xid = self.xid.checked_add(1).unwrap_or(1);
            indices.insert(self.xid, index.min(batch.len() - 1));
            awaited.extend(
                (!matches!(request.kind, kind::FLOW_MOD | kind::GROUP_MOD)).then_some(self.xid),
            );
            self.shared
                .write(&message::frame(request.kind, self.xid, &request.body))?;
        }
        let (mut replies, mut deadline) = (Vec::new(), Instant::now() + TIMEOUT);
        while !awaited.is_empty() {
            let incoming = self
                .replies
                .recv_timeout(deadline.saturating_duration_since(Instant::now()));
            let incoming =
                incoming.map_err(|_| io::Error::new(ErrorKind::TimedOut, "it did not reply"))??;
            if let Reply::Error(0, code) = incoming.reply {
                return Err(message::error(0, code));
            } else if replies.len() == MAX_PARTS {
                return Err(io::Error::other("its reply does not end"));
            } else if let Some(&index) = indices.get(&incoming.xid()) {
                awaited.retain(|&xid| xid != incoming.xid() || incoming.has_more());
                deadline = Instant::now() + TIMEOUT;
                replies.push((index, incoming));
            }
        }
        Ok(replies)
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
        self.write(&request.encode(xid))
    }

    fn write(&self, message: &[u8]) -> io::Result<()> {
        let _guard = lock(&self.writing);
        (&self.socket).write_all(message)
    }

    fn receive(&self) -> io::Result<Incoming> {
        let mut header = [0; HEADER];
        (&self.socket).read_exact(&mut header)?;
        let mut body = vec![0; Reply::body_length(header)?];
        (&self.socket).read_exact(&mut body)?;
        Ok(Incoming {
            reply: Reply::decode(header, &body)?,
            header,
            body,
        })
    }

    fn serve(
        &self,
        replies: &mpsc::SyncSender<io::Result<Incoming>>,
    ) -> io::Result<std::convert::Infallible> {
        loop {
            let peeked = self.socket.peek(&mut [MaybeUninit::uninit()]);
            if peeked.is_err_and(|e| e.kind() == ErrorKind::WouldBlock) {
                self.send(Request::Echo, 0)?;
            }
            let incoming = self.receive()?;
            match &incoming.reply {
                Reply::Echo(xid, body) => self.send(Request::EchoReply(body), *xid)?,
                Reply::Ports(ports) => {
                    let mut up = lock(&self.up);
                    for &(port, is_up) in ports {
                        _ = if is_up {
                            up.insert(port)
                        } else {
                            up.remove(&port)
                        };
                    }
                }
                _ => {}
            }
            if let kind::ERROR
            | kind::FEATURES_REPLY
            | kind::MULTIPART_REPLY
            | kind::BARRIER_REPLY = incoming.header[1]
            {
                replies.try_send(Ok(incoming)).ok();
            }
        }
    }
}
