//! Reads from the cards' slots why a round has no result.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use netfold_planning::schedule::{RouteNode, RouteTree, Sender};
use netfold_planning::topology::{Peer, Port};
use netfold_planning::{Allocator, Topology};
use netfold_wire::control::{MAX_STALL_CAUSES, StallCause};
use netfold_wire::registers::Registers;
use netfold_wire::tables::Slot;

use crate::card;
use crate::cards::Cards;
use crate::fabric::InstalledGroup;

/// What the controller knows of a member.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MemberState {
    Awaiting(u32),
    /// The member has not reported a stall.
    NotWaiting,
    /// None of the member's ranks holds the group.
    Gone,
}

/// One analysis of one group's stall. Each slot is read once, however many members wait.
pub struct StallAnalysis<'a, R> {
    pub topology: &'a Topology,
    pub allocator: &'a Allocator,
    pub cards: &'a mut Cards<R>,
    pub group: &'a InstalledGroup,
    /// By member.
    pub states: &'a [MemberState],
    /// Why the group could not be rerouted around the links that are down.
    pub reroute_error: Option<&'a str>,
    pub cache: AnalysisCache,
}

#[derive(Default)]
pub struct AnalysisCache {
    slots: HashMap<(usize, u32), Result<Slot, StallCause>>,
    trees: Option<Vec<RouteTree>>,
    stripes: Option<Vec<Option<usize>>>,
    /// The cells that take each sender as an input.
    consumers: HashMap<Sender, Vec<usize>>,
}

/// What keeps one member waiting, and the ports by which frames may leave and not arrive.
#[derive(Default)]
pub struct Diagnosis {
    pub causes: Vec<StallCause>,
    pub suspects: BTreeSet<Port>,
}

