//! One rank of a replay.

use netfold_trace::{CollectiveCall, Downlink, Event, Message, Nanos, Uplink};
use netfold_wire::Collective;
use rustc_hash::FxHashMap;

use super::world::World;
use crate::StudyError;
use crate::program::Events;

/// Times add up without overflow below this, which is over a hundred years.
const LONGEST: Nanos = 1 << 62;

pub enum Stop {
    Blocked,
    Ahead,
    Ended,
    Cut,
}

/// What must happen before a call returns.
#[derive(Clone, Copy)]
enum Need {
    Time(Nanos),
    /// With how many earlier ones of its channel are for other receives.
    Message(Message, u32),
    /// `time` is for a rank that takes data.
    Collective {
        meeting: CollectiveCall,
        released: Nanos,
        time: Option<Nanos>,
    },
}

pub struct Rank<'a> {
    number: u32,
    events: Events<'a>,
    pub now: Nanos,
    pub work: Nanos,
    pub in_collectives: Nanos,
    pub calls: u64,
    pub offloaded: u64,
    pub is_synchronous: bool,
    sent: u64,
    overtaken: u32,
    need: Option<Need>,
    /// When the sends of the current call let it return. Its other sends do not wait for that.
    released: Nanos,
    requests: FxHashMap<u32, Need>,
    /// The root, for each communicator whose last collective was a Bcast.
    runs: FxHashMap<u64, u32>,
    outlet: Uplink,
    inlet: Downlink,
}

impl<'a> Rank<'a> {
    pub fn new(number: u32, events: Events<'a>) -> Self {
        Self {
            number,
            events,
            now: 0,
            work: 0,
            in_collectives: 0,
            calls: 0,
            offloaded: 0,
            is_synchronous: false,
            sent: 0,
            overtaken: 0,
            need: None,
            released: 0,
            requests: FxHashMap::default(),
            runs: FxHashMap::default(),
            outlet: Uplink::default(),
            inlet: Downlink::default(),
        }
    }

    /// What it is still waiting for.
    pub fn complaint(&self) -> Option<String> {
        let awaited = match self.need? {
            Need::Time(_) => return None,
            Need::Message(message, _) => format!("a message from rank {}", message.peer),
            Need::Collective { meeting, .. } => {
                format!("the end of a collective ({})", meeting.collective.name())
            }
        };
        Some(format!(
            "in its call {}, rank {} waits for {awaited}",
            self.calls, self.number
        ))
    }

    pub fn run(&mut self, world: &mut World) -> Result<Stop, StudyError> {
        loop {
            if let Some(need) = self.need
                && self.meet(need, world).is_none()
            {
                return Ok(Stop::Blocked);
            }
            self.need = None;
            let mut is_ahead = false;
            match self.events.next().transpose()? {
                None => return Ok(Stop::Cut),
                Some(Event::End) => return Ok(Stop::Ended),
                Some(Event::Function(_)) => {}
                Some(Event::Call { work, .. }) => {
                    let work = work.min(LONGEST);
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
                        Some(request) => drop(self.requests.insert(request, Need::Time(due))),
                        None => self.released = self.released.max(due),
                    }
                }
                Some(Event::Overtake(earlier)) => self.overtaken = earlier,
                Some(Event::Receive(message)) => {
                    self.need = Some(Need::Message(message, std::mem::take(&mut self.overtaken)))
                }
                Some(Event::Collective { meeting, .. }) if meeting.ranks == 1 => {}
                Some(Event::Collective { meeting, request }) => {
                    let need;
                    (need, is_ahead) = self.enter(world, meeting)?;
                    match request {
                        Some(request) => drop(self.requests.insert(request, need)),
                        None => self.need = Some(need),
                    }
                }
                Some(Event::Wait(request)) => self.need = self.requests.remove(&request),
                Some(Event::Forget(request)) => drop(self.requests.remove(&request)),
            }
            if self.now >= LONGEST {
                return Err(StudyError(
                    "the program would run for more than a hundred years".into(),
                ));
            } else if is_ahead {
                return Ok(Stop::Ahead);
            }
        }
    }

    /// When the data starts to leave, and when the sender may go on.
    fn queue(&mut self, world: &World, overhead: Nanos, busy: Nanos) -> (Nanos, Nanos) {
        self.now += overhead.min(LONGEST);
        let start = self.outlet.send(self.now, busy).min(LONGEST);
        (
            start,
            start.saturating_add(busy).saturating_sub(world.buffer),
        )
    }

    fn send(
        &mut self,
        world: &mut World,
        message: Message,
        synchronous: bool,
    ) -> Result<(Nanos, bool), StudyError> {
        self.sent += 1;
        self.is_synchronous |= synchronous;
        let address = (message.peer, self.number, message.channel);
        if message.peer == self.number {
            return Ok((0, world.send(address, self.now, Default::default())));
        }
        let passage = world.network.message(
            message.bytes,
            world.draw(!u64::from(self.number), self.sent),
        )?;
        let (start, released) = self.queue(world, passage.overhead, passage.busy);
        let delay = passage.delay.min(LONGEST);
        let due = if synchronous {
            (start + 2 * delay).saturating_add(passage.busy)
        } else {
            released
        };
        Ok((due, world.send(address, start + delay, passage)))
    }

    fn enter(
        &mut self,
        world: &mut World,
        meeting: CollectiveCall,
    ) -> Result<(Need, bool), StudyError> {
        let is_bcast = meeting.collective == Collective::Bcast;
        let in_run = self.runs.remove(&meeting.communicator) == Some(meeting.root) && is_bcast;
        self.runs
            .extend(is_bcast.then_some((meeting.communicator, meeting.root)));
        let cost = world.network.collective(
            &meeting,
            in_run,
            world.draw(meeting.communicator, meeting.number),
        )?;
        let (is_root, entered) = (meeting.root == self.number, self.now);
        let given = cost
            .flow
            .gives(is_root)
            .then(|| self.queue(world, cost.overhead, cost.busy));
        self.in_collectives += self.now - entered;
        self.offloaded += u64::from(cost.is_offloaded);
        let is_ahead = world.enter(self.number, &meeting, cost.flow, given.map(|given| given.0));
        let time = cost
            .flow
            .takes(is_root)
            .then_some(cost.time.saturating_sub(cost.overhead));
        Ok((
            Need::Collective {
                meeting,
                released: given.map_or(0, |given| given.1),
                time,
            },
            is_ahead,
        ))
    }

    fn meet(&mut self, need: Need, world: &mut World) -> Option<()> {
        let due = match need {
            Need::Time(due) => due,
            Need::Message(Message { peer, channel, .. }, earlier) => {
                let (start, passage) =
                    world.receive((self.number, peer, channel), earlier as usize)?;
                self.inlet
                    .receive(start, passage.busy)
                    .max(self.now)
                    .saturating_add(passage.overhead)
            }
            Need::Collective {
                meeting,
                released,
                time,
            } => {
                let latest = world.leave(self.number, &meeting, time.is_some())?;
                let due = time.map_or(released, |time| latest.saturating_add(time));
                self.in_collectives += due.saturating_sub(self.now);
                due
            }
        };
        self.now = self.now.max(due);
        Some(())
    }
}
