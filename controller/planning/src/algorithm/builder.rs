//! Builds a schedule cell by cell.

use std::collections::HashMap;

use netfold_wire::tables::INPUTS;

use super::member_cards;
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
    /// The slots, rules and links that other groups use.
    pub room: &'a Allocator,
    /// Whether one frame may go to several other cards.
    pub multicast: bool,
    /// Whether to put no cell on a full card. False on the first try, which evicts unpinned groups instead.
    pub(crate) avoid_full_cards: bool,
    pub(crate) schedule: Schedule,
    /// The card of each member.
    cards: Vec<usize>,
    /// The stripe whose cells are being added.
    stripe: usize,
}

impl<'a> ScheduleBuilder<'a> {
    /// Starts a schedule with a member on each of `hosts`, which may repeat and must not be empty. The hosts of one
    /// switch use up to `most_cards` cards.
    pub(crate) fn new(
        topology: &'a Topology,
        allocator: &'a Allocator,
        hosts: &[usize],
        most_cards: usize,
    ) -> Result<Self, ScheduleError> {
        let cards = member_cards::assign(topology, allocator, hosts, most_cards)?;
        if !allocator.down.is_empty() {
            let first = cards[0];
            let paths = topology.paths_by(first, |port| allocator.link_load(port));
            let is_unreachable = |&card: &usize| paths.distance[card] == u32::MAX;
            if let Some(card) = cards.iter().copied().find(is_unreachable) {
                return Err(ScheduleError::unreachable(topology, first, card));
            }
        }
        let members = Vec::from_iter(hosts.iter().map(|&host| Member { host, result: 0 }));
        Ok(Self {
            topology,
            room: allocator,
            multicast: true,
            avoid_full_cards: false,
            cards,
            stripe: 0,
            schedule: Schedule {
                members,
                ..Schedule::default()
            },
        })
    }

    /// The cards that have members, in the order of their lowest members.
    pub fn member_cards(&self) -> Vec<MemberCard> {
        let (mut cards, mut indices) = (Vec::new(), HashMap::new());
        let first = self.stripe * self.cards.len();
        for member in (first..first + self.cards.len()).map(Sender::Member) {
            let card = self.card(member);
            let index = *indices.entry(card).or_insert_with(|| {
                let members = Vec::new();
                cards.push(MemberCard { card, members });
                cards.len() - 1
            });
            cards[index].members.push(member);
        }
        cards
    }

    /// The card on which a sender's frames start or, for a host on a switch, the card that they are best sent to.
    pub fn card(&self, sender: Sender) -> usize {
        match sender {
            Sender::Member(member) => self.cards[member % self.cards.len()],
            Sender::Cell(cell) => self.schedule.cells[cell].card,
        }
    }

    /// Whether a node can take a cell.
    pub fn can_fold(&self, node: usize) -> bool {
        self.topology.is_card(node) && !(self.avoid_full_cards && self.room.is_full(node))
    }

    /// Adds a cell that folds `inputs` in order, or a chain of cells if there are too many inputs for one.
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

    /// Like [`Self::cell`], but returns a single input as it is, without adding a cell.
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

    /// Builds the whole schedule of `count` stripes, from 2 on. `draft` adds the cells of the stripe with the given number,
    /// and returns the one that holds all inputs. While it runs, [`Self::member_cards`] has that stripe's senders.
    pub fn stripes(&mut self, count: usize, mut draft: impl FnMut(&mut Self, usize) -> Sender) {
        assert!(count > 1 && self.schedule.cells.is_empty());
        let size = self.cards.len();
        let mut tops = Vec::new();
        for stripe in 0..count {
            self.stripe = stripe;
            tops.push(draft(self, stripe));
        }
        self.stripe = 0;
        for MemberCard { card, members } in self.member_cards() {
            let or = tops[1..].to_vec();
            let merge = self.cell(
                card,
                [Input {
                    or,
                    ..tops[0].into()
                }],
            );
            members
                .into_iter()
                .for_each(|member| self.set_result(member, merge));
        }
        let schedule = &mut self.schedule;
        schedule.members = schedule.members.repeat(count);
        for entry in size..count * size {
            let name = schedule.name(Sender::Member(entry % size));
            schedule.names.insert(Sender::Member(entry), name);
        }
    }

    /// Gives the result of a tree of cells to all its members. Without multicast the result goes back the way that the
    /// inputs came, with a cell of one input for each copy.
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
