//! The groups that exist, and who holds each.

mod choice;
mod recovery;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::time::Duration;

use netfold_planning::schedule::{Schedule, Sender};
use netfold_planning::topology::{MAX_HOSTS, Peer, same_host};
use netfold_planning::{Placement, Plan, PlanRequest, Planner, Topology};
use netfold_wire::Label;
use netfold_wire::control::{
    FoldScope, GroupDetails, GroupStatus, HostInfo, MemberConfig, NARROW_WINDOW, Reply, Request,
    Status, WIDE_WINDOW, WindowWidth, calls_made,
};
use netfold_wire::registers::Registers;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

pub use self::choice::Chooser;
use self::recovery::{GRACE_TICKS, Waiter};
use crate::fabric::{Fabric, InstalledGroup};
use crate::openflow::Switch;
use crate::{Client, Service};

/// Close to the wrap of the round number, so that even short-lived groups cross it and no code relies on its being far.
const FIRST_ROUND: u32 = u32::MAX - 40;

struct Group {
    installed: InstalledGroup,
    /// [`Plan::by`] and [`Plan::hops`]. `None` in a group that an earlier controller set up.
    plan: Option<(&'static str, u16)>,
    details: GroupDetails,
    /// Each member's index, by its label.
    members: HashMap<Label, usize>,
    holders: HashMap<Client, Holder>,
    /// The ticks left in which the holders of an adopted group may reconnect.
    grace: u32,
    /// The members of an adopted group for which no holder has reconnected yet.
    absent: HashSet<usize>,
    /// The last call for which any holder has pinned or unpinned the group.
    pinned: u64,
    /// The members that have reported a stall, by index.
    waiters: BTreeMap<usize, Waiter>,
    /// Each stall cause that has been printed, with the member that printed it, for as long as that member waits.
    reported: HashMap<String, usize>,
    /// Why the group could not be rerouted around the links that are down.
    reroute_error: Option<String>,
}

#[derive(Default)]
struct Holder {
    members: HashSet<usize>,
    /// The last call that the holder has reported as finished.
    done: Option<u64>,
}

impl Group {
    fn new(installed: InstalledGroup, plan: Option<(&'static str, u16)>) -> Self {
        let members = 0..installed.schedule.members.len();
        let label = |member| (installed.placement.labels[&Sender::Member(member)], member);
        Self {
            members: members.clone().map(label).collect(),
            absent: members.filter(|_| plan.is_none()).collect(),
            installed,
            plan,
            details: GroupDetails::default(),
            holders: HashMap::new(),
            grace: if plan.is_none() { GRACE_TICKS } else { 0 },
            pinned: 0,
            waiters: BTreeMap::new(),
            reported: HashMap::new(),
            reroute_error: None,
        }
    }

    /// Whether every holder has unpinned the group. A group adopted after a restart is never evicted: its pins may have
    /// been lost with the earlier controller.
    fn is_evictable(&self) -> bool {
        let is_done = |holder: &Holder| holder.done == Some(self.pinned);
        self.plan.is_some() && self.holders.values().all(is_done)
    }

    /// Of an unpinned group, how many calls its communicator has made. `None` if that has been freed.
    fn calls(&self) -> Option<u64> {
        calls_made(self.pinned)
    }
}

/// Answers requests by programming cards and switches. The controller owns no socket and no clock.
pub struct Controller<R> {
    fabric: Fabric<R>,
    groups: BTreeMap<u64, Group>,
    ticks: u64,
    notices: Vec<String>,
    keys: StdRng,
    pub planner: Planner,
    pub chooser: Chooser,
    /// The time of a Barrier on the fabric, used to [size windows](netfold_planning::estimate::Estimate::window).
    pub round_trip: Duration,
    /// How many groups have been set up, by [`Plan::by`].
    pub planned: BTreeMap<&'static str, u64>,
    /// Whether the cards are simulated. Only the status reports this.
    pub simulated: bool,
    /// Whether to probe every link in turn, and not only the links that a stall points to.
    pub patrol: bool,
    /// How many times a running group has been rerouted around a dead link.
    pub moved: u64,
    /// Called with the label and the name of each cell that is set up.
    pub on_cell: Box<dyn FnMut(Label, String) + Send>,
}

impl<R: Registers> Controller<R> {
    /// Takes over the cards and switches, given in the topology's order, and the groups that they hold.
    pub fn new(
        topology: Topology,
        cards: Vec<R>,
        switches: Vec<impl Switch + 'static>,
    ) -> io::Result<Self> {
        let switches = switches.into_iter().map(|switch| Box::new(switch) as _);
        let (fabric, adopted) = Fabric::new(topology, cards, switches.collect())?;
        let notice = format!("groups adopted from the cards: {}", adopted.len());
        Ok(Self {
            fabric,
            notices: Vec::from_iter((!adopted.is_empty()).then_some(notice)),
            groups: (adopted
                .into_iter()
                .map(|(key, group)| (key, Group::new(group, None))))
            .collect(),
            ticks: 0,
            patrol: false,
            moved: 0,
            on_cell: Box::new(|_, _| {}),
            keys: StdRng::from_os_rng(),
            planner: Planner::default(),
            chooser: Chooser::default(),
            round_trip: Duration::ZERO,
            planned: BTreeMap::new(),
            simulated: true,
        })
    }

