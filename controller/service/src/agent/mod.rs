//! The agent: a card's registers, and a host's link, offered to the controller and the doctor.

mod board;
#[allow(unsafe_code)]
mod device;
#[allow(unsafe_code)]
mod mapped;
mod remote;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use netfold_wire::agent::{Description, HostRequest, InterfaceDetails, Reply, Request};
use netfold_wire::control::MemberConfig;
use netfold_wire::registers::Registers;

pub use self::board::{Access, Board, Family, Ioctl, READ, WRITE};
pub use self::device::Device;
pub use self::mapped::MappedBar;
pub use self::remote::{Remote, RemoteCard};
pub use crate::deprecated::in_agent::*;
use crate::service::{self, Client, Outbox, Service};

const MAX_CALL_BYTES: u32 = 1 << 20;
const MAX_CALL_TIMEOUT: Duration = Duration::from_secs(5);

/// Makes a collective call of the given number of bytes as the given member, and returns whether the result came before
/// the timeout. A wrong result is an error.
pub type TestCall = Box<dyn FnMut(MemberConfig, usize, Duration) -> io::Result<bool> + Send>;

pub type InterfaceProbe = Box<dyn Fn() -> io::Result<InterfaceDetails> + Send>;

pub struct Agent<I> {
    pub interface: InterfaceProbe,
    description: Description,
    board: Option<Board<I>>,
    test_call: Option<TestCall>,
    owner: Option<Client>,
}

impl<I: Ioctl> Agent<I> {
    pub fn new(
        description: Description,
        board: Option<Board<I>>,
        test_call: Option<TestCall>,
    ) -> Self {
        Self {
            interface: Box::new(|| Err(io::Error::other("its agent was started without --host"))),
            description,
            board,
            test_call,
            owner: None,
        }
    }

    fn answer(&mut self, client: Client, request: Request) -> io::Result<Reply> {
        let refuse = |message: &str| Err(io::Error::other(message));
        match (request, &mut self.board) {
            (Request::Describe, _) => return Ok(Reply::Description(self.description.clone())),
            (
                Request::Call {
                    seat: member,
                    bytes,
                    patience_ms,
                },
                _,
            ) => {
                let Some(test_call) = &mut self.test_call else {
                    return refuse("its agent was started without --host");
                };
                let timeout = Duration::from_millis(patience_ms.into()).min(MAX_CALL_TIMEOUT);
                let value = test_call(member, bytes.min(MAX_CALL_BYTES) as usize, timeout)?.into();
                return Ok(Reply::Value { value });
            }
            (_, None) => return refuse("its agent was started without --card"),
            _ if self.owner.is_some_and(|owner| owner != client) => {
                return refuse("a controller or a doctor is using it: stop that first");
            }
            (Request::Claim, Some(board)) => {
                board.prepare()?;
                self.owner = Some(client);
                tracing::info!("a controller or a doctor has claimed the card");
            }
            _ if self.owner.is_none() => return refuse("claim the card first"),
            (Request::Read { address }, Some(board)) => {
                return board.read(address).map(|value| Reply::Value { value });
            }
            (Request::Write { address, value }, Some(board)) => board.write(address, value)?,
        }
        Ok(Reply::Done)
    }
}

impl<I: Ioctl + Send + 'static> Service for Agent<I> {
    type Request = Request;
    type Reply = Reply;

    fn handle_request(&mut self, client: Client, request: Request) -> Reply {
        self.answer(client, request)
            .inspect_err(|error| tracing::warn!("client {} is refused: {error}", client.0))
            .unwrap_or_else(|error| Self::refusal(error.to_string()))
    }

    fn handle_message(
        &mut self,
        client: Client,
        message: &[u8],
        _: &Arc<dyn Outbox>,
    ) -> serde_json::Result<Vec<u8>> {
        match serde_json::from_slice(message) {
            Ok(HostRequest::Interface) => {
                serde_json::to_vec(&(self.interface)().map_err(|error| error.to_string()))
            }
            Err(_) => service::answer(self, client, message),
        }
    }

    fn handle_disconnect(&mut self, client: Client) -> io::Result<()> {
        if self.owner.take_if(|owner| *owner == client).is_some() {
            tracing::info!("the card's controller or doctor has gone");
        }
        Ok(())
    }

    fn serves(&self, client: Client) -> bool {
        self.owner == Some(client)
    }

    fn refusal(message: String) -> Reply {
        Reply::Refused { message }
    }
}
