//! The sockets by which ranks and switches reach the live network, and the loop that serves them.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use netfold_driver::socket::{Batch, FrameSocket};
use netfold_planning::topology::Port;
use netfold_wire::frame::MAX_FRAME;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
use nix::sys::time::TimeSpec;
use socket2::{Domain, SockAddr, Socket, Type};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Network, namespace};

/// Frames that may wait for one port of a switch to read them.
const SWITCH_BACKLOG: usize = 1024;
const VLAN_TAG: [u8; 4] = [0x81, 0, 0, 2];
const RECONNECT_DELAY: Duration = Duration::from_millis(100);

/// A socket on a host's link. With a `mac_filter`, it gets only the frames addressed to that MAC.
struct Tap {
    socket: Arc<AsyncFd<FrameSocket>>,
    mac_filter: Option<Vec<u8>>,
}

enum Event {
    Attached(usize, Tap),
    Frames(usize, Vec<Vec<u8>>),
    Switched(Port, Vec<u8>),
    Cut(Vec<Port>),
    Discarded,
    Wake,
}

pub struct HostPorts {
    taps: Vec<Vec<Tap>>,
    switches: HashMap<Port, mpsc::Sender<Vec<u8>>>,
    bridge_ports: HashMap<Port, Arc<AsyncFd<FrameSocket>>>,
    readers: JoinSet<io::Result<()>>,
    sender: UnboundedSender<Event>,
    events: UnboundedReceiver<Event>,
    overflowed: u64,
    discarded: u64,
    /// Whether frames from hosts and switches get a VLAN tag on their way, as from a trunk port.
    pub tags_frames: bool,
}

impl HostPorts {
    /// Attaches to the cards' ends of the hosts' veth pairs. For each host, `transfers` has how long its driver
    /// takes to send one frame, or zero. Frames sent during a transfer are discarded, as by SUME's DMA driver.
    pub fn raw(transfers: &[Duration]) -> io::Result<Self> {
        let mut ports = Self::new(transfers.len());
        for (host, &transfer) in transfers.iter().enumerate() {
            let socket = register(FrameSocket::raw(&namespace::card_interface(host), None)?)?;
            ports.taps[host].push(Tap {
                socket: Arc::clone(&socket),
                mac_filter: None,
            });
            let (readers, events) = (&mut ports.readers, ports.sender.clone());
            match transfer.is_zero() {
                true => readers.spawn(read(host, socket, true, events)),
                false => readers.spawn(read_dma(host, socket, transfer, events)),
            };
        }
        Ok(ports)
    }

    /// Listens on one path for each host.
    pub fn unix(paths: &[impl AsRef<Path>]) -> io::Result<Self> {
        let mut ports = Self::new(paths.len());
        for (host, path) in paths.iter().enumerate() {
            let listener = Socket::new(Domain::UNIX, Type::SEQPACKET.nonblocking(), None)?;
            listener.bind(&SockAddr::unix(path)?)?;
            listener.listen(1024)?;
            ports
                .readers
                .spawn(accept(host, register(listener)?, ports.sender.clone()));
        }
        Ok(ports)
    }

    fn new(hosts: usize) -> Self {
        let (sender, events) = unbounded_channel();
        Self {
            taps: (0..hosts).map(|_| Vec::new()).collect(),
            switches: HashMap::new(),
            bridge_ports: HashMap::new(),
            readers: JoinSet::new(),
            sender,
            events,
            overflowed: 0,
            discarded: 0,
            tags_frames: false,
        }
    }

    /// Connects to a switch's port, which is a socket that takes each frame after a 16-bit length. While
    /// the switch is down its frames are lost.
    pub async fn attach_switch(&mut self, port: Port, path: PathBuf) -> io::Result<()> {
        let mut stream = Ok(UnixStream::connect(&path).await?);
        let ((queue, mut frames), events) = (mpsc::channel(SWITCH_BACKLOG), self.sender.clone());
        self.switches.insert(port, queue);
        self.readers.spawn(async move {
            loop {
                if let Ok(stream) = stream {
                    relay(port, stream, &mut frames, &events).await.ok();
                }
                sleep(RECONNECT_DELAY).await;
                while frames.try_recv().is_ok() {}
                stream = UnixStream::connect(&path).await;
            }
        });
        Ok(())
    }

