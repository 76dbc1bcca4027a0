//! The cards and the switches, as the controller programs them.

mod takeover;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;

use netfold_planning::topology::{Peer, Port};
use netfold_planning::{Allocator, Placement, Schedule, Topology};
use netfold_wire::control::CardStatus;
use netfold_wire::registers::OVERRUN;
use netfold_wire::registers::Registers;
use netfold_wire::tables::Rule;

use crate::card;
use crate::cards::Cards;
use crate::link_health::FlapDamper;
use crate::link_monitor::LinkMonitor;
use crate::openflow::{self, Flow, Switch};
use crate::switching::{self, Switching};

pub struct Fabric<R> {
    pub topology: Topology,
    pub allocator: Allocator,
    pub cards: Cards<R>,
    pub links: LinkMonitor,
    damper: FlapDamper,
    /// By key, what has been read of groups whose other rules may be on missing cards. Each has its room allocated.
    fragments: BTreeMap<u64, Placement>,
    /// The cards that have been found without their state, since the controller last looked here.
    pub emptied: Vec<usize>,
    switches: Vec<Box<dyn Switch>>,
    /// How each node should switch traffic that is not netfold's, and whether the node has been programmed so.
    switching: Vec<(Switching, bool)>,
}

/// A group whose rules and flows have been written to the cards and switches.
pub struct InstalledGroup {
    pub schedule: Schedule,
    pub placement: Placement,
    flows: BTreeMap<usize, Vec<Flow>>,
}

impl<R: Registers> Fabric<R> {
    /// Programs all nodes to switch other traffic, and returns the complete groups that the cards hold, by key. With
    /// `missing`, those cards and any switch that has not connected are left for later.
    pub fn new(
        topology: Topology,
        cards: Vec<R>,
        switches: Vec<Box<dyn Switch>>,
        missing: Option<BTreeSet<usize>>,
    ) -> io::Result<(Self, BTreeMap<u64, InstalledGroup>)> {
        assert_eq!(switches.len(), topology.switches().len());
        let allocator = Allocator::new(&topology);
        let plans = switching::plan(&topology, &allocator).into_iter();
        let mut fabric = Self {
            switching: plans.map(|plan| (plan, false)).collect(),
            cards: Cards::new(&topology, cards),
            links: LinkMonitor::default(),
            damper: FlapDamper::default(),
            fragments: BTreeMap::new(),
            emptied: Vec::new(),
            allocator,
            topology,
            switches,
        };
        let may_lack = missing.is_some();
        fabric.cards.missing = missing.unwrap_or_default();
        for index in 0..fabric.topology.cards().len() {
            if !fabric.cards.missing.contains(&index) {
                fabric.read_rules(index)?;
            }
        }
        fabric.emptied.clear();
        let groups = fabric.adopt_complete_groups()?;
        let excuse = |outcome: io::Result<()>| match outcome {
            Err(error) if may_lack && error.kind() == io::ErrorKind::NotConnected => Ok(()),
            outcome => outcome,
        };
        // The first `replace` removes every flow that it does not name, so name all of a switch's flows together.
        for switch in 0..fabric.switches.len() {
            let node = fabric.topology.cards().len() + switch;
            let mut flows = fabric.switching[node].0.flows();
            let adopted = groups.values().filter_map(|group| group.flows.get(&switch));
            flows.extend(adopted.flatten().cloned());
            excuse(fabric.on_switch(switch, |switch| switch.replace(&[], &flows)))?;
        }
        excuse(fabric.program_switching())?;
        Ok((fabric, groups))
    }

    /// Empties and initialises a card that has not been given its addresses. Returns whether the card needed that.
    pub fn prepare(&mut self, index: usize) -> io::Result<bool> {
        let station = self.topology.card_station(index);
        let is_identified = |card: &mut R| card::is_identified(card, station);
        let is_new = !self.cards.with(index, is_identified)?;
        if is_new {
            self.cards.with(index, |c| card::identify(c, station))?;
            self.switching[index].1 = false;
            self.emptied.push(index);
        }
        Ok(is_new)
    }

    /// Learns which links are down at the tick `now`, and returns an end of each that has gone down or come up.
    pub fn update_links(&mut self, now: u64) -> Vec<Port> {
        let mut down = HashSet::from_iter(self.links.dead());
        for (switch, node) in self.switches.iter().zip(self.topology.cards().len()..) {
            let links = self.topology.neighbours(node);
            for (number, far) in links.filter(|link| !switch.is_up(link.0)) {
                down.extend([Port { node, number }, far]);
            }
        }
        for &node in &self.cards.missing {
            down.extend(
                self.topology
                    .neighbours(node)
                    .flat_map(|(number, far)| [Port { node, number }, far]),
            );
        }
        let down = self.damper.damp(&down, now);
        let is_first =
            |&port: &Port| matches!(self.topology.peer(port), Some(Peer::Port(far)) if port < far);
        let changed = down.symmetric_difference(&self.allocator.down).copied();
        let mut changed = Vec::from_iter(changed.filter(is_first));
        changed.sort_unstable();
        self.allocator.down = down;
        if !changed.is_empty() {
            self.replan_switching();
        }
        changed
    }

    /// Nodes whose plan changes stop switching other traffic before any gets its new plan, so that frames never loop.
    fn replan_switching(&mut self) {
        let plans = switching::plan(&self.topology, &self.allocator);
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
        self.program_switching().ok();
    }

