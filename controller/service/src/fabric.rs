//! The cards and the switches, as the controller programs them.

use std::collections::{BTreeMap, HashSet};
use std::io;

use netfold_planning::topology::{Peer, Port};
use netfold_planning::{Allocator, Placement, Schedule, Topology};
use netfold_wire::control::CardStatus;
use netfold_wire::registers::Registers;
use netfold_wire::tables::Rule;

use crate::cards::Cards;
use crate::links::Links;
use crate::openflow::{self, Flow, Switch};
use crate::switching::{self, Switching};
use crate::{adoption, card};

pub struct Fabric<R> {
    pub topology: Topology,
    pub room: Allocator,
    pub cards: Cards<R>,
    pub links: Links,
    switches: Vec<Box<dyn Switch>>,
    /// How each node should pass other traffic, and whether it does.
    switching: Vec<(Switching, bool)>,
}

/// A group's rules and flows, in place.
pub struct Installed {
    pub schedule: Schedule,
    pub placement: Placement,
    flows: BTreeMap<usize, Vec<Flow>>,
}

impl<R: Registers> Fabric<R> {
    /// Has all pass other traffic, and returns the whole groups that the cards hold, by key.
    pub fn new(
        topology: Topology,
        cards: Vec<R>,
        switches: Vec<Box<dyn Switch>>,
    ) -> io::Result<(Self, BTreeMap<u64, Installed>)> {
        assert_eq!(switches.len(), topology.switches().len());
        let room = Allocator::new(&topology);
        let plans = switching::plan(&topology, &room).into_iter();
        let mut fabric = Self {
            switching: plans.map(|plan| (plan, false)).collect(),
            cards: Cards::new(&topology, cards),
            links: Links::default(),
            room,
            topology,
            switches,
        };
        let mut found: BTreeMap<u64, BTreeMap<usize, Vec<Rule>>> = BTreeMap::new();
        for index in 0..fabric.topology.cards().len() {
            if !fabric.prepare(index)? {
                for rule in fabric.cards.with(index, card::rules)? {
                    let on_card = found.entry(rule.group).or_default().entry(index);
                    on_card.or_default().push(rule);
                }
            }
        }
        // A group that is rerouted needs free places, so the others take theirs or go first.
        let mut whole = Vec::new();
        for (key, rules) in found {
            let rebuilt = adoption::rebuild(&fabric.topology, &rules);
            match rebuilt.filter(|(_, placement)| fabric.room.occupy(placement).is_ok()) {
                Some(rebuilt) => whole.push((key, rules, rebuilt)),
                None => fabric.cards.replace(&rules, &BTreeMap::new())?,
            }
        }
        let mut groups = BTreeMap::new();
        for (key, rules, rebuilt) in whole {
            match fabric.adopt(key, rebuilt) {
                Some(installed) => drop(groups.insert(key, installed)),
                None => fabric.cards.replace(&rules, &BTreeMap::new())?,
            }
        }
        // A switch loses the flows that are not named the first time, so all are named together.
        for switch in 0..fabric.switches.len() {
            let mut flows = fabric.switching[fabric.topology.cards().len() + switch]
                .0
                .flows();
            let adopted = groups.values().filter_map(|group| group.flows.get(&switch));
            flows.extend(adopted.flatten().cloned());
            fabric.on_switch(switch, |switch| switch.replace(&[], &flows))?;
        }
        fabric.pass_other_traffic()?;
        Ok((fabric, groups))
    }

    /// Empties a card that has not been given its addresses, and says whether it did.
    fn prepare(&mut self, index: usize) -> io::Result<bool> {
        let station = self.topology.card_station(index);
        let is_new = !self
            .cards
            .with(index, |c| card::is_identified(c, station))?;
        if is_new {
            self.cards.with(index, |c| card::identify(c, station))?;
            self.switching[index].1 = false;
        }
        Ok(is_new)
    }

    /// The cards do not show the way that frames take between switches, so that is found anew.
    fn adopt(&mut self, key: u64, rebuilt: (Schedule, Placement)) -> Option<Installed> {
        let (mut schedule, mut placement) = rebuilt;
        if schedule.reach(&self.topology).is_err() {
            let routed = schedule.route(&self.topology, &self.room).ok();
            let moved = routed.and_then(|()| self.room.reroute(&schedule, key, &placement).ok());
            let Some(moved) = moved else {
                self.room.release(&placement);
                return None;
            };
            self.change_rules(&placement, &moved).ok();
            placement = moved;
        }
        Some(Installed {
            flows: openflow::flows(&self.topology, &schedule, &placement),
            schedule,
            placement,
        })
    }

    /// Learns which links are down, and returns an end of each that has gone down or come up.
    pub fn survey(&mut self) -> Vec<Port> {
        let mut down = HashSet::from_iter(self.links.dead());
        for (switch, node) in self.switches.iter().zip(self.topology.cards().len()..) {
            let links = self.topology.neighbours(node);
            for (number, far) in links.filter(|link| !switch.is_up(link.0)) {
                down.extend([Port { node, number }, far]);
            }
        }
        let is_first =
            |&port: &Port| matches!(self.topology.peer(port), Some(Peer::Port(far)) if port < far);
        let changed = down.symmetric_difference(&self.room.down).copied();
        let mut changed = Vec::from_iter(changed.filter(is_first));
        changed.sort_unstable();
        self.room.down = down;
        if !changed.is_empty() {
            self.replan_other_traffic();
        }
        changed
    }