    /// Attaches to the far end of a veth pair that is a port of a Linux bridge.
    pub(super) fn attach_bridge(&mut self, port: Port, interface: &str) -> io::Result<()> {
        let (socket, events) = (
            register(FrameSocket::raw(interface, None)?)?,
            self.sender.clone(),
        );
        self.bridge_ports.insert(port, Arc::clone(&socket));
        self.readers.spawn(read_frames(socket, move |frames| {
            frames
                .into_iter()
                .for_each(|frame| drop(events.send(Event::Switched(port, frame))));
        }));
        Ok(())
    }

    /// Returns a function that makes [`Self::serve`] poll the cards again.
    pub fn waker(&self) -> impl Fn() + Clone + Send + Sync + use<> {
        let sender = self.sender.clone();
        move || drop(sender.send(Event::Wake))
    }

    /// Returns a function that calls [`Network::cut`] on the network that [`Self::serve`] is running.
    pub fn cutter(&self) -> impl Fn(Vec<Port>) + use<> {
        let sender = self.sender.clone();
        move |ports| drop(sender.send(Event::Cut(ports)))
    }

    /// Frames that a host sent while its driver was busy with another.
    pub fn discarded(&self) -> u64 {
        self.discarded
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
            for (port, frame) in network.poll_switched() {
                let is_sent = match self.bridge_ports.get(&port) {
                    Some(socket) => socket
                        .get_ref()
                        .send(&[frame], 0)
                        .is_ok_and(|sent| sent == 1),
                    None => self.switches[&port].try_send(frame).is_ok(),
                };
                self.overflowed += u64::from(!is_sent);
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
        let tagged = |frame: Vec<u8>| match frame.split_at_checked(12).filter(|_| self.tags_frames)
        {
            Some((addresses, rest)) => [addresses, &VLAN_TAG, rest].concat(),
            None => frame,
        };
        match event {
            Event::Wake => {}
            Event::Cut(ports) => network.cut(&ports),
            Event::Switched(port, frame) => network.handle_sent(now, port, tagged(frame)),
            Event::Discarded => self.discarded += 1,
            Event::Attached(host, tap) => {
                // A socket whose reader has ended is closed.
                self.taps[host].retain(|tap| Arc::strong_count(&tap.socket) > 1);
                // The rank waits for this, or it could miss a direct copy, which is never resent.
                tap.socket.get_ref().send(&[[0]], 0).ok();
                self.taps[host].push(tap);
            }
            Event::Frames(host, frames) => {
                for frame in frames {
                    network.handle_frame(now, host, tagged(frame));
                }
            }
        }
    }

    fn deliver(&mut self, host: usize, frames: &[Vec<u8>]) {
        // Floods reach hosts that have no rank too.
        for Tap { socket, mac_filter } in self.taps.get(host).into_iter().flatten() {
            let wanted =
                |frame: &&Vec<u8>| mac_filter.as_ref().is_none_or(|mac| frame.starts_with(mac));
            let wanted: Vec<_> = frames.iter().filter(wanted).collect();
            // An error means that the rank has gone, which the socket's reader sees too.
            if let Ok(sent) = socket.get_ref().send(&wanted, 0) {
                self.overflowed += (wanted.len() - sent) as u64;
            }
        }
    }
}

#[allow(unsafe_code)]
fn register<S: AsRawFd>(socket: S) -> io::Result<Arc<AsyncFd<S>>> {
    // SAFETY: both kinds of socket own their descriptor, and keep it until they are dropped.
    Ok(Arc::new(unsafe {
        AsyncFd::register_with_interest(socket, Interest::READABLE)
    }?))
}

/// Relays frames to and from a switch's port, until the switch disconnects.
async fn relay(
    port: Port,
    stream: UnixStream,
    frames: &mut mpsc::Receiver<Vec<u8>>,
    events: &UnboundedSender<Event>,
) -> io::Result<()> {
    let (from, mut to) = stream.into_split();
    let mut from = BufReader::new(from);
    let write = async {
        while let Some(frame) = frames.recv().await {
            to.write_all(&[&(frame.len() as u16).to_be_bytes(), &frame[..]].concat())
                .await?;
        }
        Ok(())
    };
    let read = async {
        loop {
            let mut frame = vec![0; from.read_u16().await?.into()];
            from.read_exact(&mut frame).await?;
            events.send(Event::Switched(port, frame)).ok();
        }
    };
    tokio::select! {
        ended = write => ended,
        ended = read => ended,
    }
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
        let socket = register(FrameSocket::new(socket)?)?;
        // A reader ends when its rank closes the connection.
        readers.spawn(read(host, socket, false, events.clone()));
    }
}

