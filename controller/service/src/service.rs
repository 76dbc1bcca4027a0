//! Serves the controller, or an agent, on TCP or a Unix socket.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use netfold_channel::Secret;
use netfold_wire::Address;
use netfold_wire::control::{Envelope, GroupDetails};
use netfold_wire::handshake::{Handshake, MAX_MESSAGE, VERSION};
use netfold_wire::jobs::Notice;
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::socket::{self, MsgFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::task::{AbortHandle, JoinError, JoinSet, yield_now};
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tokio_util::codec::{Framed, LengthDelimitedCodec};
use tokio_util::either::Either;

/// Limits for the handshake, during which a client is not yet authenticated.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_HANDSHAKE: usize = 512;
/// A dead client machine is noticed, and what it held is released, within about twice this time.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// Enough to name every host of the largest topology.
const MAX_REQUEST: usize = 256 << 10;
pub const TICK: Duration = Duration::from_millis(250);

/// Clients that hold nothing take this lock for each request, so any number of them delay a job only as one would.
type IdleLock = tokio::sync::Mutex<()>;
type Stream = Either<TcpStream, UnixStream>;
type Messages = Framed<Stream, LengthDelimitedCodec>;

/// One connection to a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Client(pub u64);

/// The way to tell a client something that it has not asked for.
pub trait Outbox: Send + Sync {
    /// Whether all that the client has sent has been handled, and no reply is half written.
    fn is_quiet(&self) -> bool;
    /// Hands the notice to the kernel before it returns. The client must be quiet.
    fn send(&self, notice: Notice);
}

/// Lasts no longer than its socket.
struct SocketOutbox {
    socket: RawFd,
    is_between_messages: AtomicBool,
}

impl Outbox for SocketOutbox {
    fn is_quiet(&self) -> bool {
        let peeked = || {
            socket::recv(
                self.socket,
                &mut [0],
                MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT,
            )
        };
        self.is_between_messages.load(Ordering::Relaxed) && peeked() == Err(Errno::EAGAIN)
    }

    fn send(&self, notice: Notice) {
        let body = serde_json::to_vec(&notice).expect("it has only numbers");
        let message = [&(body.len() as u32).to_be_bytes()[..], &body].concat();
        if socket::send(
            self.socket,
            &message,
            MsgFlags::MSG_NOSIGNAL | MsgFlags::MSG_DONTWAIT,
        ) != Ok(message.len())
        {
            // A client that has missed a notice must not go on as if it had none.
            socket::shutdown(self.socket, socket::Shutdown::Both).ok();
        }
    }
}

/// Answers a message that should be one of the service's [requests](Service::Request).
pub(crate) fn answer<S: Service + ?Sized>(
    service: &mut S,
    client: Client,
    message: &[u8],
) -> serde_json::Result<Vec<u8>> {
    let reply = match serde_json::from_slice(message) {
        Ok(request) => service.handle_request(client, request),
        Err(error) => S::refusal(format!("not a request to this service: {error:.200}")),
    };
    match service.details(&reply) {
        None => serde_json::to_vec(&reply),
        details => serde_json::to_vec(&Envelope { reply, details }),
    }
}

/// Answers one request at a time.
pub trait Service: Send + 'static {
    type Request: DeserializeOwned;
    type Reply: Serialize + Send + Sync;

    fn handle_request(&mut self, client: Client, request: Self::Request) -> Self::Reply;
    /// Answers a message's JSON with that of its reply. A service that takes other messages than its requests replaces this.
    fn handle_message(
        &mut self,
        client: Client,
        message: &[u8],
        _outbox: &Arc<dyn Outbox>,
    ) -> serde_json::Result<Vec<u8>> {
        answer(self, client, message)
    }
    /// What to send beside a reply, in its [`Envelope`].
    fn details(&self, _reply: &Self::Reply) -> Option<GroupDetails> {
        None
    }
    /// Releases all that the client holds.
    fn handle_disconnect(&mut self, client: Client) -> io::Result<()>;
    /// Called every [`TICK`]. Returns the notices for the administrator.
    fn handle_tick(&mut self) -> Vec<String> {
        Vec::new()
    }
    /// Whether the client holds anything. Such clients have priority, and are never disconnected to admit others.
    fn serves(&self, client: Client) -> bool;
    fn refusal(message: String) -> Self::Reply;
}

