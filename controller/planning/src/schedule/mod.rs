//! What is decided for a group: its cells, and where each sender's frames go.

mod check;
mod direct;
mod file;
mod loss;
mod route;
mod route_tree;
mod stripes;

use std::collections::BTreeMap;

use netfold_wire::tables::SLOTS;

pub use self::file::VERSION;
pub use self::route_tree::{RouteNode, RouteTree};
pub use self::stripes::MAX_STRIPES;
use crate::Topology;
use crate::topology::Port;

/// Why a schedule cannot be used. The message names the cell or the rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ScheduleError {
    message: String,
    /// The entry at fault, from which the line in a schedule file is found.
    entry: Option<Entry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Entry {
    Sender(Sender),
    /// An index into [`Schedule::forwards`].
    Forward(usize),
}

impl ScheduleError {
    fn new(message: String) -> Self {
        Self {
            message,
            entry: None,
        }
    }

    fn at(self, entry: Entry) -> Self {
        Self {
            entry: Some(entry),
            ..self
        }
    }

    pub fn unreachable(topology: &Topology, from: usize, to: usize) -> Self {
        let (from, to) = (topology.name(from), topology.name(to));
        Self::new(format!("no working links join {from} to {to}"))
    }
}

/// A member or a cell, by its index in the schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Sender {
    Member(usize),
    Cell(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    pub host: usize,
    /// The cell whose frames are this member's results.
    pub result: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    pub sender: Sender,
    /// Other senders of the same bits. The first frame to come is the one that is used.
    pub or: Vec<Sender>,
    /// False to wait for the input but leave its payload out.
    pub fold: bool,
    /// A cell of the same card, which emits again when `sender`'s frame is marked as retransmitted.
    pub answer: Option<Sender>,
}

impl From<Sender> for Input {
    fn from(sender: Sender) -> Self {
        Self {
            sender,
            or: Vec::new(),
            fold: true,
            answer: None,
        }
    }
}

