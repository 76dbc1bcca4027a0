//! The groups that exist, and who holds each.

use std::collections::{HashMap, HashSet};
use std::io;

use netfold_wire::control::{
    CardStatus, GroupStatus, HostInfo, Reply, Request, Seat, Status, Width,
};
use netfold_wire::registers::Registers;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::schedule::{Schedule, Sender};
use crate::topology::{MAX_HOSTS, same_host};
use crate::{Client, Placement, Room, Service, Topology, card, stall, switching, tree};

/// So close to the wrap that every group of any age crosses it, and none relies on its being far.
const FIRST_ROUND: u32 = u32::MAX - 40;

struct Group {
    schedule: Schedule,
    placement: Placement,
    /// Each with the last call that it has said that it finished.
    holders: HashMap<Client, Option<u64>>,
    /// The last call that any holder has claimed.
    claimed: u64,
    /// What stalls have been blamed on, so that each cause is told once.
    told: HashSet<String>,
}

impl Group {
    fn rests(&self) -> bool {
        self.holders
            .values()
            .all(|&done| done == Some(self.claimed))
    }
}

/// Answers requests by programming cards. It owns no socket and no clock.
pub struct Controller<R> {
    topology: Topology,
    cards: Vec<R>,
    room: Room,
    groups: HashMap<u64, Group>,
    keys: StdRng,
    /// Whether the cards are, for its status.
    pub simulated: bool,
}

impl<R: Registers> Controller<R> {
    /// Takes over the topology's cards, in its order, and empties their rules.
    pub fn new(topology: Topology, cards: Vec<R>) -> io::Result<Self> {
        assert_eq!(cards.len(), topology.cards().len());
        let mut controller = Self {
            room: Room::new(cards.len()),
            topology,
            cards,
            groups: HashMap::new(),
            keys: StdRng::from_os_rng(),
            simulated: true,
        };
        for (index, plan) in switching::plan(&controller.topology).iter().enumerate() {
            let station = controller.topology.card_station(index);
            controller.on_card(index, |registers| {
                card::identify(registers, station)?;
                card::switch(registers, plan.flood, &plan.routes)
            })?;
        }
        Ok(controller)
    }

    /// Makes the groups' keys repeatable, for a simulation.
    pub fn seed(&mut self, seed: u64) {
        self.keys = StdRng::seed_from_u64(seed);
    }

