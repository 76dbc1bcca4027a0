//! The groups that exist, and who holds each.

mod choice;
mod eviction;
mod group;
mod late_cards;
mod metrics;
mod recovery;
mod sharing;
mod status;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use netfold_planning::schedule::Sender;
use netfold_planning::topology::{MAX_HOSTS, same_host};
use netfold_planning::{NoRoom, Placement, Plan, PlanRequest, Planner, Topology};
use netfold_wire::Label;
use netfold_wire::control::{
    FoldScope, GroupDetails, HostInfo, MemberConfig, NARROW_WINDOW, Reply, Request, WIDE_WINDOW,
    WindowWidth,
};
use netfold_wire::jobs::JobReply;
use netfold_wire::registers::Registers;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

pub use self::choice::Chooser;
use self::group::{Group, Holder};
use self::late_cards::Unplaced;
use self::metrics::Totals;
use self::sharing::{Rank, Waiting};
use crate::fabric::Fabric;
use crate::openflow::Switch;
use crate::service::{self, Outbox};
use crate::{Client, Service};

/// Close to the wrap of the round number, so that even short-lived groups cross it and no code relies on its being far.
const FIRST_ROUND: u32 = u32::MAX - 40;

/// Checks a card that has come late, before the controller programs it. Returns whether the card is simulated.
pub type CardCheck<R> = Box<dyn FnMut(usize, &mut R) -> io::Result<bool> + Send>;

