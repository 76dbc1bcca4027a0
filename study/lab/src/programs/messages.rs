//! Carries MPI's own messages: through memory inside a host, and in bursts of frames over links.

use netfold_network::timed::Burst;
use netfold_planning::conditions::Picos;
use netfold_planning::estimate::{PAYLOAD, frames, on_wire};
use netfold_planning::topology::{Peer, Port};
use netfold_trace::action::{ByteBuf, Envelope, SendMode};

use super::fallback::CallId;
use super::mailbox::UserMessage;
use super::{Cluster, Event, MpiNetwork, Simulator};

/// Between ranks of one host, a message takes this long in the sender, on its way, and in the receiver.
pub const MEMORY_STEP: Picos = 100_000;
/// The time for the sender or the receiver to copy a byte: 10 GB/s.
const MEMORY_BYTE: Picos = 100;
/// A link is shared a burst at a time. A burst has this many frames, unless its message would have too many bursts.
const BURST_FRAMES: usize = 16;
const MAX_BURSTS: usize = 256;
/// A sender waits while its link has more than this left to send, as with Linux's largest send buffer for TCP.
const SEND_BUFFER: usize = 4 << 20;
/// A trace may give any size, and larger ones would make times overflow.
pub const MAX_MESSAGE: u64 = 1 << 36;

/// A rank's time for copying `bytes` to or from the memory that its host's ranks share.
pub fn memory_cost(bytes: usize) -> Picos {
    MEMORY_STEP + MEMORY_BYTE * bytes as u64
}

pub enum Content {
    User(UserMessage),
    /// A step of a collective that falls back.
    Step(CallId),
}

pub struct Message {
    from: usize,
    to: usize,
    content: Content,
}

/// A burst on its way to a host.
pub struct Transit {
    burst: Burst,
    /// The switch or card that it is at. `None` for the switch beside the topology.
    node: Option<usize>,
    host: usize,
    /// In a message's last burst.
    message: Option<Message>,
}

pub enum Links {
    /// When each host's links to and from the switch beside the topology are free.
    Beside(Vec<[Picos; 2]>),
    /// For each node of the topology but the root of its spanning tree, both ends of its link towards the root.
    Topology(Vec<Option<(u16, Port)>>),
}

impl Links {
    pub fn new(cluster: &Cluster) -> Self {
        let topology = &cluster.topology;
        if cluster.mpi_network == MpiNetwork::Switch && topology.plain_switch().is_none() {
            return Self::Beside(vec![[0; 2]; topology.hosts().len()]);
        }
        let mut nodes = topology.hosts().iter().map(|host| host.port.node);
        let root = nodes.find(|&node| !topology.is_card(node)).unwrap_or(0);
        Self::Topology(topology.paths_to(root).toward)
    }
}

impl Simulator<'_> {
    pub(super) fn share_a_host(&self, a: usize, b: usize) -> bool {
        self.ranks[a].host == self.ranks[b].host
    }

    pub(super) fn send(
        &mut self,
        from: usize,
        to: usize,
        envelope: Envelope,
        data: ByteBuf,
        mode: SendMode,
    ) {
        let sent = UserMessage {
            envelope,
            data,
            mode,
        };
        self.transmit(from, to, envelope.bytes, Content::User(sent));
    }

    /// Charges the sender for a message, and starts it on its way.
    pub(super) fn transmit(&mut self, from: usize, to: usize, bytes: u64, content: Content) {
        let (conditions, bytes) = (&self.conditions, bytes.min(MAX_MESSAGE) as usize);
        let (message, called) = (Message { from, to, content }, self.ranks[from].clock);
        let is_programs = matches!(message.content, Content::User(_));
        if self.share_a_host(from, to) {
            let sent = called + memory_cost(bytes);
            if is_programs {
                self.ranks[to].lookahead.expect(sent + MEMORY_STEP);
            }
            self.ranks[from].clock = sent;
            return self.events.push(sent + MEMORY_STEP, Event::Arrive(message));
        }
        let (source, host) = (self.ranks[from].host, self.ranks[to].host);
        let (count, mut message, mut gone_at) = (frames(bytes), Some(message), 0);
        let step = BURST_FRAMES.max(count.div_ceil(MAX_BURSTS));
        for earlier in (0..count).step_by(step) {
            let length = (bytes - earlier * PAYLOAD).min(step * PAYLOAD);
            let burst = Burst::sent(conditions, called, earlier, length);
            let (node, burst) = match &mut self.links {
                Links::Beside(links) => (
                    None,
                    burst.cross(conditions, &mut links[source][0], conditions.switch),
                ),
                Links::Topology(_) => {
                    let node = self.cluster.topology.hosts()[source].port.node;
                    (Some(node), self.network.carry(Peer::Host(source), burst))
                }
            };
            let transit = Transit {
                burst,
                node,
                host,
                message: message.take_if(|_| earlier + step >= count),
            };
            self.events.push(burst.first, Event::Forward(transit));
            gone_at = burst.last;
        }
        if is_programs {
            (self.ranks[to].lookahead).expect(gone_at + conditions.host_to_wire);
        }
        let has_room_at = gone_at.saturating_sub(on_wire(conditions, SEND_BUFFER));
        self.ranks[from].clock = has_room_at.max(called + conditions.cost(count));
    }

    /// Takes a burst over its next link.
    pub(super) fn forward(&mut self, mut transit: Transit) {
        let (conditions, topology) = (&self.conditions, &self.cluster.topology);
        (transit.node, transit.burst) = match &mut self.links {
            Links::Beside(links) => {
                let link = &mut links[transit.host][1];
                (
                    None,
                    (transit.burst).cross(conditions, link, conditions.host_to_wire),
                )
            }
            Links::Topology(toward) => {
                let node = transit.node.expect("it is in the topology");
                // The host's ancestors in the tree send down to it, and all other nodes send up.
                let last = topology.hosts()[transit.host].port;
                let mut way = std::iter::successors(Some(last), |port| Some(toward[port.node]?.1));
                let up = toward[node].map(|(number, _)| Port { node, number });
                let port = way.find(|port| port.node == node).or(up);
                let port = port.expect("the topology is connected");
                let next = match topology.peer(port) {
                    Some(Peer::Port(far)) => Some(far.node),
                    _ => None,
                };
                (next, self.network.carry(Peer::Port(port), transit.burst))
            }
        };
        if transit.node.is_some() {
            (self.events).push(transit.burst.first, Event::Forward(transit));
        } else if let Some(message) = transit.message {
            self.events.push(transit.burst.last, Event::Arrive(message));
        }
    }

    pub(super) fn arrive(&mut self, Message { from, to, content }: Message) {
        match content {
            Content::User(sent) => {
                self.ranks[to].lookahead.note_arrival();
                self.deliver_message(from, to, sent);
            }
            Content::Step(call) => {
                self.ranks[to]
                    .fallbacks
                    .arrivals
                    .push((call, from), self.now);
                self.wake(to);
            }
        }
    }

    /// Charges a rank for taking a message that arrived at `arrival`.
    pub(super) fn pay_for_receive(
        &mut self,
        index: usize,
        from: usize,
        arrival: Picos,
        bytes: u64,
    ) {
        let (is_local, bytes) = (
            self.share_a_host(index, from),
            bytes.min(MAX_MESSAGE) as usize,
        );
        let (rank, conditions) = (&mut self.ranks[index], &self.conditions);
        rank.clock = match is_local {
            true => rank.clock.max(arrival) + memory_cost(bytes),
            false => (rank.receive_calls).receive(conditions, rank.clock, arrival, bytes),
        };
    }
}