    /// Takes a name in any case, and with or without its domain, where only one host fits.
    fn host(&self, name: &str) -> io::Result<Reply> {
        let hosts = self.topology.hosts();
        let mut alike = (0..hosts.len()).filter(|&host| same_host(&hosts[host].name, name));
        let exact = hosts.iter().position(|host| host.name == name);
        let Some(host) = exact.or_else(|| alike.next().filter(|_| alike.next().is_none())) else {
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
        let cards = self
            .topology
            .cards()
            .iter()
            .zip(&mut self.cards)
            .enumerate();
        let cards = cards.map(|(index, (described, registers))| {
            let (free_slots, free_rules) = self.room.free(index);
            let counters = card::counters(registers);
            CardStatus {
                name: described.name.clone(),
                free_slots,
                free_rules,
                counters: counters
                    .iter()
                    .flatten()
                    .map(|(c, n)| (c.name().into(), *n))
                    .collect(),
                error: counters.err().map(|error| error.to_string()),
            }
        });
        let mut groups = Vec::from_iter(self.groups.values().map(|group| {
            let members = group.schedule.members.iter();
            GroupStatus {
                hosts: members
                    .map(|member| self.topology.hosts()[member.host].name.clone())
                    .collect(),
                window: group.placement.window,
            }
        }));
        groups.sort_by(|a, b| (&a.hosts, a.window).cmp(&(&b.hosts, b.window)));
        Status {
            simulated: self.simulated,
            cards: cards.collect(),
            groups,
        }
    }

    fn open(
        &mut self,
        client: Client,
        hosts: &[u32],
        width: Width,
        call: u64,
    ) -> io::Result<Reply> {
        let hosts: Vec<usize> = hosts.iter().map(|&host| host as usize).collect();
        if !(1..=MAX_HOSTS).contains(&hosts.len()) {
            return refuse(format!("a group has 1 to {MAX_HOSTS} members"));
        }
        if let Some(host) = hosts.iter().find(|&&h| h >= self.topology.hosts().len()) {
            return refuse(format!("the topology has no host {host}"));
        }
        let (schedule, key) = (tree::plan(&self.topology, &hosts), self.keys.random());
        self.make_room(&schedule, width, call)?;
        let placement = match self.room.take(&schedule, key, width) {
            Ok(placement) => placement,
            Err(no_room) => {
                let name = &self.topology.cards()[no_room.card].name;
                let message = format!("card {name} has too few free {}", no_room.lacking);
                return Ok(Reply::NoRoom { message });
            }
        };
        let mut reached = 0;
        let installed = placement.rules.iter().try_for_each(|(&index, rules)| {
            self.on_card(index, |registers| {
                card::check(registers)?;
                reached += 1;
                card::install(registers, rules)
            })
        });
        if let Err(error) = installed {
            // The first failure is the one to report.
            self.uninstall(&placement, reached).ok();
            return Err(error);
        }
        self.groups.insert(
            key,
            Group {
                schedule,
                placement,
                holders: HashMap::from([(client, None)]),
                claimed: call,
                told: HashSet::new(),
            },
        );
        Ok(Reply::Opened { group: key })
    }

    /// Ends resting groups that are in the way and have made no more calls, the least used first.
    fn make_room(&mut self, schedule: &Schedule, width: Width, call: u64) -> io::Result<()> {
        let yields = |group: &Group| call > 0 && group.claimed <= call && group.rests();
        while self.groups.values().any(yields)
            && let Some(obstacle) = self.room.obstacle(schedule, width)
            && let Some((&key, _)) = (self.groups.iter())
                .filter(|(_, g)| yields(g) && g.placement.rules.contains_key(&obstacle.card))
                .min_by_key(|(key, group)| (group.claimed, **key))
        {
            self.end(key)?;
        }
        Ok(())
    }

    fn claim(&mut self, key: u64, call: u64) -> Reply {
        let group = self.groups.get_mut(&key);
        let held = group.map(|g| g.claimed = call.max(g.claimed)).is_some();
        Reply::Claimed { held }
    }

    fn rest(&mut self, client: Client, key: u64, call: u64) -> io::Result<Reply> {
        let group = self.groups.get_mut(&key);
        let Some(done) = group.and_then(|group| group.holders.get_mut(&client)) else {
            return refuse("this connection holds no such group".into());
        };
        *done = Some(call).max(*done);
        Ok(Reply::Rested)
    }

    fn stalled(&mut self, key: u64, member: usize, round: u32) -> io::Result<Reply> {
        let Some(group) = (self.groups.get_mut(&key)).filter(|g| member < g.schedule.members.len())
        else {
            return refuse("there is no such group or member".into());
        };
        let read = |index: usize, slot| {
            let outcome = card::slot(&mut self.cards[index], slot);
            outcome.map_err(|error| blame(&self.topology, index, &error))
        };
        let plan = (&group.schedule, &group.placement);
        let mut findings = stall::explain(&self.topology, plan, member, round, read)?;
        findings.retain(|finding| group.told.insert(finding.message.clone()));
        Ok(Reply::Found { findings })
    }

    fn join(&mut self, client: Client, key: u64, index: usize) -> io::Result<Reply> {
        let Some(group) = self.groups.get_mut(&key) else {
            return refuse("there is no such group".into());
        };
        let Some(member) = group.schedule.members.get(index) else {
            return refuse(format!("the group has no member {index}"));
        };
        group.holders.insert(client, None);
        Ok(Reply::Joined(Seat {
            group: key,
            station: self.topology.host_station(member.host),
            sender: group.placement.labels[&Sender::Member(index)],
            result: group.placement.labels[&Sender::Cell(member.result)],
            window: group.placement.window,
            hops: group.schedule.hops,
            first_round: FIRST_ROUND,
        }))
    }

    fn release(&mut self, client: Client, key: u64) -> io::Result<()> {
        let group = self.groups.get_mut(&key);
        if group.and_then(|g| g.holders.remove(&client)).is_none() {
            return refuse("this connection holds no such group".into());
        }
        if self.groups[&key].holders.is_empty() {
            self.end(key)?;
        }
        Ok(())
    }

    fn end(&mut self, key: u64) -> io::Result<()> {
        (self.groups.remove(&key)).map_or(Ok(()), |g| self.uninstall(&g.placement, usize::MAX))
    }

    /// A rule that stays on a card may still fill its slots, so then the room is not given back. A
    /// card that was never reached has no rules to stay.
    fn uninstall(&mut self, placement: &Placement, cards: usize) -> io::Result<()> {
        let remove =
            |(&index, rules): (&usize, &Vec<_>)| self.on_card(index, |r| card::remove(r, rules));
        let outcomes = Vec::from_iter(placement.rules.iter().take(cards).map(remove));
        outcomes.into_iter().collect::<io::Result<()>>()?;
        self.room.give_back(placement);
        Ok(())
    }

    fn on_card(
        &mut self,
        index: usize,
        job: impl FnOnce(&mut R) -> io::Result<()>,
    ) -> io::Result<()> {
        job(&mut self.cards[index]).map_err(|error| blame(&self.topology, index, &error))
    }
}

fn blame(topology: &Topology, card: usize, error: &io::Error) -> io::Error {
    let name = &topology.cards()[card].name;
    io::Error::new(error.kind(), format!("card {name}: {error}"))
}

impl<R: Registers + Send + 'static> Service for Controller<R> {
    type Request = Request;
    type Reply = Reply;

    fn handle_request(&mut self, client: Client, request: Request) -> Reply {
        let reply = match request {
            Request::Host { name } => self.host(&name),
            Request::Status => Ok(Reply::Status(self.status())),
            Request::Open { hosts, width, call } => self.open(client, &hosts, width, call),
            Request::Rest { group, call } => self.rest(client, group, call),
            Request::Claim { group, call } => Ok(self.claim(group, call)),
            Request::Stalled {
                group,
                member,
                round,
            } => self.stalled(group, member as usize, round),
            Request::Join { group, member } => self.join(client, group, member as usize),
            Request::Release { group } => self.release(client, group).map(|()| Reply::Released),
        };
        reply.unwrap_or_else(|error| Self::refusal(error.to_string()))
    }

    fn handle_disconnect(&mut self, client: Client) -> io::Result<()> {
        let held = self
            .groups
            .iter()
            .filter(|(_, g)| g.holders.contains_key(&client));
        let keys: Vec<u64> = held.map(|(&key, _)| key).collect();
        let outcomes: Vec<_> = keys.iter().map(|&key| self.release(client, key)).collect();
        outcomes.into_iter().collect()
    }

    fn refusal(message: String) -> Reply {
        Reply::Refused { message }
    }
}

fn refuse<T>(message: String) -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::InvalidInput, message))
}
