//! Proves a schedule right before any card gets it.

use std::collections::{HashMap, HashSet};

use fixedbitset::FixedBitSet;
use netfold_wire::control::{FoldScope, WindowWidth};
use netfold_wire::tables::INPUTS;

use super::{Entry, RouteNode, Schedule, ScheduleError, Sender};
use crate::{Allocator, Topology};

/// What a sender's frames hold.
#[derive(Clone)]
struct Value {
    /// The members whose inputs are folded into it, and those that it cannot come without.
    holds: FixedBitSet,
    awaits: FixedBitSet,
    /// Equal for values that are folded in the same order, and `None` for an empty one.
    order: Option<usize>,
}

impl Schedule {
    /// Succeeds if each result holds the right inputs once each and in one order, no frame loops,
    /// empty cards have room for it, and it survives the loss of any one frame.
    pub fn check(&self, topology: &Topology, fold: FoldScope) -> Result<(), ScheduleError> {
        self.check_cells()?;
        let order = self.order()?;
        self.check_results(&self.values(&order)?, fold)?;
        let reach = self.reach(topology)?;
        let is_host = |stop: &(RouteNode, _)| matches!(stop.0, RouteNode::Host(_));
        if let Some(member) =
            (0..self.members.len()).find(|&member| reach[member].stops.iter().any(is_host))
        {
            let name = self.name(Sender::Member(member));
            return Err(ScheduleError::new(format!(
                "a forward takes member `{name}` straight to a host: only cells' frames may go there"
            )).at(Entry::Sender(Sender::Member(member))));
        }
        let results = HashSet::<_>::from_iter(
            self.members
                .iter()
                .map(|m| (m.result, RouteNode::Host(m.host))),
        );
        for (cell, reach) in reach[self.members.len()..].iter().enumerate() {
            let stray = reach
                .stops
                .iter()
                .find(|stop| is_host(stop) && !results.contains(&(cell, stop.0)));
            if let Some(&(RouteNode::Host(host), _)) = stray {
                let name = &topology.hosts()[host].name;
                return Err(self.cell_flaw(
                    cell,
                    format!("is forwarded to host {name}, whose result it is not"),
                ));
            }
        }
        if let Err(no_room) = Allocator::new(topology).allocate(self, 0, WindowWidth::Narrow) {
            let cells = (0..self.cells.len()).filter(|&cell| self.cells[cell].card == no_room.card);
            let last = cells
                .max()
                .map(|cell| format!(", up to cell `{}`", self.name(Sender::Cell(cell))));
            let (card, lacking) = (topology.name(no_room.card), no_room.lacking);
            return Err(ScheduleError::new(format!(
                "card {card} has too few {lacking} for all that is on it{}",
                last.unwrap_or_default()
            )));
        }
        self.check_losses(topology, &order, &reach)
    }

    fn check_cells(&self) -> Result<(), ScheduleError> {
        let mut uses = vec![0; self.senders().count()];
        for (index, cell) in self.cells.iter().enumerate() {
            if !(1..=INPUTS).contains(&cell.inputs.len()) {
                return Err(self.cell_flaw(
                    index,
                    format!("has {} inputs: give it 1 to {INPUTS}", cell.inputs.len()),
                ));
            }
            let is_local = |answer: &Sender| {
                answer
                    .cell()
                    .is_some_and(|answer| self.cells[answer].card == cell.card)
            };
            if let Some(answer) = cell
                .inputs
                .iter()
                .filter_map(|input| input.answer)
                .find(|answer| !is_local(answer))
            {
                return Err(self.cell_flaw(
                    index,
                    format!(
                        "has `{}` answer, which is not a cell of its card",
                        self.name(answer)
                    ),
                ));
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
                    return Err(self.cell_flaw(cell, "feeds no cell and is no member's result"));
                }
                // Were one copy lost, the member could return while another still needed its help.
                (Sender::Member(_), 0 | 2..) => {
                    return Err(ScheduleError::new(format!(
                        "member `{}` feeds {uses} cells: it must feed exactly one, which may then feed many",
                        self.name(sender)
                    )).at(Entry::Sender(sender)));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// For each of [`Self::senders`].
    fn values(&self, order: &[usize]) -> Result<Vec<Value>, ScheduleError> {
        let members = self.members.len();
        let empty = Value {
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
        let mut folds = HashMap::new();
        for &cell in order {
            let mut sum = empty.clone();
            for input in &self.cells[cell].inputs {
                let mut value = values[self.index(input.sender)].clone();
                for &other in &input.or {
                    let [a, b] = [input.sender, other].map(|sender| self.name(sender));
                    if input.fold && values[self.index(other)].order != value.order {
                        return Err(self.cell_flaw(
                            cell,
                            format!("takes `{a}` or `{b}`, which may differ in their bits"),
                        ));
                    }
                    value
                        .awaits
                        .intersect_with(&values[self.index(other)].awaits);
                }
                sum.awaits.union_with(&value.awaits);
                let Some(right) = value.order.filter(|_| input.fold) else {
                    continue;
                };
                if let Some(twice) = sum.holds.intersection(&value.holds).next() {
                    return Err(self.cell_flaw(
                        cell,
                        format!("folds member `{}` twice", self.name(Sender::Member(twice))),
                    ));
                }
                sum.holds.union_with(&value.holds);
                // Every op gives the same bits with its two operands swapped.
                let fresh = members + folds.len();
                let join = |left: usize| {
                    *folds
                        .entry((left.min(right), left.max(right)))
                        .or_insert(fresh)
                };
                sum.order = Some(sum.order.map_or(right, join));
            }
            values[self.index(Sender::Cell(cell))] = sum;
        }
        Ok(values)
    }

    fn check_results(&self, values: &[Value], fold: FoldScope) -> Result<(), ScheduleError> {
        let (members, value) = (self.members.len(), |cell| {
            &values[self.index(Sender::Cell(cell))]
        });
        let first = self.members[0].result;
        for (index, &super::Member { result, .. }) in self.members.iter().enumerate() {
            let Value {
                holds,
                awaits,
                order,
            } = value(result);
            let name = |member| self.name(Sender::Member(member));
            let flaw = |what: String| {
                self.cell_flaw(
                    result,
                    format!("is the result of `{}`, but {what}", name(index)),
                )
            };
            let wanted = match fold {
                FoldScope::All => members,
                FoldScope::Inclusive => index + 1,
                FoldScope::Exclusive => index,
            };
            if let Some(lacked) = holds.zeroes().next().filter(|&member| member < wanted) {
                return Err(flaw(format!("lacks the input of `{}`", name(lacked))));
            }
            if let Some(extra) = holds.maximum().filter(|&member| member >= wanted) {
                return Err(flaw(format!("holds the input of `{}`", name(extra))));
            }
            if let Some(ignored) = awaits.zeroes().next() {
                return Err(flaw(format!("does not wait for `{}`", name(ignored))));
            }
            if fold == FoldScope::All && *order != value(first).order {
                let other = self.name(Sender::Cell(first));
                return Err(flaw(format!(
                    "folds in another order than `{other}`, so floats would differ"
                )));
            }
        }
        Ok(())
    }
}