    /// Programs the nodes that do not have their current switching plan yet.
    pub fn program_switching(&mut self) -> io::Result<()> {
        let mut failure = Ok(());
        for node in 0..self.switching.len() {
            let (plan, false) = &self.switching[node] else {
                continue;
            };
            let outcome = match node.checked_sub(self.topology.cards().len()) {
                Some(switch) => self.switches[switch].replace(&[], &plan.flows()),
                None if self.cards.missing.contains(&node) => continue,
                None => self.cards.with(node, |card| plan.program(card)),
            };
            self.switching[node].1 = outcome.is_ok();
            failure = failure.and(outcome);
        }
        failure
    }

    /// Writes a group's flows and rules. A failure removes what was written, and releases the placement.
    pub fn install(
        &mut self,
        schedule: Schedule,
        placement: Placement,
    ) -> io::Result<InstalledGroup> {
        let mut flows = openflow::flows(&self.topology, &schedule, &placement).into_iter();
        let (mut added, mut written) = (BTreeMap::new(), BTreeMap::new());
        let switched = flows.try_for_each(|(switch, flows)| {
            self.on_switch(switch, |switch| switch.add(&flows))?;
            added.insert(switch, flows);
            Ok(())
        });
        let outcome = switched.and_then(|()| {
            placement.rules.iter().try_for_each(|(&index, rules)| {
                let ready = self.prepare(index).and_then(|_| self.cards.flush(index));
                ready.inspect_err(|_| self.report_links_failed(index))?;
                written.insert(index, rules.clone());
                self.cards.with(index, |card| card::install(card, rules))
            })
        });
        // The first failure is the one to report.
        outcome.inspect_err(|_| drop(self.remove(&placement, &written, &added)))?;
        Ok(InstalledGroup {
            schedule,
            placement,
            flows: added,
        })
    }

    fn report_links_failed(&mut self, node: usize) {
        for (number, _) in self.topology.neighbours(node) {
            self.links
                .report_failure(&self.topology, Port { node, number });
        }
    }

    pub fn uninstall(&mut self, group: &InstalledGroup) -> io::Result<()> {
        self.remove(&group.placement, &group.placement.rules, &group.flows)
    }

    fn remove(
        &mut self,
        placement: &Placement,
        rules: &BTreeMap<usize, Vec<Rule>>,
        flows: &BTreeMap<usize, Vec<Flow>>,
    ) -> io::Result<()> {
        (flows.iter()).for_each(|(&switch, flows)| self.switches[switch].remove(flows));
        self.allocator.release(placement);
        self.cards.replace(rules, &BTreeMap::new())
    }

    /// Reroutes a running group over links that work. The cells stay, with the contents of their slots, so the members
    /// see only a loss of frames.
    pub fn reroute(&mut self, key: u64, group: &mut InstalledGroup) -> io::Result<()> {
        if self.topology.plain_switch().is_some() {
            return Err(io::Error::other("its senders have that port's address"));
        }
        let mut schedule = group.schedule.clone();
        (schedule.route(&self.topology, &self.allocator)).map_err(io::Error::other)?;
        for forward in &schedule.forwards {
            if self.topology.is_card(forward.node) {
                self.prepare(forward.node)?;
            }
        }
        let placement =
            (self.allocator.reroute(&schedule, key, &group.placement)).map_err(|shortage| {
                let card = self.topology.name(shortage.card);
                io::Error::other(format!("card {card} has no room for its rules"))
            })?;
        let flows = openflow::flows(&self.topology, &schedule, &placement);
        (group.flows.iter()).for_each(|(&switch, flows)| self.switches[switch].remove(flows));
        let mut outcome = self.change_rules(&group.placement, &placement);
        for (&switch, flows) in &flows {
            outcome = outcome.and(self.on_switch(switch, |switch| switch.replace(&[], flows)));
        }
        *group = InstalledGroup {
            schedule,
            placement,
            flows,
        };
        outcome
    }

    /// Removes the old ports before it adds the new, since a mix of the old and the new routes could make a loop.
    fn change_rules(&mut self, old: &Placement, new: &Placement) -> io::Result<()> {
        let mut common = old.rules.clone();
        for (card, rules) in &mut common {
            for rule in rules {
                let mut kept = new.rules.get(card).into_iter().flatten();
                let kept = kept.find(|kept| (kept.sender, kept.place) == (rule.sender, rule.place));
                rule.ports &= kept.map_or(0, |kept| kept.ports);
            }
        }
        // Ignore errors on cards that the group no longer uses: they may well be dead.
        self.cards.replace(&old.rules, &common).ok();
        self.cards.replace(&common, &new.rules).ok();
        (new.rules.keys()).try_for_each(|&card| self.cards.flush(card))
    }

    fn on_switch(
        &mut self,
        switch: usize,
        action: impl FnOnce(&mut dyn Switch) -> io::Result<()>,
    ) -> io::Result<()> {
        let name = &self.topology.switches()[switch].name;
        action(&mut *self.switches[switch])
            .map_err(|e| io::Error::new(e.kind(), format!("switch {name}: {e}")))
    }

    pub fn card_status(&mut self, index: usize) -> CardStatus {
        let (name, registers) = self.cards.unchecked(index);
        let (free_slots, free_rules) = self.allocator.free(index);
        let counters = card::counters(registers).and_then(|counters| {
            let named = counters
                .into_iter()
                .map(|(counter, count)| (counter.name(), count));
            Ok(Vec::from_iter(
                named.chain([(OVERRUN, card::overruns(registers)?)]),
            ))
        });
        CardStatus {
            name: name.clone(),
            free_slots,
            free_rules,
            counters: (counters.iter().flatten())
                .map(|&(name, count)| (name.into(), count))
                .collect(),
            error: counters.err().map(|error| error.to_string()),
        }
    }
}