    /// Makes the groups' keys repeatable, for a simulation.
    pub fn seed(&mut self, seed: u64) {
        self.keys = StdRng::seed_from_u64(seed);
    }

    /// Looks up a host. Case and domain are ignored, provided that only one host then matches.
    fn host(&self, name: &str) -> io::Result<Reply> {
        let hosts = self.fabric.topology.hosts();
        let mut matching = (0..hosts.len()).filter(|&host| same_host(&hosts[host].name, name));
        let exact = hosts.iter().position(|host| host.name == name);
        let Some(host) = exact.or_else(|| matching.next().filter(|_| matching.next().is_none()))
        else {
            return refuse(format!(
                "the topology has no host named {name:?}: add it, or give --host"
            ));
        };
        let details = &hosts[host].details;
        Ok(Reply::Host(HostInfo {
            number: host as u32,
            interface: details.interface.clone(),
            send_gap_ns: details.send_gap.map_or(0, |gap| gap.as_nanos() as u64),
        }))
    }

    fn status(&mut self) -> Status {
        let hosts = self.fabric.topology.hosts();
        let mut groups = Vec::from_iter(self.groups.values().map(|group| {
            GroupStatus {
                hosts: (group.installed.schedule.members.iter())
                    .map(|member| hosts[member.host].name.clone())
                    .collect(),
                window: group.installed.placement.window,
                algorithm: group.plan.map_or("adopted", |plan| plan.0).into(),
            }
        }));
        groups.sort();
        let (topology, allocator) = (&self.fabric.topology, &self.fabric.allocator);
        let down = topology
            .cable_ends()
            .filter(|&(_, port)| !allocator.is_up(port));
        Status {
            down: Vec::from_iter(
                down.map(|(a, b)| [a, Peer::Port(b)].map(|end| topology.end_name(end))),
            ),
            simulated: self.simulated,
            cards: self.fabric.status(),
            groups,
        }
    }

