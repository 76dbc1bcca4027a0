//! Stripes: several trees of cells, which a group's rounds use in turn.
//!
//! A member sends with another label in each stripe, so [`Schedule::members`] lists all members once for each stripe.
//! A member's result is a **merge cell**, whose one input comes from the last cell of whichever stripe the round took.
//! Every other cell belongs to one stripe.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Cell, Entry, Forward, Input, Member, Schedule, ScheduleError, Sender};

/// Each stripe takes a rule on every member's card.
pub const MAX_STRIPES: usize = 64;

/// One stripe as a schedule of its own.
pub(super) struct Stripe {
    pub schedule: Schedule,
    /// For each of the stripe's senders, the same sender in the whole schedule.
    senders: Vec<Sender>,
}

impl Stripe {
    /// Makes an error in the stripe refer to the whole schedule.
    pub fn locate(&self, number: usize, error: ScheduleError) -> ScheduleError {
        let entry = match error.entry {
            Some(Entry::Sender(sender)) => Some(self.senders[self.schedule.index(sender)]),
            _ => None,
        };
        ScheduleError {
            message: format!("in stripe {number}, {error}"),
            entry: entry.map(Entry::Sender),
        }
    }
}

impl Schedule {
    /// How many stripes the rounds take in turn. That is 1 for most schedules.
    pub fn stripes(&self) -> usize {
        let Some(tops) = self.merged_senders() else {
            return 1;
        };
        let size = self.members_upstream(tops[0]).len();
        let repeats = size * tops.len() == self.members.len()
            && self.members[size..] == self.members[..self.members.len() - size];
        if repeats { tops.len() } else { 1 }
    }

    /// The number of the group's members.
    pub fn size(&self) -> usize {
        self.members.len() / self.stripes()
    }

    /// The senders of the first member's result cell, if it has the form of a merge cell.
    fn merged_senders(&self) -> Option<Vec<Sender>> {
        match &self.cells.get(self.members.first()?.result)?.inputs[..] {
            [input] if !input.or.is_empty() => Some(input.senders().collect()),
            _ => None,
        }
    }

    /// The entries of [`Self::members`] whose frames can lead to a sender's.
    pub fn members_upstream(&self, sender: Sender) -> BTreeSet<usize> {
        let (mut todo, mut seen, mut members) = (vec![sender], HashSet::new(), BTreeSet::new());
        while let Some(sender) = todo.pop() {
            match sender {
                Sender::Member(member) => _ = members.insert(member),
                Sender::Cell(cell) if seen.insert(cell) => todo.extend(self.cells[cell].senders()),
                Sender::Cell(_) => {}
            }
        }
        members
    }

    /// For members in any order, an order that lists them stripe by stripe. `None` if there are no stripes.
    pub fn order_by_stripe(&self) -> Option<Vec<usize>> {
        let by_host = |top| {
            let mut members = Vec::from_iter(self.members_upstream(top));
            members.sort_by_key(|&member| self.members[member].host);
            members
        };
        let order = Vec::from_iter(self.merged_senders()?.into_iter().flat_map(by_host));
        let count = self.members.len();
        (order.len() == count && HashSet::<_>::from_iter(&order).len() == count).then_some(order)
    }

    /// The stripe of each of [`Self::senders`]. A merge cell has none, and nor has any sender if there are no stripes.
    pub fn sender_stripes(&self) -> Vec<Option<usize>> {
        let found = Some(self.stripes()).filter(|&count| count > 1);
        let found = found.and_then(|count| self.assign_stripes(count).ok());
        found.unwrap_or_else(|| vec![None; self.senders().count()])
    }

