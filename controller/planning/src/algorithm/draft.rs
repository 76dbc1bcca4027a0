//! A schedule in the making.

use std::collections::HashMap;

use netfold_wire::tables::INPUTS;

use crate::schedule::{Cell, Input, Member, Schedule, ScheduleError, Sender};
use crate::{Allocator, Topology};

/// A card that has members.
#[derive(Clone, Debug)]
pub struct MemberCard {
    pub card: usize,
    pub members: Vec<Sender>,
}

pub struct ScheduleBuilder<'a> {
    pub topology: &'a Topology,
    /// What other groups use.
    pub room: &'a Allocator,
    /// Whether one frame may go to several other cards.
    pub multicast: bool,
    /// Whether to keep off full cards. At first their resting groups are asked to give way.
    pub(crate) thrifty: bool,
    pub(crate) schedule: Schedule,
}

impl<'a> ScheduleBuilder<'a> {
    /// For a member on each of `hosts`, which may repeat and must not be empty.
    pub(crate) fn new(
        topology: &'a Topology,
        room: &'a Allocator,
        hosts: &[usize],
    ) -> Result<Self, ScheduleError> {
        let card = |&host: &usize| topology.hosts()[host].port.node;
        if !room.down.is_empty() {
            let distance = topology
                .paths_by(card(&hosts[0]), |port| room.link_load(port))
                .distance;
            if let Some(cut_off) = hosts
                .iter()
                .map(card)
                .find(|&card| distance[card] == u32::MAX)
            {
                return Err(ScheduleError::unreachable(
                    topology,
                    card(&hosts[0]),
                    cut_off,
                ));
            }
        }
        let members = hosts
            .iter()
            .map(|&host| Member { host, result: 0 })
            .collect();
        Ok(Self {
            topology,
            room,
            multicast: true,
            thrifty: false,
            schedule: Schedule {
                members,
                ..Schedule::default()
            },
        })
    }

    /// In the order of their lowest members.
    pub fn member_cards(&self) -> Vec<MemberCard> {
        let (mut sites, mut places) = (Vec::new(), HashMap::new());
        for member in (0..self.schedule.members.len()).map(Sender::Member) {
            let card = self.card(member);
            let place = *places.entry(card).or_insert_with(|| {
                let members = Vec::new();
                sites.push(MemberCard { card, members });
                sites.len() - 1
            });
            sites[place].members.push(member);
        }
        sites
    }

    /// Where a sender's frames start.
    pub fn card(&self, sender: Sender) -> usize {
        self.schedule.origin(self.topology, sender)
    }

    /// Whether a node can take a cell.
    pub fn can_fold(&self, node: usize) -> bool {
        self.topology.is_card(node) && !(self.thrifty && self.room.is_full(node))
    }

    /// Adds a cell that folds `inputs` in order, or a chain of them if one cannot take so many.
    pub fn cell(
        &mut self,
        card: usize,
        inputs: impl IntoIterator<Item = impl Into<Input>>,
    ) -> Sender {
        let (mut rest, mut partial) = (inputs.into_iter().map(Into::into).peekable(), None);
        loop {
            let inputs = partial.into_iter().chain(&mut rest).take(INPUTS).collect();
            let cell = Sender::Cell(self.schedule.cells.len());
            self.schedule.cells.push(Cell { card, inputs });
            if rest.peek().is_none() {
                return cell;
            }
            partial = Some(cell.into());
        }
    }

    /// As [`Self::cell`], but a lone input needs none.
    pub fn fold(&mut self, card: usize, inputs: Vec<Sender>) -> Sender {
        match inputs[..] {
            [lone] => lone,
            _ => self.cell(card, inputs),
        }
    }

    /// Makes a cell's frames the results of a member.
    pub fn set_result(&mut self, member: Sender, result: Sender) {
        let (Sender::Member(member), Sender::Cell(result)) = (member, result) else {
            panic!("a result goes from a cell to a member");
        };
        self.schedule.members[member].result = result;
    }

    /// Gives the result of a tree of cells to all its members. Without multicast it goes back the
    /// way that the inputs came, with a cell of one input for each copy.
    pub fn broadcast(&mut self, root: Sender) {
        // A sender, and the cell on its card that has the result.
        let mut todo = vec![(root, root)];
        let mut leaving = HashMap::new();
        while let Some((sender, result)) = todo.pop() {
            let Sender::Cell(index) = sender else {
                self.set_result(sender, result);
                continue;
            };
            let Cell { card, inputs } = self.schedule.cells[index].clone();
            for Input { sender, .. } in inputs {
                let (to, mut copy) = (self.card(sender), result);
                if !self.multicast && to != card {
                    if *leaving.entry(result).or_insert(to) != to {
                        copy = self.cell(card, [result]);
                    }
                    if let Sender::Cell(_) = sender {
                        copy = self.cell(to, [copy]);
                    }
                }
                todo.push((sender, copy));
            }
        }
    }
}