/// Forwards the frames that a socket receives. Unless it is `attached` already, its first message is its MAC filter.
async fn read(
    host: usize,
    socket: Arc<AsyncFd<FrameSocket>>,
    mut attached: bool,
    events: UnboundedSender<Event>,
) -> io::Result<()> {
    read_frames(Arc::clone(&socket), |mut frames| {
        if !std::mem::replace(&mut attached, true) {
            let (socket, mac_filter) = (Arc::clone(&socket), Some(frames.remove(0)));
            let tap = Tap { socket, mac_filter };
            events.send(Event::Attached(host, tap)).ok();
        }
        events.send(Event::Frames(host, frames)).ok();
    })
    .await
}

/// Gives `handle` each batch of at least one frame, until the socket is closed.
async fn read_frames(
    socket: Arc<AsyncFd<FrameSocket>>,
    mut handle: impl FnMut(Vec<Vec<u8>>),
) -> io::Result<()> {
    let mut batch = Batch::default();
    loop {
        let mut ready = socket.readable().await?;
        socket.get_ref().receive(&mut batch)?;
        if batch.frames().len() == 0 {
            ready.clear_ready();
        } else if batch.is_closed() {
            return Ok(());
        } else {
            let frames = batch.frames().filter(|frame| !frame.is_empty());
            handle(frames.map(<[u8]>::to_vec).collect());
        }
    }
}

/// As [`read`], but discards frames sent within `transfer` of the last frame that was kept. Uses the kernel's
/// timestamps, since this process reads the frames late.
async fn read_dma(
    host: usize,
    socket: Arc<AsyncFd<FrameSocket>>,
    transfer: Duration,
    events: UnboundedSender<Event>,
) -> io::Result<()> {
    setsockopt(socket.get_ref(), sockopt::ReceiveTimestampns, &true)?;
    let receive = |socket: &FrameSocket| {
        let (mut frame, mut control) = (vec![0; MAX_FRAME + 1], nix::cmsg_space!(TimeSpec));
        let mut parts = [io::IoSliceMut::new(&mut frame)];
        let fd = socket.as_raw_fd();
        let message = recvmsg::<()>(fd, &mut parts, Some(&mut control), MsgFlags::empty())?;
        let Some(ControlMessageOwned::ScmTimestampns(time)) = message.cmsgs()?.next() else {
            return Err(io::Error::other("a frame came with no time"));
        };
        let length = message.bytes;
        frame.truncate(length);
        Ok((Duration::from(time), frame))
    };
    let mut began = Duration::ZERO;
    loop {
        let (time, frame) = socket.async_io(Interest::READABLE, receive).await?;
        if time.abs_diff(began) < transfer {
            events.send(Event::Discarded).ok();
        } else {
            began = time;
            events.send(Event::Frames(host, vec![frame])).ok();
        }
    }
}