    /// Nodes stop passing it until they have their new plans, so that it never loops.
    fn replan_other_traffic(&mut self) {
        let plans = switching::plan(&self.topology, &self.room);
        for (node, plan) in plans.into_iter().enumerate() {
            let old = &self.switching[node].0;
            if *old != plan {
                match node.checked_sub(self.topology.cards().len()) {
                    Some(switch) => self.switches[switch].replace(&old.flows(), &[]).ok(),
                    None => self.cards.with(node, |c| card::switch(c, 0, &[])).ok(),
                };
                self.switching[node] = (plan, false);
            }
        }
        self.pass_other_traffic().ok();
    }

    /// Programs the nodes that lack their plans.
    pub fn pass_other_traffic(&mut self) -> io::Result<()> {
        let mut failure = Ok(());
        for node in 0..self.switching.len() {
            let (plan, false) = &self.switching[node] else {
                continue;
            };
            let outcome = match node.checked_sub(self.topology.cards().len()) {
                Some(switch) => self.switches[switch].replace(&[], &plan.flows()),
                None => self.cards.with(node, |card| plan.program(card)),
            };
            self.switching[node].1 = outcome.is_ok();
            failure = failure.and(outcome);
        }
        failure
    }

    /// If it fails, nothing is left, and the room is given back.
    pub fn install(&mut self, schedule: Schedule, placement: Placement) -> io::Result<Installed> {
        let mut flows = openflow::flows(&self.topology, &schedule, &placement).into_iter();
        let (mut added, mut written) = (BTreeMap::new(), BTreeMap::new());
        let switched = flows.try_for_each(|(switch, flows)| {
            self.on_switch(switch, |switch| switch.add(&flows))?;
            added.insert(switch, flows);
            Ok(())
        });
        let outcome = switched.and_then(|()| {
            placement.rules.iter().try_for_each(|(&index, rules)| {
                let ready = self.prepare(index).and_then(|_| self.cards.settle(index));
                ready.inspect_err(|_| self.accuse_links_of(index))?;
                written.insert(index, rules.clone());
                self.cards.with(index, |card| card::install(card, rules))
            })
        });
        // The first failure is the one to report.
        outcome.inspect_err(|_| drop(self.remove(&placement, &written, &added)))?;
        Ok(Installed {
            schedule,
            placement,
            flows: added,
        })
    }

    fn accuse_links_of(&mut self, node: usize) {
        for (number, _) in self.topology.neighbours(node) {
            self.links.accuse(&self.topology, Port { node, number });
        }
    }

    pub fn uninstall(&mut self, group: &Installed) -> io::Result<()> {
        self.remove(&group.placement, &group.placement.rules, &group.flows)
    }

    fn remove(
        &mut self,
        placement: &Placement,
        rules: &BTreeMap<usize, Vec<Rule>>,
        flows: &BTreeMap<usize, Vec<Flow>>,
    ) -> io::Result<()> {
        (flows.iter()).for_each(|(&switch, flows)| self.switches[switch].remove(flows));
        self.room.release(placement);
        self.cards.replace(rules, &BTreeMap::new())
    }

    /// Takes a running group's frames over links that work. Its cells stay, with what their slots
    /// hold, so to its members this is only a loss of frames.
    pub fn reroute(&mut self, key: u64, group: &mut Installed) -> io::Result<()> {
        let mut schedule = group.schedule.clone();
        (schedule.route(&self.topology, &self.room)).map_err(io::Error::other)?;
        let cards = schedule.forwards.iter().map(|forward| forward.node);
        for index in cards
            .filter(|&node| self.topology.is_card(node))
            .collect::<Vec<_>>()
        {
            self.prepare(index)?;
        }
        let placement = (self.room.reroute(&schedule, key, &group.placement)).map_err(|lack| {
            let card = self.topology.name(lack.card);
            io::Error::other(format!("card {card} has no room for its rules"))
        })?;
        let flows = openflow::flows(&self.topology, &schedule, &placement);
        (group.flows.iter()).for_each(|(&switch, flows)| self.switches[switch].remove(flows));
        let mut outcome = self.change_rules(&group.placement, &placement);
        for (&switch, flows) in &flows {
            outcome = outcome.and(self.on_switch(switch, |switch| switch.replace(&[], flows)));
        }
        *group = Installed {
            schedule,
            placement,
            flows,
        };
        outcome
    }

    /// The ports that are given up go first, since half of each way could make a loop.
    fn change_rules(&mut self, old: &Placement, new: &Placement) -> io::Result<()> {
        let mut common = old.rules.clone();
        for (card, rules) in &mut common {
            for rule in rules {
                let mut kept = new.rules.get(card).into_iter().flatten();
                let kept = kept.find(|kept| (kept.sender, kept.place) == (rule.sender, rule.place));
                rule.ports &= kept.map_or(0, |kept| kept.ports);
            }
        }
        // A card that is left behind may well be dead.
        self.cards.replace(&old.rules, &common).ok();
        self.cards.replace(&common, &new.rules).ok();
        (new.rules.keys()).try_for_each(|&card| self.cards.settle(card))
    }

    fn on_switch(
        &mut self,
        switch: usize,
        job: impl FnOnce(&mut dyn Switch) -> io::Result<()>,
    ) -> io::Result<()> {
        let name = &self.topology.switches()[switch].name;
        job(&mut *self.switches[switch])
            .map_err(|e| io::Error::new(e.kind(), format!("switch {name}: {e}")))
    }

    pub fn status(&mut self) -> Vec<CardStatus> {
        let status = |(index, (name, registers)): (usize, &mut (String, R))| {
            let (free_slots, free_rules) = self.room.free(index);
            let counters = card::counters(registers);
            CardStatus {
                name: name.clone(),
                free_slots,
                free_rules,
                counters: (counters.iter().flatten())
                    .map(|(c, n)| (c.name().into(), *n))
                    .collect(),
                error: counters.err().map(|error| error.to_string()),
            }
        };
        self.cards.all().enumerate().map(status).collect()
    }
}