impl Input {
    pub fn senders(&self) -> impl Iterator<Item = Sender> {
        std::iter::once(self.sender).chain(self.or.iter().copied())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cell {
    pub card: usize,
    /// In the order in which they are folded.
    pub inputs: Vec<Input>,
}

impl Cell {
    pub fn senders(&self) -> impl Iterator<Item = Sender> {
        self.inputs.iter().flat_map(Input::senders)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Forward {
    /// A card or a switch.
    pub node: usize,
    pub sender: Sender,
    pub ports: Vec<u16>,
}

impl Forward {
    /// The ports that the sender's frames leave the node by.
    pub fn egress(&self) -> impl Iterator<Item = Port> {
        let node = self.node;
        self.ports.iter().map(move |&number| Port { node, number })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    /// The members, once for each of the [stripes](Self::stripes).
    pub members: Vec<Member>,
    pub cells: Vec<Cell>,
    pub forwards: Vec<Forward>,
    /// The senders' names, if the schedule was read from a file.
    pub names: BTreeMap<Sender, String>,
}

impl Schedule {
    pub fn name(&self, sender: Sender) -> String {
        match (self.names.get(&sender), sender) {
            (Some(name), _) => name.clone(),
            (None, Sender::Member(index)) => format!("member{index}"),
            (None, Sender::Cell(index)) => format!("cell{index}"),
        }
    }

    /// The members, and then the cells.
    pub fn senders(&self) -> impl Iterator<Item = Sender> + use<> {
        let cells = (0..self.cells.len()).map(Sender::Cell);
        (0..self.members.len()).map(Sender::Member).chain(cells)
    }

    /// A sender's index in [`Self::senders`].
    pub fn index(&self, sender: Sender) -> usize {
        match sender {
            Sender::Member(index) => index,
            Sender::Cell(index) => self.members.len() + index,
        }
    }

    /// The ports that frames leave by, once for each sender.
    pub fn ports(&self) -> impl Iterator<Item = Port> {
        self.forwards.iter().flat_map(Forward::egress)
    }

    /// The widest window with which the cells fit empty cards, and at least 1.
    pub fn widest_window(&self) -> u16 {
        let mut cells = BTreeMap::new();
        (self.cells.iter()).for_each(|cell| *cells.entry(cell.card).or_insert(0) += 1);
        let most = cells.into_values().max().unwrap_or(1);
        1 << (SLOTS / (2 * most)).max(1).ilog2()
    }

    /// The first card or switch that has a sender's frames.
    pub fn origin(&self, topology: &Topology, sender: Sender) -> usize {
        match sender {
            Sender::Member(index) => topology.hosts()[self.members[index].host].port.node,
            Sender::Cell(index) => self.cells[index].card,
        }
    }

    /// This schedule with its members renumbered in the order of `hosts`. `None` unless it has exactly these hosts.
    pub fn for_hosts(&self, hosts: &[usize]) -> Option<Self> {
        let indices = BTreeMap::from_iter(hosts.iter().zip(0..));
        let index = |member: &Member| indices.get(&member.host).copied();
        let mut indices: Vec<usize> = self.members.iter().map(index).collect::<Option<_>>()?;
        let size = Some(self.size()).filter(|&size| size == hosts.len())?;
        for (entry, index) in indices.iter_mut().enumerate() {
            *index += entry / size * size;
        }
        let renumbered = |sender| match sender {
            Sender::Member(index) => Sender::Member(indices[index]),
            cell => cell,
        };
        let names = self.names.iter();
        let mut new = Self {
            names: names
                .map(|(&sender, name)| (renumbered(sender), name.clone()))
                .collect(),
            ..self.clone()
        };
        for (member, &index) in self.members.iter().zip(&indices) {
            new.members[index] = *member;
        }
        let inputs = new.cells.iter_mut().flat_map(|cell| &mut cell.inputs);
        let senders = inputs.flat_map(|input| input.or.iter_mut().chain([&mut input.sender]));
        for sender in senders.chain(new.forwards.iter_mut().map(|forward| &mut forward.sender)) {
            *sender = renumbered(*sender);
        }
        Some(new)
    }

    /// The cells, each after all the cells that feed it.
    fn topological_order(&self) -> Result<Vec<usize>, ScheduleError> {
        let mut consumers = vec![Vec::new(); self.cells.len()];
        let mut pending = vec![0; self.cells.len()];
        for (index, cell) in self.cells.iter().enumerate() {
            for source in cell.senders().filter_map(Sender::cell) {
                consumers[source].push(index);
                pending[index] += 1;
            }
        }
        let mut order = Vec::from_iter((0..consumers.len()).filter(|&cell| pending[cell] == 0));
        let mut done = 0;
        while let Some(&cell) = order.get(done) {
            for &next in &consumers[cell] {
                pending[next] -= 1;
                order.extend((pending[next] == 0).then_some(next));
            }
            done += 1;
        }
        // Following inputs upstream from a cell that could not be sorted leads into a cycle.
        let upstream = |&cell: &usize| {
            let mut sources = self.cells[cell].senders().filter_map(Sender::cell);
            sources.find(|&source| pending[source] > 0)
        };
        let unsorted = pending.iter().position(|&count| count > 0);
        match std::iter::successors(unsorted, upstream).nth(consumers.len()) {
            Some(cell) => Err(self.cell_error(cell, "waits for itself, through its inputs")),
            None => Ok(order),
        }
    }

    fn cell_error(&self, cell: usize, what: impl std::fmt::Display) -> ScheduleError {
        let cell = Sender::Cell(cell);
        ScheduleError::new(format!("cell `{}` {what}", self.name(cell))).at(Entry::Sender(cell))
    }
}

impl Sender {
    pub fn cell(self) -> Option<usize> {
        match self {
            Self::Member(_) => None,
            Self::Cell(index) => Some(index),
        }
    }
}
