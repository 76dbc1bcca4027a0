//! Checks that a schedule is correct before any card gets it.

use std::collections::{HashMap, HashSet};

use fixedbitset::FixedBitSet;
use netfold_wire::control::{FoldScope, WindowWidth};
use netfold_wire::tables::INPUTS;

use super::{Entry, RouteNode, RouteTree, Schedule, ScheduleError, Sender};
use crate::{Allocator, Topology};

/// The [`SymbolicValue::order`] of each fold, by those of its two operands.
type FoldOrders = HashMap<(usize, usize), usize>;

/// What a sender's frames hold.
#[derive(Clone)]
struct SymbolicValue {
    /// The members whose inputs are folded into the value.
    holds: FixedBitSet,
    /// The members whose frames must arrive before the value is emitted.
    awaits: FixedBitSet,
    /// Equal for values that are folded in the same order, and `None` for a value without a payload.
    order: Option<usize>,
}

impl Schedule {
    /// Succeeds if each result holds the right inputs once each and in the same order, no frame loops, the schedule
    /// fits on empty cards, and a round survives the loss of any one frame.
    pub fn check(&self, topology: &Topology, fold: FoldScope) -> Result<(), ScheduleError> {
        self.check_with_stripes(topology, fold, self.stripes())
    }

    /// A file says how many stripes it has, so that its faults are named even where they hide that number.
    pub(super) fn check_with_stripes(
        &self,
        topology: &Topology,
        fold: FoldScope,
        count: usize,
    ) -> Result<(), ScheduleError> {
        self.check_cells(count)?;
        if count == 1 {
            self.check_values(fold, &mut FoldOrders::new())?;
            return self.check_losses(topology, &self.check_routes(topology)?);
        }
        let (stripes, mut orders, mut first) = (self.split_into(count)?, FoldOrders::new(), None);
        for (number, stripe) in stripes.iter().enumerate() {
            let schedule = &stripe.schedule;
            let order = schedule.check_values(fold, &mut orders);
            let order = order.map_err(|error| stripe.locate(number, error))?;
            if *first.get_or_insert(order) != order {
                let top = schedule.cells[schedule.members[0].result].inputs[0].sender;
                let what = "folds in another order than stripe 0, so floats would differ from round to round";
                let error = schedule.cell_error(top.cell().unwrap_or_default(), what);
                return Err(stripe.locate(number, error));
            }
        }
        self.check_routes(topology)?;
        stripes.iter().enumerate().try_for_each(|(number, stripe)| {
            let trees = stripe.schedule.route_trees(topology);
            (trees.and_then(|trees| stripe.schedule.check_losses(topology, &trees)))
                .map_err(|error| stripe.locate(number, error))
        })
    }

    /// Returns the order in which the first member's result is folded.
    fn check_values(
        &self,
        fold: FoldScope,
        orders: &mut FoldOrders,
    ) -> Result<Option<usize>, ScheduleError> {
        let values = self.values(&self.topological_order()?, orders)?;
        self.check_results(&values, fold)?;
        Ok(values[self.index(Sender::Cell(self.members[0].result))].order)
    }

    /// Also checks that the schedule fits the cards.
    fn check_routes(&self, topology: &Topology) -> Result<Vec<RouteTree>, ScheduleError> {
        let trees = self.route_trees(topology)?;
        let is_host = |stop: &(RouteNode, _)| matches!(stop.0, RouteNode::Host(_));
        if let Some(member) =
            (0..self.members.len()).find(|&member| trees[member].stops.iter().any(is_host))
        {
            let name = self.name(Sender::Member(member));
            return Err(ScheduleError::new(format!(
                "a forward takes member `{name}` straight to a host: only cells' frames may go there"
            )).at(Entry::Sender(Sender::Member(member))));
        }
        let results = self.members.iter();
        let results = HashSet::<_>::from_iter(results.map(|m| (m.result, RouteNode::Host(m.host))));
        for (cell, tree) in trees[self.members.len()..].iter().enumerate() {
            let mut stops = tree.stops.iter();
            let stray = stops.find(|stop| is_host(stop) && !results.contains(&(cell, stop.0)));
            if let Some(&(RouteNode::Host(host), _)) = stray {
                let name = &topology.hosts()[host].name;
                let what = format!("is forwarded to host {name}, whose result it is not");
                return Err(self.cell_error(cell, what));
            }
        }
        if let Err(no_room) = Allocator::new(topology).allocate(self, 0, WindowWidth::Narrow) {
            let last = (self.cells.iter()).rposition(|cell| cell.card == no_room.card);
            let last = last.map(|cell| format!(", up to cell `{}`", self.name(Sender::Cell(cell))));
            let (card, lacking) = (topology.name(no_room.card), no_room.lacking);
            return Err(ScheduleError::new(format!(
                "card {card} has too few {lacking} for all that is on it{}",
                last.unwrap_or_default()
            )));
        }
        Ok(trees)
    }