pub struct Listener {
    socket: Either<TcpListener, UnixListener>,
    secret: Option<Secret>,
    /// The most clients. Beyond this number, a new client displaces the oldest client that holds nothing.
    pub most_clients: usize,
}

/// Binds a Unix socket, and replaces a stale socket file that a stopped service has left behind.
pub(crate) fn bind_unix(path: &Path) -> io::Result<net::UnixListener> {
    let refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    let is_socket = path.metadata().is_ok_and(|m| m.file_type().is_socket());
    if is_socket && net::UnixStream::connect(path).is_err_and(refused) {
        std::fs::remove_file(path)?;
    }
    net::UnixListener::bind(path)
}

impl Listener {
    /// Beyond loopback, it is an error of kind `InvalidInput` to have no secret.
    pub async fn bind(address: &Address, secret: Option<Secret>) -> io::Result<Self> {
        let socket = match address {
            Address::Unix(path) => {
                let socket = bind_unix(path)?;
                socket.set_nonblocking(true)?;
                Either::Right(UnixListener::from_std(socket)?)
            }
            Address::Tcp(name) => {
                let addresses = Vec::from_iter(tokio::net::lookup_host(name).await?);
                if secret.is_none() && !addresses.iter().all(|a| a.ip().is_loopback()) {
                    let message = "listening beyond loopback needs a secret: give --secret-file";
                    return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
                }
                Either::Left(TcpListener::bind(&addresses[..]).await?)
            }
        };
        // Leave a quarter of the file descriptors for the service's own connections.
        let (files, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let most_clients = (files / 4 * 3) as usize;
        Ok(Self {
            socket,
            secret,
            most_clients,
        })
    }

    /// The address that the listener is bound to, with the port that it got if it asked for port 0.
    pub fn address(&self) -> io::Result<Address> {
        Ok(match &self.socket {
            Either::Left(tcp) => Address::Tcp(tcp.local_addr()?.to_string()),
            Either::Right(unix) => Address::Unix(
                unix.local_addr()?
                    .as_pathname()
                    .unwrap_or("".as_ref())
                    .into(),
            ),
        })
    }

    async fn accept(&self) -> io::Result<Stream> {
        match &self.socket {
            Either::Right(unix) => Ok(Either::Right(unix.accept().await?.0)),
            Either::Left(tcp) => {
                let stream = tcp.accept().await?.0;
                stream.set_nodelay(true)?;
                let keepalive = TcpKeepalive::new()
                    .with_time(KEEPALIVE)
                    .with_interval(KEEPALIVE / 9);
                SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
                Ok(Either::Left(stream))
            }
        }
    }

    /// Runs until the service panics. `warn` gets the errors and notices that cannot be sent to a client.
    pub async fn serve<S: Service>(
        self,
        service: Arc<Mutex<S>>,
        warn: impl Fn(String),
    ) -> io::Result<Infallible> {
        let (mut tasks, mut clients) = (JoinSet::new(), BTreeMap::<Client, AbortHandle>::new());
        let (mut client, idle_lock, mut ticks) =
            (Client(0), Arc::new(IdleLock::default()), interval(TICK));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                accepted = self.accept() => {
                    let stream = match accepted {
                        Ok(stream) => stream,
                        Err(error) => {
                            warn(error.to_string());
                            // Out of descriptors, accepting would fail again at once.
                            sleep(Duration::from_millis(100)).await;
                            continue;
                        }
                    };
                    if clients.len() >= self.most_clients {
                        let idle = clients.keys().copied().find(|&c| !lock(&service).serves(c));
                        idle.and_then(|idle| clients.remove(&idle)).inspect(AbortHandle::abort);
                    }
                    let (service, idle_lock) = (Arc::clone(&service), Arc::clone(&idle_lock));
                    let secret = self.secret.clone();
                    client.0 += 1;
                    tracing::debug!("client {} has connected", client.0);
                    clients.insert(client, tasks.spawn(async move {
                        // A broken connection is a client that has gone, like any other.
                        let ending = serve_client(stream, secret, client, &service, &idle_lock).await;
                        tracing::debug!("client {} has gone: {ending:?}", client.0);
                        (client, lock(&service).handle_disconnect(client))
                    }));
                    yield_now().await;
                }
                Some(ended) = tasks.join_next() => {
                    if !ended.as_ref().is_err_and(JoinError::is_cancelled) {
                        let (client, outcome) = ended?;
                        clients.remove(&client);
                        outcome.unwrap_or_else(|error| warn(error.to_string()));
                    }
                }
                _ = ticks.tick() => lock(&service).handle_tick().into_iter().for_each(&warn),
            }
        }
    }
}

