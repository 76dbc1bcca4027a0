//! The client's side of an agent.

use std::io;
use std::time::{Duration, Instant};

use netfold_channel::{Channel, Secret};
use netfold_wire::Address;
use netfold_wire::agent::{Description, Reply, Request};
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

    /// The outer error is the connection's, and the inner error is the agent's.
    fn ask(&mut self, request: &Request) -> io::Result<io::Result<u32>> {
        Ok(match self.channel.ask(request)? {
            Reply::Value { value } => Ok(value),
            Reply::Refused { message } => Err(io::Error::other(message)),
            Reply::Done | Reply::Description(_) => Ok(0),
        })
    }
}

/// A card that this process has claimed. After the connection breaks, the next access reconnects.
pub struct RemoteCard {
    name: String,
    address: Address,
    secret: Option<Secret>,
    remote: Option<Remote>,
    /// Why the last attempt to reconnect failed, and the earliest time for the next attempt.
    failure: Option<(String, Instant)>,
}

impl RemoteCard {
    pub fn claim(name: &str, address: Address, secret: Option<Secret>) -> io::Result<Self> {
        let mut card = Self {
            name: name.into(),
            address,
            secret,
            remote: None,
            failure: None,
        };
        card.remote = Some(card.connect()?);
        Ok(card)
    }

    pub fn is_simulated(&self) -> bool {
        self.remote
            .as_ref()
            .is_some_and(|remote| remote.description.simulated)
    }

    fn connect(&self) -> io::Result<Remote> {
        let mut remote =
            Remote::with_timeout(&self.address, self.secret.as_ref(), REGISTER_TIMEOUT)?;
        if let Some(other) = &remote.description.card
            && *other != self.name
        {
            return Err(io::Error::other(format!(
                "the agent at {} has card {other:?}",
                self.address
            )));
        }
        remote.ask(&Request::Claim)??;
        Ok(remote)
    }

    /// Every access is safe to repeat, so an access that finds the connection broken reconnects and tries again.
    fn ask(&mut self, request: &Request) -> io::Result<u32> {
        let began = Instant::now();
        if let Some(Ok(reply)) = self.remote.as_mut().map(|remote| remote.ask(request)) {
            return reply;
        }
        self.remote = None;
        if let Some((cause, _)) = self.failure.as_ref().filter(|failure| began < failure.1) {
            return Err(io::Error::other(cause.clone()));
        }
        let outcome = (self.connect()).and_then(|remote| self.remote.insert(remote).ask(request));
        // An agent that does not answer blocks the controller, so spend at most a fifth of the time on retries.
        let took = began.elapsed();
        let backoff = if took > SLOW_FAILURE {
            4 * took
        } else {
            Duration::ZERO
        };
        self.failure = (outcome.as_ref().err()).map(|e| (e.to_string(), Instant::now() + backoff));
        outcome?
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