/// Answers requests by programming cards and switches. The controller owns no socket and no clock.
pub struct Controller<R> {
    fabric: Fabric<R>,
    groups: BTreeMap<u64, Group>,
    /// The connections that have said whose they are.
    ranks: HashMap<Client, Rank>,
    /// By job.
    waiting: BTreeMap<u64, Waiting>,
    /// By key, the groups that ranks hold and that may lie on missing cards.
    unplaced: HashMap<u64, Unplaced>,
    totals: Totals,
    /// The `Open` that has just been refused is worth sending again.
    has_deferred: bool,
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
    /// Whether to check every link and card in turn, and not only the links that a stall points to.
    pub patrol: bool,
    /// Whether an adopted group that no rank comes back for stays until its room is needed, in case its job is suspended.
    pub keeps_orphans: bool,
    pub check_late_card: CardCheck<R>,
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
        Self::start(topology, cards, switches, None)
    }

    /// As [`Self::new`], but the `missing` cards, and switches that have not connected, are taken in when they come.
    pub fn with_missing(
        topology: Topology,
        cards: Vec<R>,
        switches: Vec<impl Switch + 'static>,
        missing: BTreeSet<usize>,
    ) -> io::Result<Self> {
        Self::start(topology, cards, switches, Some(missing))
    }

    fn start(
        topology: Topology,
        cards: Vec<R>,
        switches: Vec<impl Switch + 'static>,
        missing: Option<BTreeSet<usize>>,
    ) -> io::Result<Self> {
        let switches = switches.into_iter().map(|switch| Box::new(switch) as _);
        let (fabric, adopted) = Fabric::new(topology, cards, switches.collect(), missing)?;
        let notice = format!("groups adopted from the cards: {}", adopted.len());
        Ok(Self {
            fabric,
            notices: Vec::from_iter((!adopted.is_empty()).then_some(notice)),
            groups: adopted
                .into_iter()
                .map(|(key, group)| (key, Group::new(group, None, 0)))
                .collect(),
            ranks: HashMap::new(),
            waiting: BTreeMap::new(),
            unplaced: HashMap::new(),
            totals: Totals::default(),
            has_deferred: false,
            ticks: 0,
            keeps_orphans: false,
            check_late_card: Box::new(|_, _| Ok(true)),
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
        let plan = self.planner.plan(request).map_err(no_room);
        let plan = plan.map_err(|error| self.refused("links_down", error))?;
        let owner = self.ranks.get(&client).map(|rank| Arc::clone(&rank.owner));
        let job = owner.as_ref().map(|owner| owner.id);
        if !self.make_room(job, &plan.schedule, width, call)? {
            self.has_deferred = true;
            return Err(io::Error::new(
                io::ErrorKind::WouldBlock,
                "room is being made",
            ));
        }
        let key = self.keys.random();
        let allocated = self.allocate(job, plan, key, width).or_else(|shortage| {
            let request = self.plan_request(&hosts, fold);
            let plan = self
                .planner
                .plan_around_full_cards(request)
                .ok_or(shortage)?;
            self.allocate(job, plan, key, width)
        });
        let (plan, placement) = allocated.map_err(|NoRoom { card, lacking }| {
            let card = self.fabric.topology.name(card);
            let error = no_room(format!("card {card} has too few free {lacking}"));
            self.refused(lacking, error)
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
        let (labels, size) = (Vec::from_iter(labels), hosts.len());
        if labels.len() > size {
            details.stripes = labels.chunks(size).map(Vec::from).collect();
        } else {
            let is_unicast = |label: &Label| label.attached_port().is_some();
            details.senders = labels.into_iter().filter(is_unicast).collect();
        }
        details.has_direct_path = plan.schedule.direct_sender().is_some();
        details.table = (self.chooser).table(&self.fabric.topology, &plan, fold, window);
        let installed = self.fabric.install(plan.schedule, placement);
        // The new group's rules were written after any card was found empty.
        self.note_emptied_cards();
        let installed = installed.map_err(|error| match error.kind() {
            io::ErrorKind::StorageFull => self.refused("switch_full", error),
            _ => self.refused("unreachable", error),
        })?;
        for (&sender, &label) in installed.placement.labels.range(Sender::Cell(0)..) {
            (self.on_cell)(label, installed.schedule.name(sender));
        }
        *self.planned.entry(plan.by).or_default() += 1;
        let group = Group {
            holders: HashMap::from([(client, Holder::default())]),
            pinned: call,
            details,
            owner,
            ..Group::new(installed, Some((plan.by, plan.hops)), self.ticks)
        };
        tracing::info!(
            "{group} is set up: {}, with a window of {}",
            plan.by,
            group.installed.placement.window
        );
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
        job: Option<u64>,
        plan: Plan,
        key: u64,
        width: WindowWidth,
    ) -> Result<(Plan, Placement), NoRoom> {
        let wanted = match width {
            WindowWidth::Narrow => NARROW_WINDOW,
            _ => plan.estimate().window(self.round_trip).max(NARROW_WINDOW),
        };
        let window = wanted.min(self.fair_window(job, &plan.schedule));
        let placement = self
            .fabric
            .allocator
            .allocate_from(&plan.schedule, key, width, window)?;
        Ok((plan, placement))
    }

    fn join(&mut self, client: Client, key: u64, index: usize) -> io::Result<Reply> {
        let Some(group) = self.groups.get_mut(&key) else {
            return refuse("there is no such group".into());
        };
        let Some((_, hops)) = group.plan else {
            return refuse("it has restarted since the group was set up".into());
        };
        let Some(member) = group.installed.schedule.members[..group.size].get(index) else {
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
            return match self.release_unplaced(client, key) {
                true => Ok(()),
                false => refuse("this connection holds no such group".into()),
            };
        }
        if self.groups[&key].is_orphan() {
            self.remove_group(key, "released")?;
        }
        self.advance_recall(key)
    }

    fn remove_group(&mut self, key: u64, how: &str) -> io::Result<()> {
        let Some(group) = self.groups.remove(&key) else {
            return Ok(());
        };
        tracing::info!("{group} is {how}");
        self.fabric.uninstall(&group.installed)
    }

    /// Counts a refusal to set a group up.
    fn refused(&mut self, reason: &'static str, error: io::Error) -> io::Error {
        *self.totals.refusals.entry(reason).or_default() += 1;
        error
    }
}

impl<R: Registers + Send + 'static> Service for Controller<R> {
    type Request = Request;
    type Reply = Reply;

    fn handle_request(&mut self, client: Client, request: Request) -> Reply {
        let is_set_up = matches!(
            request,
            Request::Host { .. } | Request::Open { .. } | Request::Join { .. }
        );
        let reply = match request {
            Request::Host { name } => self.host(&name),
            Request::Status => Ok(Reply::Status(self.survey().status)),
            Request::Open {
                hosts,
                fold,
                width,
                call,
            } => self.open(client, &hosts, fold, width, call),
            Request::Rest { group, call } => self
                .unpin(client, group, call, false)
                .map(|()| Reply::Rested),
            Request::Claim { group, call } => self.pin(group, call),
            Request::Hold { group, sender } => self.hold(client, group, sender),
            Request::Stalled {
                group,
                sender,
                round,
                telling,
            } => self.stalled(client, group, sender, round, telling),
            Request::Join { group, member } => self.join(client, group, member as usize),
            Request::Release { group } => self.release(client, group).map(|()| Reply::Released),
        };
        let reply = reply.inspect_err(|error| match (error.kind(), self.ranks.get(&client)) {
            (io::ErrorKind::WouldBlock, _) => {}
            _ if !is_set_up => tracing::debug!("client {} is refused: {error}", client.0),
            (_, Some(Rank { owner, .. })) => {
                tracing::warn!("{}'s job {} is refused: {error}", owner.user, owner.job)
            }
            (_, None) => tracing::warn!("client {} is refused: {error}", client.0),
        });
        reply.unwrap_or_else(|error| match (error.kind(), error.to_string()) {
            (io::ErrorKind::StorageFull | io::ErrorKind::WouldBlock, message) => {
                Reply::NoRoom { message }
            }
            (_, message) => Self::refusal(message),
        })
    }

    fn handle_message(
        &mut self,
        client: Client,
        message: &[u8],
        outbox: &Arc<dyn Outbox>,
    ) -> serde_json::Result<Vec<u8>> {
        if let Ok(request) = serde_json::from_slice(message) {
            return match self.handle_job_request(client, request, outbox) {
                Ok(reply) => serde_json::to_vec(&reply),
                Err(error) => serde_json::to_vec(&Self::refusal(error.to_string())),
            };
        }
        let reply = service::answer(self, client, message);
        match std::mem::take(&mut self.has_deferred) {
            true => serde_json::to_vec(&JobReply::Later),
            false => reply,
        }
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
        for (_, group) in self.groups.iter_mut().filter(|(key, _)| keys.contains(key)) {
            group.unconnected = group.unconnected.map(|count| count + 1);
        }
        keys.extend(self.unplaced_of(client));
        self.ranks.remove(&client);
        let outcomes: Vec<_> = keys.iter().map(|&key| self.release(client, key)).collect();
        outcomes.into_iter().collect()
    }

    fn handle_tick(&mut self) -> Vec<String> {
        self.tick()
    }

    fn serves(&self, client: Client) -> bool {
        (self.groups.values()).any(|group| group.holders.contains_key(&client))
            || self.unplaced_of(client).next().is_some()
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