async fn serve_client<S: Service>(
    stream: Stream,
    secret: Option<Secret>,
    client: Client,
    service: &Mutex<S>,
    idle_lock: &IdleLock,
) -> io::Result<()> {
    let socket = match &stream {
        Either::Left(tcp) => tcp.as_raw_fd(),
        Either::Right(unix) => unix.as_raw_fd(),
    };
    let mut messages = LengthDelimitedCodec::builder()
        .max_frame_length(MAX_HANDSHAKE)
        .new_framed(stream);
    if let Err(error) = timeout(HANDSHAKE_TIMEOUT, handshake(&mut messages, secret)).await? {
        let message = error.to_string();
        tracing::warn!("client {} is turned away: {message}", client.0);
        return send(&mut messages, &Handshake::Refused { message }).await;
    }
    messages.codec_mut().set_max_frame_length(MAX_REQUEST);
    let state = Arc::new(SocketOutbox {
        socket,
        is_between_messages: true.into(),
    });
    let outbox: Arc<dyn Outbox> = state.clone();
    let set_quiet = |is_quiet| state.is_between_messages.store(is_quiet, Ordering::Relaxed);
    while let Some(message) = messages.next().await {
        set_quiet(false);
        let is_served = lock(service).serves(client);
        let guard = match is_served {
            true => None,
            false => Some(idle_lock.lock().await),
        };
        set_quiet(messages.read_buffer().is_empty());
        let reply = Bytes::from(lock(service).handle_message(client, &message?, &outbox)?);
        messages.codec_mut().set_max_frame_length(MAX_MESSAGE);
        // Every other client that is ready gets a request in before this one's next.
        yield_now().await;
        drop(guard);
        set_quiet(false);
        messages.send(reply).await?;
        set_quiet(messages.read_buffer().is_empty());
        messages.codec_mut().set_max_frame_length(MAX_REQUEST);
    }
    Ok(())
}

async fn handshake(messages: &mut Messages, secret: Option<Secret>) -> io::Result<()> {
    match receive(messages).await? {
        Handshake::Hello { version: VERSION } => {}
        Handshake::Hello { version } => {
            return Err(io::Error::other(format!(
                "it speaks version {VERSION}, not {version}"
            )));
        }
        _ => return Err(io::Error::other("say hello first")),
    }
    if let Some(secret) = secret {
        let challenge = rand::random();
        send(messages, &Handshake::Challenge { challenge }).await?;
        let reply = receive(messages).await?;
        if !matches!(reply, Handshake::Proof { proof } if secret.accepts(&challenge, &proof)) {
            return Err(io::Error::other("the secret is wrong"));
        }
    }
    send(messages, &Handshake::Accepted).await
}

async fn receive(messages: &mut Messages) -> io::Result<Handshake> {
    let message = messages.next().await;
    let message = message.ok_or(io::ErrorKind::UnexpectedEof)??;
    serde_json::from_slice(&message)
        .map_err(|_| io::Error::other("that is not netfold's handshake"))
}

async fn send(messages: &mut Messages, message: &impl Serialize) -> io::Result<()> {
    let bytes = Bytes::from(serde_json::to_vec(message)?);
    messages.send(bytes).await
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the service")
}
