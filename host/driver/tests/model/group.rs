//! Members and cells on a network that may lose, duplicate, reorder and delay any frame.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use netfold_wire::Label;

use crate::cell::{Cell, Packet};
use crate::member::{Collective, Event, Member};

/// When a call with a root returns.
#[derive(Clone, Copy, PartialEq)]
pub enum Returning {
    Settled,
    Early,
    /// Early, and a root's direct copies may reach any member.
    WithCopies,
}

#[derive(Clone, Copy)]
pub struct Group {
    pub returning: Returning,
    /// Each cell's inputs, by label: members first, then cells. The last cell's results go to all.
    pub cells: &'static [&'static [u32]],
    pub window: u16,
    /// A cell keeps this many windows of slots.
    pub windows_kept: usize,
    pub program: &'static [Collective],
    /// The most time-outs, of all members together.
    pub timeouts: u8,
    /// The length of a time-out. At zero, a round is resent whenever a later one overtakes it.
    pub timeout: Duration,
    /// Whether a member may take any number of frames before it next transmits.
    pub batches: bool,
}

#[derive(Clone, PartialEq, Hash)]
pub struct State {
    pub members: Vec<Arc<Member>>,
    pub cells: Vec<Arc<Cell>>,
    /// Every frame sent so far, in a fixed order. Each may arrive at any time, often or never.
    pub network: Arc<Vec<Packet>>,
    pub timeouts: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Member(usize, Event),
    Cell(Packet),
}

impl Group {
    pub fn members(&self) -> usize {
        self.root().0 as usize + 1 - self.cells.len()
    }

    /// The last label: every other is an input once.
    pub fn root(&self) -> Label {
        Label(self.cells.iter().map(|inputs| inputs.len() as u32).sum())
    }

    pub fn start(&self) -> State {
        let slots = self.windows_kept * usize::from(self.window);
        let cell = |(inputs, label): (&&[u32], _)| Cell::new(Label(label), inputs.len(), slots);
        let cells = self.cells.iter().zip(self.members() as u32..).map(cell);
        let members = (0..self.members()).map(|rank| Member::new(self, rank));
        State {
            members: members.map(Arc::new).collect(),
            cells: cells.map(Arc::new).collect(),
            network: Arc::default(),
            timeouts: 0,
        }
    }

    /// The cell that a frame goes to, and which of its inputs it is.
    fn input(&self, packet: &Packet) -> (usize, usize) {
        let position = |inputs: &[u32]| inputs.iter().position(|&i| i == packet.header.sender.0);
        let mut cells = self.cells.iter().enumerate();
        cells
            .find_map(|(cell, inputs)| Some((cell, position(inputs)?)))
            .unwrap()
    }

    pub fn steps(&self, state: &State, steps: &mut Vec<Step>) {
        let is_result = |packet: &&Packet| packet.header.sender == self.root();
        for (rank, member) in state.members.iter().enumerate() {
            let step = |event| Step::Member(rank, event);
            steps.extend((!member.is_in_call()).then_some(step(Event::Enter)));
            if !member.is_active() {
                continue;
            }
            let results = state.network.iter().filter(is_result);
            steps.extend(results.map(|&packet| step(Event::Receive(packet))));
            steps.extend((state.timeouts < self.timeouts).then_some(step(Event::TimeOut)));
            steps.extend(self.batches.then_some(step(Event::Transmit)));
        }
        let inputs = state.network.iter().filter(|packet| !is_result(packet));
        steps.extend(inputs.copied().map(Step::Cell));
    }

    /// `None` if the step changes nothing.
    pub fn after(&self, state: &State, step: Step) -> Option<State> {
        let (mut next, mut sent) = (None, Vec::new());
        match step {
            Step::Member(rank, event) => {
                let mut member = Member::clone(&state.members[rank]);
                member.handle(self, event, &mut sent);
                if member != *state.members[rank] {
                    let next = next.insert(state.clone());
                    next.members[rank] = Arc::new(member);
                    next.timeouts += u8::from(event == Event::TimeOut);
                }
            }
            Step::Cell(packet) => {
                let (index, position) = self.input(&packet);
                let mut cell = Cell::clone(&state.cells[index]);
                sent.extend(cell.handle(position, packet));
                if cell != *state.cells[index] {
                    next.insert(state.clone()).cells[index] = Arc::new(cell);
                }
            }
        }
        for packet in sent.into_iter().filter(|p| !state.network.contains(p)) {
            let network = Arc::make_mut(&mut next.get_or_insert_with(|| state.clone()).network);
            network.push(packet);
            network.sort_by_key(|p| {
                (
                    p.header.sender,
                    p.header.is_direct_copy(),
                    p.round(),
                    p.header.marked,
                )
            });
        }
        next
    }

    pub fn has_finished(&self, member: &Member) -> bool {
        member.returned == self.program.len() && member.engine.is_settled()
    }

    /// Whether all members finish and owe nothing if every frame in flight is lost, and none after that. They time
    /// out as often as they need, whenever the network falls silent.
    pub fn recovers(&self, state: &State) -> bool {
        /// Far more than any program here has rounds and calls.
        const SILENCES: usize = 100;
        let mut members = Vec::from_iter(state.members.iter().map(|m| Member::clone(m)));
        let mut cells = Vec::from_iter(state.cells.iter().map(|c| Cell::clone(c)));
        let (mut sent, mut network) = (Vec::new(), VecDeque::new());
        let mut tell_all = |event, network: &mut VecDeque<Packet>| {
            for member in &mut members {
                for event in [event, Event::Transmit, Event::Enter] {
                    member.handle(self, event, &mut sent);
                }
            }
            network.extend(sent.drain(..));
            members.iter().all(|member| self.has_finished(member))
        };
        (0..SILENCES).any(|_| {
            let mut finished = tell_all(Event::TimeOut, &mut network);
            while let Some(packet) = network.pop_front() {
                if packet.header.sender == self.root() {
                    finished = tell_all(Event::Receive(packet), &mut network);
                } else {
                    let (index, position) = self.input(&packet);
                    network.extend(cells[index].handle(position, packet));
                }
            }
            finished
        })
    }
}
