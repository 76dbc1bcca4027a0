//! The client's side of an agent.

use std::io;
use std::panic::AssertUnwindSafe;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use netfold_channel::{Channel, Secret};
use netfold_wire::Address;
use netfold_wire::agent::{Description, HostRequest, InterfaceDetails, Reply, Request};
use netfold_wire::control::MemberConfig;
use netfold_wire::registers::Registers;

const TIMEOUT: Duration = Duration::from_secs(15);
/// Short, because the controller serves no client while it waits for a register access.
const REGISTER_TIMEOUT: Duration = Duration::from_secs(3);
const SLOW_FAILURE: Duration = Duration::from_millis(250);

pub struct Remote {
    channel: Channel,
    pub description: Description,
}

impl Remote {
    pub fn connect(address: &Address, secret: Option<&Secret>) -> io::Result<Self> {
        Self::with_timeout(address, secret, TIMEOUT)
    }

    fn with_timeout(
        address: &Address,
        secret: Option<&Secret>,
        timeout: Duration,
    ) -> io::Result<Self> {
        let describe = || {
            let mut channel = Channel::connect(address, secret, timeout)?;
            match channel.ask(&Request::Describe)? {
                Reply::Description(description) => Ok(Self {
                    channel,
                    description,
                }),
                _ => Err(io::Error::other("it is another of netfold's services")),
            }
        };
        describe()
            .map_err(|e| io::Error::new(e.kind(), format!("no agent answers at {address}: {e}")))
    }

    /// See [`Request::Call`]. Returns whether a result came.
    pub fn call(
        &mut self,
        member: MemberConfig,
        bytes: u32,
        timeout: Duration,
    ) -> io::Result<bool> {
        let patience_ms = timeout.as_millis() as u32;
        self.ask(&Request::Call {
            seat: member,
            bytes,
            patience_ms,
        })?
        .map(|value| value != 0)
    }

    pub fn interface(&mut self) -> io::Result<InterfaceDetails> {
        self.channel
            .ask::<Result<_, String>>(&HostRequest::Interface)?
            .map_err(io::Error::other)
    }

    /// The outer error is the connection's, and the inner error is the agent's.
    fn ask(&mut self, request: &Request) -> io::Result<io::Result<u32>> {
        Ok(match self.channel.ask(request)? {
            Reply::Value { value } => Ok(value),
            Reply::Refused { message } => Err(io::Error::other(message)),
            Reply::Done | Reply::Description(_) => Ok(0),
        })
    }
}

#[derive(Clone)]
struct Target {
    name: String,
    address: Address,
    secret: Option<Secret>,
}

impl Target {
    /// An agent that does not answer is an error of kind `NotConnected`.
    fn connect(&self) -> io::Result<Remote> {
        let remote = Remote::with_timeout(&self.address, self.secret.as_ref(), REGISTER_TIMEOUT);
        let mut remote = remote.map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied | io::ErrorKind::Other => error,
            _ => io::Error::new(io::ErrorKind::NotConnected, error),
        })?;
        if let Some(other) = remote
            .description
            .card
            .as_ref()
            .filter(|&other| *other != self.name)
        {
            return Err(io::Error::other(format!(
                "the agent at {} has card {other:?}",
                self.address
            )));
        }
        remote.ask(&Request::Claim)??;
        Ok(remote)
    }
}

/// An agent that is slow to fail would block the controller, so a thread tries it while accesses fail at once.
struct Attempt {
    cause: String,
    /// Wrapped, as programs may rely on a [`RemoteCard`] being unwind safe.
    thread: AssertUnwindSafe<JoinHandle<io::Result<Remote>>>,
}

impl Attempt {
    fn start(target: &Target, cause: &io::Error) -> Option<Self> {
        let target = target.clone();
        let thread = std::thread::Builder::new()
            .spawn(move || target.connect())
            .ok()?;
        Some(Self {
            cause: cause.to_string(),
            thread: AssertUnwindSafe(thread),
        })
    }
}

/// A card that this process has claimed. After the connection breaks, the next access reconnects.
pub struct RemoteCard {
    target: Target,
    remote: Option<Remote>,
    attempt: Option<Attempt>,
}

impl RemoteCard {
    /// An agent that does not answer is an error of kind `NotConnected`.
    pub fn claim(name: &str, address: Address, secret: Option<Secret>) -> io::Result<Self> {
        let mut card = Self::unclaimed(name, address, secret);
        card.remote = Some(card.target.connect()?);
        Ok(card)
    }

    /// The first access that finds the agent claims the card.
    pub fn unclaimed(name: &str, address: Address, secret: Option<Secret>) -> Self {
        Self {
            target: Target {
                name: name.into(),
                address,
                secret,
            },
            remote: None,
            attempt: None,
        }
    }

    pub fn is_simulated(&self) -> bool {
        self.remote
            .as_ref()
            .is_some_and(|remote| remote.description.simulated)
    }

    /// Every access is safe to repeat, so an access that finds the connection broken reconnects and tries again.
    fn ask(&mut self, request: &Request) -> io::Result<u32> {
        let began = Instant::now();
        let failure = match self.remote.as_mut().map(|remote| remote.ask(request)) {
            Some(Ok(reply)) => return reply,
            Some(Err(error)) if began.elapsed() > SLOW_FAILURE => Some(error),
            _ => None,
        };
        self.remote = None;
        let connected = match (failure, self.attempt.take()) {
            (Some(error), _) => Err(error),
            (None, None) => self.target.connect(),
            (None, Some(Attempt { thread, .. })) if thread.is_finished() => {
                let outcome = thread.0.join().expect("connecting does not panic");
                outcome.inspect_err(|error| self.attempt = Attempt::start(&self.target, error))
            }
            (None, Some(attempt)) => {
                return Err(io::Error::other(self.attempt.insert(attempt).cause.clone()));
            }
        };
        match connected {
            Ok(remote) => self.remote.insert(remote).ask(request)?,
            Err(error) => {
                if began.elapsed() > SLOW_FAILURE {
                    self.attempt = Attempt::start(&self.target, &error);
                }
                Err(error)
            }
        }
    }
}

impl Registers for RemoteCard {
    fn read(&mut self, address: u16) -> io::Result<u32> {
        self.ask(&Request::Read { address })
    }

    fn write(&mut self, address: u16, value: u32) -> io::Result<()> {
        self.ask(&Request::Write { address, value }).map(drop)
    }
}