    /// Each stripe as a schedule of its own, with its merge cells. A schedule without stripes is its only stripe.
    pub fn split(&self) -> Vec<Cow<'_, Self>> {
        let count = Some(self.stripes()).filter(|&count| count > 1);
        match count.and_then(|count| self.split_into(count).ok()) {
            Some(all) => all
                .into_iter()
                .map(|one| Cow::Owned(one.schedule))
                .collect(),
            None => vec![Cow::Borrowed(self)],
        }
    }

    pub(super) fn split_into(&self, count: usize) -> Result<Vec<Stripe>, ScheduleError> {
        let stripes = self.assign_stripes(count)?;
        let is_in = |number, sender| stripes[self.index(sender)].is_none_or(|own| own == number);
        let extract = |number| self.extract(self.senders().filter(|&s| is_in(number, s)).collect());
        Ok((0..count).map(extract).collect())
    }

    /// Fails unless each merge cell takes one sender of each of `count` stripes, and each other cell keeps to one stripe.
    fn assign_stripes(&self, count: usize) -> Result<Vec<Option<usize>>, ScheduleError> {
        let size = self.members.len() / count;
        let mut stripes = Vec::from_iter((0..self.members.len()).map(|member| Some(member / size)));
        stripes.resize(self.senders().count(), None);
        let results = HashSet::<_>::from_iter(self.members.iter().map(|member| member.result));
        for index in self.topological_order()? {
            let cell = &self.cells[index];
            let mut found =
                Vec::from_iter(cell.senders().map(|sender| stripes[self.index(sender)]));
            found.sort_unstable();
            if results.contains(&index) {
                let is_plain = matches!(&cell.inputs[..], [Input { answer: None, .. }]);
                if !is_plain || !found.into_iter().eq((0..count).map(Some)) {
                    let what = format!(
                        "is a result, so give it one input, with a cell of each of the {count} stripes as its `sender` and its `or`"
                    );
                    return Err(self.cell_error(index, what));
                }
                continue;
            }
            let what = match (found.first(), found.last()) {
                (Some(Some(first)), Some(Some(last))) if first == last => {
                    stripes[self.index(Sender::Cell(index))] = Some(*first);
                    continue;
                }
                (Some(Some(first)), Some(Some(last))) => {
                    format!("mixes stripes {first} and {last}, which only a member's result may do")
                }
                _ => "takes a member's result, which belongs to no stripe".into(),
            };
            return Err(self.cell_error(index, what));
        }
        for (index, cell) in self.cells.iter().enumerate() {
            let own = stripes[self.index(Sender::Cell(index))];
            let mut answers = cell.inputs.iter().filter_map(|input| input.answer);
            if let Some(answer) = answers.find(|&answer| stripes[self.index(answer)] != own) {
                let what = format!(
                    "has `{}` answer, which is not of its stripe",
                    self.name(answer)
                );
                return Err(self.cell_error(index, what));
            }
        }
        Ok(stripes)
    }

    /// The part of the schedule that has only `senders`, which are in order.
    fn extract(&self, senders: Vec<Sender>) -> Stripe {
        let (members, cells) = senders.split_at(senders.partition_point(|s| s.cell().is_none()));
        let members = members.iter().zip((0..).map(Sender::Member));
        let renamed = BTreeMap::from_iter(members.chain(cells.iter().zip((0..).map(Sender::Cell))));
        let rename = |sender| renamed.get(&sender).copied();
        let input = |input: &Input| {
            let mut kept = input.senders().filter_map(rename);
            Some(Input {
                sender: kept.next()?,
                or: kept.collect(),
                fold: input.fold,
                answer: input.answer.and_then(rename),
            })
        };
        let mut schedule = Schedule::default();
        for (&&sender, &new) in &renamed {
            schedule.names.insert(new, self.name(sender));
            match sender {
                Sender::Member(member) => {
                    let Member { host, result } = self.members[member];
                    let result = rename(Sender::Cell(result)).and_then(Sender::cell);
                    schedule
                        .members
                        .extend(result.map(|result| Member { host, result }));
                }
                Sender::Cell(cell) => schedule.cells.push(Cell {
                    card: self.cells[cell].card,
                    inputs: self.cells[cell].inputs.iter().filter_map(input).collect(),
                }),
            }
        }
        let forward = |forward: &Forward| {
            let sender = rename(forward.sender)?;
            Some(Forward {
                sender,
                ..forward.clone()
            })
        };
        schedule.forwards = self.forwards.iter().filter_map(forward).collect();
        Stripe { schedule, senders }
    }
}