    /// A lack of room, or of working links, is an error of kind `StorageFull`.
    fn open(
        &mut self,
        client: Client,
        hosts: &[u32],
        fold: FoldScope,
        width: WindowWidth,
        call: u64,
    ) -> io::Result<Reply> {
        let hosts: Vec<usize> = hosts.iter().map(|&host| host as usize).collect();
        if !(1..=MAX_HOSTS).contains(&hosts.len()) {
            return refuse(format!("a group has 1 to {MAX_HOSTS} members"));
        }
        let host_count = self.fabric.topology.hosts().len();
        if let Some(host) = hosts.iter().find(|&&host| host >= host_count) {
            return refuse(format!("the topology has no host {host}"));
        }
        self.update_links();
        let request = self.plan_request(&hosts, fold);
        let plan = self.planner.plan(request).map_err(no_room)?;
        self.evict_for(&plan.schedule, width, call)?;
        let key = self.keys.random();
        let (plan, placement) = self.allocate(plan, key, width).or_else(|error| {
            let request = self.plan_request(&hosts, fold);
            let plan = self.planner.plan_around_full_cards(request).ok_or(error)?;
            self.allocate(plan, key, width)
        })?;
        let mut details = GroupDetails::default();
        let widest = plan.widest_window(self.round_trip);
        let asked = match width {
            WindowWidth::Wide => widest.min(WIDE_WINDOW),
            _ => widest.min(NARROW_WINDOW),
        };
        details.is_squeezed = placement.window < asked;
        // A communicator asks for a wide window once a call needs one.
        let window = match details.is_squeezed || width == WindowWidth::Wide {
            true => placement.window,
            false => widest,
        };
        let labels = placement
            .labels
            .range(..Sender::Cell(0))
            .map(|(_, &label)| label);
        details.senders = labels
            .filter(|label| label.attached_port().is_some())
            .collect();
        details.has_direct_path = plan.schedule.direct_sender().is_some();
        details.table = (self.chooser).table(&self.fabric.topology, &plan, fold, window);
        let installed = self.fabric.install(plan.schedule, placement)?;
        log::info!(
            "a group of {} members is set up: {}, with a window of {}",
            hosts.len(),
            plan.by,
            installed.placement.window
        );
        for (&sender, &label) in installed.placement.labels.range(Sender::Cell(0)..) {
            (self.on_cell)(label, installed.schedule.name(sender));
        }
        *self.planned.entry(plan.by).or_default() += 1;
        let group = Group {
            holders: HashMap::from([(client, Holder::default())]),
            pinned: call,
            details,
            ..Group::new(installed, Some((plan.by, plan.hops)))
        };
        self.groups.insert(key, group);
        Ok(Reply::Opened { group: key })
    }

    fn plan_request<'a>(&'a self, hosts: &'a [usize], fold: FoldScope) -> PlanRequest<'a> {
        PlanRequest {
            topology: &self.fabric.topology,
            room: &self.fabric.allocator,
            hosts,
            fold,
        }
    }

    fn allocate(
        &mut self,
        plan: Plan,
        key: u64,
        width: WindowWidth,
    ) -> io::Result<(Plan, Placement)> {
        let allocator = &mut self.fabric.allocator;
        let max_window = plan.estimate().window(self.round_trip);
        let placement = allocator.allocate_up_to(&plan.schedule, key, width, max_window);
        let placement = placement.map_err(|shortage| {
            let card = self.fabric.topology.name(shortage.card);
            no_room(format!("card {card} has too few free {}", shortage.lacking))
        })?;
        Ok((plan, placement))
    }

    /// Evicts unpinned groups from the cards that are too full for `schedule`, the group with the fewest calls first.
    /// Groups that have made more than `call` calls stay.
    fn evict_for(&mut self, schedule: &Schedule, width: WindowWidth, call: u64) -> io::Result<()> {
        let is_less_used =
            |group: &Group| group.calls().is_none_or(|calls| call > 0 && calls <= call);
        let can_evict = |group: &Group| group.is_evictable() && is_less_used(group);
        while self.groups.values().any(can_evict)
            && let Some(shortage) = self.fabric.allocator.shortage(schedule, width)
            && let Some((&key, _)) = (self.groups.iter())
                .filter(|(_, g)| {
                    can_evict(g) && g.installed.placement.rules.contains_key(&shortage.card)
                })
                .min_by_key(|(key, group)| (group.calls(), **key))
        {
            self.remove_group(key)?;
        }
        Ok(())
    }

    fn pin(&mut self, key: u64, call: u64) -> Reply {
        let group = self.groups.get_mut(&key);
        let held = group.map(|g| g.pinned = call.max(g.pinned)).is_some();
        Reply::Claimed { held }
    }

    fn unpin(&mut self, client: Client, key: u64, call: u64) -> io::Result<Reply> {
        let Some(group) = self
            .groups
            .get_mut(&key)
            .filter(|g| g.holders.contains_key(&client))
        else {
            return refuse("this connection holds no such group".into());
        };
        let done = &mut group.holders.entry(client).or_default().done;
        (*done, group.pinned) = (Some(call).max(*done), call.max(group.pinned));
        Ok(Reply::Rested)
    }

