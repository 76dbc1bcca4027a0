//! One rank of a replay.

use netfold_trace::{CollectiveCall, Downlink, Event, Message, Nanos, Uplink};
use netfold_wire::Collective;
use rustc_hash::FxHashMap;

use super::world::World;
use crate::StudyError;
use crate::program::Events;

/// Times below this limit, which is over a hundred years, add up without overflow.
const MAX_TIME: Nanos = 1 << 62;

/// Why a rank stopped running.
pub enum StopReason {
    Blocked,
    /// The rank is far ahead, and should let the others catch up.
    Ahead,
    Ended,
    Truncated,
}

/// What must happen before a call returns.
#[derive(Clone, Copy)]
enum Condition {
    Time(Nanos),
    /// A message, and how many earlier messages on its channel belong to other receives.
    Message(Message, u32),
    /// The end of a collective. A rank that receives data waits until `time` after the last start. Any other rank has
    /// no `time`, and goes on at `released`.
    Collective {
        call: CollectiveCall,
        released: Nanos,
        time: Option<Nanos>,
    },
}

#[derive(Default)]
pub struct Rank {
    number: u32,
    pub now: Nanos,
    pub work: Nanos,
    pub in_collectives: Nanos,
    pub calls: u64,
    pub offloaded: u64,
    pub has_synchronous_sends: bool,
    sent: u64,
    overtaken: u32,
    condition: Option<Condition>,
    /// When the sends of the current call let the call return. Further sends in the same call start without waiting.
    released: Nanos,
    requests: FxHashMap<u32, Condition>,
    /// The root, for each communicator whose last collective was a Bcast.
    bcast_roots: FxHashMap<u64, u32>,
    uplink: Uplink,
    downlink: Downlink,
}

impl Rank {
    pub fn new(number: u32) -> Self {
        Self {
            number,
            ..Self::default()
        }
    }

    /// Describes what the rank is blocked on, if anything.
    pub fn blocked_on(&self) -> Option<String> {
        let awaited = match self.condition? {
            Condition::Time(_) => return None,
            Condition::Message(message, _) => format!("a message from rank {}", message.peer),
            Condition::Collective { call, .. } => {
                format!("the end of a collective ({})", call.collective.name())
            }
        };
        Some(format!(
            "in its call {}, rank {} waits for {awaited}",
            self.calls, self.number
        ))
    }

    pub fn run(
        &mut self,
        events: &mut Events,
        world: &mut World,
    ) -> Result<StopReason, StudyError> {
        loop {
            if let Some(condition) = self.condition
                && self.wait_for(condition, world).is_none()
            {
                return Ok(StopReason::Blocked);
            }
            self.condition = None;
            let mut is_ahead = false;
            match events.next().transpose()? {
                None => return Ok(StopReason::Truncated),
                Some(Event::End) => return Ok(StopReason::Ended),
                Some(Event::Function(_)) => {}
                Some(Event::Call { work, .. }) => {
                    let work = work.min(MAX_TIME);
                    self.now = self.now.max(self.released).saturating_add(work);
                    (self.work, self.calls) = (self.work + work, self.calls + 1);
                }
                Some(Event::Send {
                    message,
                    synchronous,
                    request,
                }) => {
                    let due;
                    (due, is_ahead) = self.send(world, message, synchronous)?;
                    match request {
                        Some(request) => _ = self.requests.insert(request, Condition::Time(due)),
                        None => self.released = self.released.max(due),
                    }
                }
                Some(Event::Overtake(earlier)) => self.overtaken = earlier,
                Some(Event::Receive(message)) => {
                    let earlier = std::mem::take(&mut self.overtaken);
                    self.condition = Some(Condition::Message(message, earlier));
                }
                Some(Event::Collective { meeting: call, .. }) if call.ranks == 1 => {}
                Some(Event::Collective {
                    meeting: call,
                    request,
                }) => {
                    let condition;
                    (condition, is_ahead) = self.enter(world, call)?;
                    match request {
                        Some(request) => drop(self.requests.insert(request, condition)),
                        None => self.condition = Some(condition),
                    }
                }
                Some(Event::Wait(request)) => self.condition = self.requests.remove(&request),
                Some(Event::Forget(request)) => drop(self.requests.remove(&request)),
            }
            if self.now >= MAX_TIME {
                return Err(StudyError(
                    "the program would run for more than a hundred years".into(),
                ));
            } else if is_ahead {
                return Ok(StopReason::Ahead);
            }
        }
    }