impl<R: Registers> StallAnalysis<'_, R> {
    /// Follows missing inputs upstream from the result that member `waiter` awaits.
    pub fn explain(&mut self, waiter: usize, round: u32, stripe: usize) -> Diagnosis {
        let (schedule, mut diagnosis) = (&self.group.schedule, Diagnosis::default());
        let (member, mut visited) = (schedule.members[waiter], HashSet::new());
        let mut wanted = vec![(member.result, RouteNode::Host(member.host))];
        while let Some((cell, receiver)) = wanted.pop()
            && diagnosis.causes.len() < MAX_STALL_CAUSES
        {
            let slot = match self.slot(cell, round) {
                Ok(slot) => slot,
                Err(cause) => {
                    diagnosis.causes.push(cause);
                    continue;
                }
            };
            let has = |input: usize| slot.round == round && slot.present >> input & 1 == 1;
            let inputs = schedule.cells[cell].inputs.iter().enumerate();
            let missing = Vec::from_iter(inputs.filter(|input| !has(input.0)));
            if missing.is_empty() {
                self.explain_loss(Sender::Cell(cell), receiver, round, &mut diagnosis);
            }
            let here = RouteNode::Node(schedule.cells[cell].card);
            for (_, input) in missing {
                let stripes = (self.cache.stripes).get_or_insert_with(|| schedule.sender_stripes());
                let is_in_stripe =
                    |&sender: &Sender| stripes[schedule.index(sender)] == Some(stripe);
                let sender = input.senders().find(is_in_stripe).unwrap_or(input.sender);
                let member = match sender {
                    Sender::Member(member) => member,
                    Sender::Cell(source) => {
                        wanted.extend(visited.insert(source).then_some((source, here)));
                        continue;
                    }
                };
                let host = schedule.members[member].host;
                let (what, fault) = match self.state(member) {
                    MemberState::Awaiting(same) if same == round => {
                        self.explain_loss(sender, here, round, &mut diagnosis);
                        continue;
                    }
                    // That member waits in another round, and gets its own diagnosis.
                    MemberState::Awaiting(_) => continue,
                    MemberState::NotWaiting => ("is late", false),
                    MemberState::Gone => ("has died, or has left the communicator", true),
                };
                diagnosis.causes.push(self.host_cause(host, what, fault));
            }
        }
        // A lost frame is sent again only when a resent one asks for it, so the fault may lie on that frame's way.
        if !diagnosis.suspects.is_empty() {
            diagnosis
                .suspects
                .extend(self.way_to_result(waiter, stripe));
        }
        diagnosis
            .causes
            .sort_by(|a, b| (b.fault, a.host, &a.message).cmp(&(a.fault, b.host, &b.message)));
        diagnosis.causes.dedup();
        diagnosis
    }

    /// The ports that lead from a member, through the cells of a stripe, to the cell that has its result.
    fn way_to_result(&mut self, member: usize, stripe: usize) -> Vec<Port> {
        let schedule = &self.group.schedule;
        let consumers = &mut self.cache.consumers;
        if consumers.is_empty() {
            for (index, cell) in schedule.cells.iter().enumerate() {
                cell.senders()
                    .for_each(|sender| consumers.entry(sender).or_default().push(index));
            }
        }
        let result = schedule.members[member].result;
        let mut todo = VecDeque::from([Sender::Member(stripe * self.states.len() + member)]);
        let mut sources = HashMap::new();
        while let Some(sender) = todo.pop_front()
            && !sources.contains_key(&result)
        {
            for &cell in consumers.get(&sender).into_iter().flatten() {
                sources.entry(cell).or_insert_with(|| {
                    todo.push_back(Sender::Cell(cell));
                    sender
                });
            }
        }
        let (mut ports, mut next) = (Vec::new(), Some(result));
        while let Some(cell) = next
            && let Some(sender) = sources.remove(&cell)
        {
            ports.extend(self.path(sender, RouteNode::Node(schedule.cells[cell].card)));
            next = sender.cell();
        }
        ports
    }

    /// The ports by which a sender's frames go to `stop`.
    fn path(&mut self, sender: Sender, stop: RouteNode) -> Vec<Port> {
        let schedule = &self.group.schedule;
        let trees = (self.cache.trees)
            .get_or_insert_with(|| schedule.route_trees(self.topology).unwrap_or_default());
        let tree = trees.get(schedule.index(sender));
        tree.map(|tree| tree.path_to(stop)).unwrap_or_default()
    }

    /// The state of the member that an entry of the schedule's members stands for, in any stripe.
    fn state(&self, entry: usize) -> MemberState {
        self.states[entry % self.states.len()]
    }

    fn slot(&mut self, cell: usize, round: u32) -> Result<Slot, StallCause> {
        let (placement, states) = (&self.group.placement, self.states);
        let (index, slot) = placement.slot(cell, round);
        let read = || {
            let rule = placement.rules[&index][0];
            let found = self.cards.with(index, |card| {
                Ok((card::rule(card, rule.index())?, card::slot(card, slot)?))
            });
            let (message, fault) = match found {
                Ok((found, slot)) if found.is_some_and(|f| f.group == rule.group) => {
                    return Ok(slot);
                }
                Ok(_) => {
                    let name = self.topology.name(index);
                    let message =
                        format!("card {name} has lost its rules: it was reset or reloaded");
                    (message, true)
                }
                // The card may work without its agent, so a late rank may be the only cause.
                Err(error) => {
                    let all_wait = states
                        .iter()
                        .all(|states| *states != MemberState::NotWaiting);
                    (format!("no slot can be read from {error}"), all_wait)
                }
            };
            Err(fabric_cause(message, fault))
        };
        let cached = self.cache.slots.entry((cell, round));
        cached.or_insert_with(read).clone()
    }

    /// Adds the cause for a frame that `sender` has sent, but that has not reached `stop`.
    fn explain_loss(
        &mut self,
        sender: Sender,
        stop: RouteNode,
        round: u32,
        diagnosis: &mut Diagnosis,
    ) {
        let (topology, schedule) = (self.topology, &self.group.schedule);
        let path = self.path(sender, stop);
        diagnosis.suspects.extend(&path);

        let from = topology.name(schedule.origin(topology, sender));
        let link = |host: usize| topology.end_name(Peer::Port(topology.hosts()[host].port));
        let down = path.iter().find(|&&port| !self.allocator.is_up(port));
        let cause = match (down, sender, stop) {
            (Some(&port), ..) => {
                let mut message = self.describe_outage(port);
                if let Some(why) = self.reroute_error {
                    message += &format!(", and the group cannot go round: {why}");
                }
                fabric_cause(message, true)
            }
            (None, _, RouteNode::Host(host)) => {
                let what = format!(
                    "gets no result, though card {from} has it (its link is to {})",
                    link(host)
                );
                self.host_cause(host, &what, true)
            }
            (None, Sender::Member(member), RouteNode::Node(to)) => {
                let (host, to) = (schedule.members[member].host, topology.name(to));
                let what = format!(
                    "is sending, but its frames do not reach card {to} (its link is to {})",
                    link(host)
                );
                self.host_cause(host, &what, true)
            }
            (None, Sender::Cell(_), RouteNode::Node(to)) => {
                let to = topology.name(to);
                let message = format!("frames of card {from} do not reach card {to}");
                fabric_cause(message, self.is_resent(sender, round))
            }
        };
        diagnosis.causes.push(cause);
    }

    /// Whether a member upstream of `sender` waits, and so resends. If none does, the frame may merely have been lost
    /// once.
    fn is_resent(&self, sender: Sender, round: u32) -> bool {
        let members = self.group.schedule.members_upstream(sender);
        (members.into_iter()).any(|member| self.state(member) == MemberState::Awaiting(round))
    }

    fn describe_outage(&self, port: Port) -> String {
        let topology = self.topology;
        let far = match topology.peer(port) {
            Some(Peer::Port(far)) => Some(far.node),
            _ => None,
        };
        let is_cut_off = |&node: &usize| {
            let mut links = topology.neighbours(node);
            let is_openflow = !topology.is_card(node) && topology.plain_switch().is_none();
            is_openflow && links.all(|link| !self.allocator.is_up(link.1))
        };
        match std::iter::once(port.node).chain(far).find(is_cut_off) {
            Some(node) => format!(
                "switch {} is down, or has lost the controller",
                topology.name(node)
            ),
            None => format!("the link {} is dead", topology.link(port)),
        }
    }

    fn host_cause(&self, host: usize, what: &str, fault: bool) -> StallCause {
        StallCause {
            host: Some(host as u32),
            message: format!("host {} {what}", self.topology.hosts()[host].name),
            fault,
        }
    }
}

/// A cause that is about no host.
fn fabric_cause(message: String, fault: bool) -> StallCause {
    StallCause {
        host: None,
        message,
        fault,
    }
}