    fn join(&mut self, client: Client, key: u64, index: usize) -> io::Result<Reply> {
        let Some(group) = self.groups.get_mut(&key) else {
            return refuse("there is no such group".into());
        };
        let Some((_, hops)) = group.plan else {
            return refuse("it has restarted since the group was set up".into());
        };
        let Some(member) = group.installed.schedule.members.get(index) else {
            return refuse(format!("the group has no member {index}"));
        };
        let holder = group.holders.entry(client).or_default();
        holder.done = None;
        holder.members.insert(index);
        let placement = &group.installed.placement;
        Ok(Reply::Joined(MemberConfig {
            group: key,
            station: self.fabric.topology.host_station(member.host),
            sender: placement.labels[&Sender::Member(index)],
            result: placement.labels[&Sender::Cell(member.result)],
            window: placement.window,
            hops,
            first_round: FIRST_ROUND,
        }))
    }

    fn release(&mut self, client: Client, key: u64) -> io::Result<()> {
        let group = self.groups.get_mut(&key);
        if group.and_then(|g| g.holders.remove(&client)).is_none() {
            return refuse("this connection holds no such group".into());
        }
        if self.groups[&key].holders.is_empty() && self.groups[&key].grace == 0 {
            self.remove_group(key)?;
        }
        Ok(())
    }

    fn remove_group(&mut self, key: u64) -> io::Result<()> {
        let Some(group) = self.groups.remove(&key) else {
            return Ok(());
        };
        log::info!("a group of {} members is released", group.members.len());
        self.fabric.uninstall(&group.installed)
    }
}

impl<R: Registers + Send + 'static> Service for Controller<R> {
    type Request = Request;
    type Reply = Reply;

    fn handle_request(&mut self, client: Client, request: Request) -> Reply {
        let reply = match request {
            Request::Host { name } => self.host(&name),
            Request::Status => Ok(Reply::Status(self.status())),
            Request::Open {
                hosts,
                fold,
                width,
                call,
            } => self.open(client, &hosts, fold, width, call),
            Request::Rest { group, call } => self.unpin(client, group, call),
            Request::Claim { group, call } => Ok(self.pin(group, call)),
            Request::Hold { group, sender } => self.hold(client, group, sender),
            Request::Stalled {
                group,
                sender,
                round,
                telling,
            } => self.stalled(group, sender, round, telling),
            Request::Join { group, member } => self.join(client, group, member as usize),
            Request::Release { group } => self.release(client, group).map(|()| Reply::Released),
        };
        let reply =
            reply.inspect_err(|error| log::warn!("client {} is refused: {error}", client.0));
        reply.unwrap_or_else(|error| match (error.kind(), error.to_string()) {
            (io::ErrorKind::StorageFull, message) => Reply::NoRoom { message },
            (_, message) => Self::refusal(message),
        })
    }

    fn details(&self, reply: &Reply) -> Option<GroupDetails> {
        let Reply::Joined(config) = reply else {
            return None;
        };
        Some(self.groups.get(&config.group)?.details.clone())
    }

    fn handle_disconnect(&mut self, client: Client) -> io::Result<()> {
        let mut keys = Vec::from_iter(self.groups.keys().copied());
        keys.retain(|key| self.groups[key].holders.contains_key(&client));
        let outcomes: Vec<_> = keys.iter().map(|&key| self.release(client, key)).collect();
        outcomes.into_iter().collect()
    }

    fn handle_tick(&mut self) -> Vec<String> {
        self.tick()
    }

    fn serves(&self, client: Client) -> bool {
        (self.groups.values()).any(|group| group.holders.contains_key(&client))
    }

    fn refusal(message: String) -> Reply {
        Reply::Refused { message }
    }
}

fn refuse<T>(message: String) -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::InvalidInput, message))
}

fn no_room(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::StorageFull, cause.to_string())
}