    /// Queues data on the uplink. Returns when the data starts to leave, and when the sender may go on.
    fn queue(&mut self, world: &World, overhead: Nanos, busy: Nanos) -> (Nanos, Nanos) {
        self.now += overhead.min(MAX_TIME);
        let start = self.uplink.send(self.now, busy).min(MAX_TIME);
        let released = start.saturating_add(busy).saturating_sub(world.buffer);
        (start, released)
    }

    fn send(
        &mut self,
        world: &mut World,
        message: Message,
        synchronous: bool,
    ) -> Result<(Nanos, bool), StudyError> {
        self.sent += 1;
        self.has_synchronous_sends |= synchronous;
        let address = (message.peer, self.number, message.channel);
        if message.peer == self.number {
            return Ok((0, world.send(address, self.now, Default::default())));
        }
        let random = world.random(!u64::from(self.number), self.sent);
        let cost = world.network.message(message.bytes, random)?;
        let (start, released) = self.queue(world, cost.overhead, cost.busy);
        let delay = cost.delay.min(MAX_TIME);
        let due = if synchronous {
            (start + 2 * delay).saturating_add(cost.busy)
        } else {
            released
        };
        Ok((due, world.send(address, start + delay, cost)))
    }

    fn enter(
        &mut self,
        world: &mut World,
        call: CollectiveCall,
    ) -> Result<(Condition, bool), StudyError> {
        let is_bcast = call.collective == Collective::Bcast;
        let in_run = self.bcast_roots.remove(&call.communicator) == Some(call.root) && is_bcast;
        self.bcast_roots
            .extend(is_bcast.then_some((call.communicator, call.root)));
        let random = world.random(call.communicator, call.number);
        let cost = world.network.collective(&call, in_run, random)?;
        let (is_root, entered) = (call.root == self.number, self.now);
        let (gives, takes) = (cost.flow.sends(is_root), cost.flow.receives(is_root));
        let queued = gives.then(|| self.queue(world, cost.overhead, cost.busy));
        let (start, released) = queued.unzip();
        self.in_collectives += self.now - entered;
        self.offloaded += u64::from(cost.is_offloaded);
        let is_ahead = world.enter(self.number, &call, cost.flow, start);
        let condition = Condition::Collective {
            call,
            released: released.unwrap_or(0),
            time: takes.then_some(cost.time.saturating_sub(cost.overhead)),
        };
        Ok((condition, is_ahead))
    }

    /// Advances the clock until `condition` holds. Returns `None` if another rank must run first.
    fn wait_for(&mut self, condition: Condition, world: &mut World) -> Option<()> {
        let due = match condition {
            Condition::Time(due) => due,
            Condition::Message(Message { peer, channel, .. }, earlier) => {
                let (start, cost) =
                    world.receive((self.number, peer, channel), earlier as usize)?;
                let arrival = self.downlink.receive(start, cost.busy);
                arrival.max(self.now).saturating_add(cost.overhead)
            }
            Condition::Collective {
                call,
                released,
                time,
            } => {
                let latest = world.leave(self.number, &call, time.is_some())?;
                let due = time.map_or(released, |time| latest.saturating_add(time));
                self.in_collectives += due.saturating_sub(self.now);
                due
            }
        };
        self.now = self.now.max(due);
        Some(())
    }
}
