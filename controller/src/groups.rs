//! The groups that exist, and who holds each.

use std::collections::{HashMap, HashSet};
use std::io;

use netfold_wire::control::{Reply, Request, Seat, VERSION, Width};
use netfold_wire::registers::Registers;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::schedule::{Schedule, Sender};
use crate::topology::MAX_HOSTS;
use crate::{Placement, Room, Topology, card, switching, tree};

/// So close to the wrap that every group of any age crosses it, and none relies on its being far.
const FIRST_ROUND: u32 = u32::MAX - 40;

/// One connection to the controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Client(pub u64);

struct Group {
    schedule: Schedule,
    placement: Placement,
    holders: HashSet<Client>,
}

/// Answers requests by programming cards. It owns no socket and no clock.
pub struct Controller<R> {
    topology: Topology,
    cards: Vec<R>,
    room: Room,
    groups: HashMap<u64, Group>,
    keys: StdRng,
}

impl<R: Registers> Controller<R> {
    /// Takes over freshly reset cards, one for each of the topology's and in its order.
    pub fn new(topology: Topology, cards: Vec<R>) -> io::Result<Self> {
        assert_eq!(cards.len(), topology.cards().len());
        let mut controller = Self {
            room: Room::new(cards.len()),
            topology,
            cards,
            groups: HashMap::new(),
            keys: StdRng::from_os_rng(),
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

    pub fn handle_request(&mut self, client: Client, request: Request) -> Reply {
        let reply = match request {
            Request::Hello { version, host } => self.hello(version, &host),
            Request::Open { hosts, width } => self.open(client, &hosts, width),
            Request::Join { group, member } => self.join(client, group, member as usize),
            Request::Release { group } => self.release(client, group).map(|()| Reply::Released),
        };
        reply.unwrap_or_else(|error| Reply::Refused {
            message: error.to_string(),
        })
    }

    /// Releases all that the client holds.
    pub fn handle_disconnect(&mut self, client: Client) -> io::Result<()> {
        let held = self
            .groups
            .iter()
            .filter(|(_, g)| g.holders.contains(&client));
        let keys: Vec<u64> = held.map(|(&key, _)| key).collect();
        let outcomes: Vec<_> = keys.iter().map(|&key| self.release(client, key)).collect();
        outcomes.into_iter().collect()
    }

    fn hello(&self, version: u32, name: &str) -> io::Result<Reply> {
        if version != VERSION {
            return refuse(format!(
                "the controller speaks version {VERSION}, not {version}"
            ));
        }
        match self.topology.hosts().iter().position(|h| h.name == name) {
            Some(host) => Ok(Reply::Welcome { host: host as u32 }),
            None => refuse(format!("the topology has no host named {name:?}")),
        }
    }

    fn open(&mut self, client: Client, hosts: &[u32], width: Width) -> io::Result<Reply> {
        let hosts: Vec<usize> = hosts.iter().map(|&host| host as usize).collect();
        if !(1..=MAX_HOSTS).contains(&hosts.len()) {
            return refuse(format!("a group has 1 to {MAX_HOSTS} members"));
        }
        if let Some(host) = hosts.iter().find(|&&h| h >= self.topology.hosts().len()) {
            return refuse(format!("the topology has no host {host}"));
        }
        let (schedule, key) = (tree::plan(&self.topology, &hosts), self.keys.random());
        let placement = match self.room.take(&schedule, key, width) {
            Ok(placement) => placement,
            Err(no_room) => {
                let name = &self.topology.cards()[no_room.card].name;
                let message = format!("card {name} has too few free {}", no_room.lacking);
                return Ok(Reply::NoRoom { message });
            }
        };
        let installed = (placement.rules.iter())
            .try_for_each(|(&index, rules)| self.on_card(index, |r| card::install(r, rules)));
        if let Err(error) = installed {
            // The first failure is the one to report.
            self.uninstall(&placement).ok();
            return Err(error);
        }
        let holders = HashSet::from([client]);
        self.groups.insert(
            key,
            Group {
                schedule,
                placement,
                holders,
            },
        );
        Ok(Reply::Opened { group: key })
    }

    fn join(&mut self, client: Client, key: u64, index: usize) -> io::Result<Reply> {
        let Some(group) = self.groups.get_mut(&key) else {
            return refuse("there is no such group".into());
        };
        let Some(member) = group.schedule.members.get(index) else {
            return refuse(format!("the group has no member {index}"));
        };
        group.holders.insert(client);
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
        if !self
            .groups
            .get_mut(&key)
            .is_some_and(|g| g.holders.remove(&client))
        {
            return refuse("this connection holds no such group".into());
        }
        if self.groups[&key].holders.is_empty()
            && let Some(group) = self.groups.remove(&key)
        {
            self.uninstall(&group.placement)?;
        }
        Ok(())
    }

    /// Room whose rules may still be on a card is not given to another group.
    fn uninstall(&mut self, placement: &Placement) -> io::Result<()> {
        for (&index, rules) in &placement.rules {
            self.on_card(index, |registers| card::remove(registers, rules))?;
        }
        self.room.give_back(placement);
        Ok(())
    }

    fn on_card(
        &mut self,
        index: usize,
        job: impl FnOnce(&mut R) -> io::Result<()>,
    ) -> io::Result<()> {
        let name = &self.topology.cards()[index].name;
        job(&mut self.cards[index])
            .map_err(|e| io::Error::new(e.kind(), format!("card {name}: {e}")))
    }
}

fn refuse<T>(message: String) -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::InvalidInput, message))
}
