//! The sockets by which ranks reach the live network, and the loop that serves them.

use std::convert::Infallible;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use netfold_driver::socket::{Batch, FrameSocket};
use socket2::{Domain, SockAddr, Socket, Type};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::{Network, namespace};

/// A socket on a host's link, and the one address that it wants, if not all.
struct Tap {
    socket: Arc<AsyncFd<FrameSocket>>,
    only: Option<Vec<u8>>,
}

enum Event {
    Attached(usize, Tap),
    Frames(usize, Vec<Vec<u8>>),
}

pub struct Edge {
    taps: Vec<Vec<Tap>>,
    readers: JoinSet<io::Result<()>>,
    events: UnboundedReceiver<Event>,
    overflowed: u64,
}

impl Edge {
    /// Makes a veth pair for each host. Call [`namespace::enter`] first.
    pub async fn raw(hosts: usize) -> io::Result<Self> {
        namespace::cable(hosts).await?;
        let (mut edge, events) = Self::new(hosts);
        for host in 0..hosts {
            let socket = watch(FrameSocket::raw(&namespace::card_interface(host), None)?)?;
            events
                .send(Event::Attached(
                    host,
                    Tap {
                        socket: Arc::clone(&socket),
                        only: None,
                    },
                ))
                .ok();
            edge.readers.spawn(read(host, socket, true, events.clone()));
        }
        Ok(edge)
    }

    /// Listens on one path for each host.
    pub fn unix(paths: &[impl AsRef<Path>]) -> io::Result<Self> {
        let (mut edge, events) = Self::new(paths.len());
        for (host, path) in paths.iter().enumerate() {
            let listener = Socket::new(Domain::UNIX, Type::SEQPACKET.nonblocking(), None)?;
            listener.bind(&SockAddr::unix(path)?)?;
            listener.listen(1024)?;
            edge.readers
                .spawn(accept(host, watch(listener)?, events.clone()));
        }
        Ok(edge)
    }

    fn new(hosts: usize) -> (Self, UnboundedSender<Event>) {
        let (sender, events) = unbounded_channel();
        let edge = Self {
            taps: (0..hosts).map(|_| Vec::new()).collect(),
            readers: JoinSet::new(),
            events,
            overflowed: 0,
        };
        (edge, sender)
    }

    /// Frames that were dropped because a socket's buffer was full.
    pub fn overflowed(&self) -> u64 {
        self.overflowed
    }

    /// Runs the network until a socket fails.
    pub async fn serve(&mut self, network: &mut Network) -> io::Result<Infallible> {
        let epoch = Instant::now();
        loop {
            while let Ok(event) = self.events.try_recv() {
                self.handle(event, epoch.elapsed(), network);
            }
            let busy = network.advance(epoch.elapsed());
            for (host, frames) in network.poll_arrivals() {
                self.deliver(host, &frames);
            }
            if busy {
                tokio::task::yield_now().await;
                continue;
            }
            let due = network.poll_timeout();
            tokio::select! {
                Some(event) = self.events.recv() => self.handle(event, epoch.elapsed(), network),
                Some(ended) = self.readers.join_next() => ended??,
                () = sleep_until(epoch + due.unwrap_or_default()), if due.is_some() => {}
            }
        }
    }

    fn handle(&mut self, event: Event, now: Duration, network: &mut Network) {
        match event {
            Event::Attached(host, tap) => {
                // A socket whose reader has ended is closed.
                self.taps[host].retain(|tap| Arc::strong_count(&tap.socket) > 1);
                self.taps[host].push(tap);
            }
            Event::Frames(host, frames) => {
                frames
                    .into_iter()
                    .for_each(|frame| network.handle_frame(now, host, frame));
            }
        }
    }

    fn deliver(&mut self, host: usize, frames: &[Vec<u8>]) {
        for Tap { socket, only } in &self.taps[host] {
            let wanted = |frame: &&Vec<u8>| only.as_ref().is_none_or(|mac| frame.starts_with(mac));
            let wanted: Vec<_> = frames.iter().filter(wanted).collect();
            // An error means that the rank has gone, which the socket's reader sees too.
            if let Ok(sent) = socket.get_ref().send(&wanted) {
                self.overflowed += (wanted.len() - sent) as u64;
            }
        }
    }
}

#[allow(unsafe_code)]
fn watch<S: AsRawFd>(socket: S) -> io::Result<Arc<AsyncFd<S>>> {
    // SAFETY: both kinds of socket own their descriptor, and keep it until they are dropped.
    Ok(Arc::new(unsafe {
        AsyncFd::register_with_interest(socket, Interest::READABLE)
    }?))
}

async fn accept(
    host: usize,
    listener: Arc<AsyncFd<Socket>>,
    events: UnboundedSender<Event>,
) -> io::Result<()> {
    let mut readers = JoinSet::new();
    loop {
        let (socket, _) = listener
            .async_io(Interest::READABLE, Socket::accept)
            .await?;
        while readers.try_join_next().is_some() {}
        // A reader's error is its rank closing the connection.
        readers.spawn(read(
            host,
            watch(FrameSocket::new(socket)?)?,
            false,
            events.clone(),
        ));
    }
}

/// Passes on what a socket receives. One not yet `attached` first names the address that it wants.
async fn read(
    host: usize,
    socket: Arc<AsyncFd<FrameSocket>>,
    mut attached: bool,
    events: UnboundedSender<Event>,
) -> io::Result<()> {
    let mut batch = Batch::default();
    loop {
        let mut ready = socket.readable().await?;
        socket.get_ref().receive(&mut batch)?;
        if batch.frames().len() == 0 {
            ready.clear_ready();
            continue;
        }
        let mut frames = batch.frames().map(<[u8]>::to_vec);
        if !std::mem::replace(&mut attached, true) {
            let (socket, only) = (Arc::clone(&socket), frames.next());
            events
                .send(Event::Attached(host, Tap { socket, only }))
                .ok();
        }
        events.send(Event::Frames(host, frames.collect())).ok();
    }
}