    fn check_cells(&self, stripes: usize) -> Result<(), ScheduleError> {
        let mut uses = vec![0; self.senders().count()];
        for (index, cell) in self.cells.iter().enumerate() {
            if !(1..=INPUTS).contains(&cell.inputs.len()) {
                let what = format!("has {} inputs: give it 1 to {INPUTS}", cell.inputs.len());
                return Err(self.cell_error(index, what));
            }
            let is_local = |other: usize| self.cells[other].card == cell.card;
            let mut answers = cell.inputs.iter().filter_map(|input| input.answer);
            if let Some(answer) = answers.find(|answer| !answer.cell().is_some_and(is_local)) {
                let answer = self.name(answer);
                let what = format!("has `{answer}` answer, which is not a cell of its card");
                return Err(self.cell_error(index, what));
            }
            cell.senders()
                .for_each(|sender| uses[self.index(sender)] += 1);
        }
        for member in &self.members {
            uses[self.index(Sender::Cell(member.result))] += 1;
        }
        for (sender, uses) in self.senders().zip(uses) {
            match (sender, uses) {
                (Sender::Cell(cell), 0) => {
                    return Err(self.cell_error(cell, "feeds no cell and is no member's result"));
                }
                // If one of several copies were lost, the member could return while another member still needed it to
                // resend.
                (Sender::Member(member), 0 | 2..) => {
                    let stripe = member / (self.members.len() / stripes);
                    let place =
                        String::from_iter((stripes > 1).then(|| format!(" of stripe {stripe}")));
                    return Err(ScheduleError::new(format!(
                        "member `{}` feeds {uses} cells{place}: it must feed exactly one, which may then feed many",
                        self.name(sender)
                    )).at(Entry::Sender(sender)));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The value of each of [`Self::senders`].
    fn values(
        &self,
        order: &[usize],
        folds: &mut FoldOrders,
    ) -> Result<Vec<SymbolicValue>, ScheduleError> {
        let members = self.members.len();
        let empty = SymbolicValue {
            holds: FixedBitSet::with_capacity(members),
            awaits: FixedBitSet::with_capacity(members),
            order: None,
        };
        let mut values = vec![empty.clone(); self.senders().count()];
        for (member, value) in values[..members].iter_mut().enumerate() {
            value.holds.insert(member);
            value.awaits.insert(member);
            value.order = Some(member);
        }
        for &cell in order {
            let mut sum = empty.clone();
            for input in &self.cells[cell].inputs {
                let mut value = values[self.index(input.sender)].clone();
                for &other in &input.or {
                    let [a, b] = [input.sender, other].map(|sender| self.name(sender));
                    let other = &values[self.index(other)];
                    if input.fold && other.order != value.order {
                        let what = format!("takes `{a}` or `{b}`, which may differ in their bits");
                        return Err(self.cell_error(cell, what));
                    }
                    value.awaits.intersect_with(&other.awaits);
                }
                sum.awaits.union_with(&value.awaits);
                let Some(right) = value.order.filter(|_| input.fold) else {
                    continue;
                };
                if let Some(twice) = sum.holds.intersection(&value.holds).next() {
                    let what = format!("folds member `{}` twice", self.name(Sender::Member(twice)));
                    return Err(self.cell_error(cell, what));
                }
                sum.holds.union_with(&value.holds);
                // Every op gives the same bits with its two operands swapped.
                let fresh = members + folds.len();
                let operands = |left: usize| (left.min(right), left.max(right));
                let join = |left| *folds.entry(operands(left)).or_insert(fresh);
                sum.order = Some(sum.order.map_or(right, join));
            }
            values[self.index(Sender::Cell(cell))] = sum;
        }
        Ok(values)
    }

    fn check_results(
        &self,
        values: &[SymbolicValue],
        fold: FoldScope,
    ) -> Result<(), ScheduleError> {
        let members = self.members.len();
        let value = |cell| &values[self.index(Sender::Cell(cell))];
        let first = self.members[0].result;
        for (index, &super::Member { result, .. }) in self.members.iter().enumerate() {
            let SymbolicValue {
                holds,
                awaits,
                order,
            } = value(result);
            let name = |member| self.name(Sender::Member(member));
            let error = |what: String| {
                let what = format!("is the result of `{}`, but {what}", name(index));
                self.cell_error(result, what)
            };
            let wanted = match fold {
                FoldScope::All => members,
                FoldScope::Inclusive => index + 1,
                FoldScope::Exclusive => index,
            };
            if let Some(missing) = holds.zeroes().next().filter(|&member| member < wanted) {
                return Err(error(format!("lacks the input of `{}`", name(missing))));
            }
            if let Some(extra) = holds.maximum().filter(|&member| member >= wanted) {
                return Err(error(format!("holds the input of `{}`", name(extra))));
            }
            if let Some(ignored) = awaits.zeroes().next() {
                return Err(error(format!("does not wait for `{}`", name(ignored))));
            }
            if fold == FoldScope::All && *order != value(first).order {
                let other = self.name(Sender::Cell(first));
                return Err(error(format!(
                    "folds in another order than `{other}`, so floats would differ"
                )));
            }
        }
        Ok(())
    }
}
