//! What an algorithm decides for a group: its cells, and where each sender's frames go.

use serde_json::{Value, json};

use crate::Topology;

pub const VERSION: u32 = 1;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Input {
    pub sender: Sender,
    /// False to wait for the input but leave its payload out.
    pub fold: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cell {
    pub card: usize,
    /// In the order in which they are folded.
    pub inputs: Vec<Input>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forward {
    pub card: usize,
    pub sender: Sender,
    /// A mask.
    pub ports: u8,
}

impl Forward {
    pub fn port_numbers(&self) -> impl Iterator<Item = u8> {
        (0..8).filter(|port| self.ports >> port & 1 == 1)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    pub members: Vec<Member>,
    pub cells: Vec<Cell>,
    pub forwards: Vec<Forward>,
    /// The most cards that a round crosses, by which members choose the size of their frames.
    pub hops: u16,
}

impl std::fmt::Display for Sender {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Member(index) => write!(f, "member{index}"),
            Self::Cell(index) => write!(f, "cell{index}"),
        }
    }
}

impl Schedule {
    /// The schedule as `docs/topologies.md` describes it, with names in place of indices.
    pub fn to_json(&self, topology: &Topology) -> Value {
        let card = |card: usize| &topology.cards()[card].name;
        let members = self.members.iter().enumerate().map(|(index, member)| {
            json!({
                "name": Sender::Member(index).to_string(),
                "host": topology.hosts()[member.host].name,
                "result": Sender::Cell(member.result).to_string(),
            })
        });
        let cells = self.cells.iter().enumerate().map(|(index, cell)| {
            let input = |i: &Input| json!({ "sender": i.sender.to_string(), "fold": i.fold });
            json!({
                "name": Sender::Cell(index).to_string(),
                "card": card(cell.card),
                "inputs": Value::from_iter(cell.inputs.iter().map(input)),
            })
        });
        let forwards = self.forwards.iter().map(|forward| {
            json!({
                "card": card(forward.card),
                "sender": forward.sender.to_string(),
                "ports": Value::from_iter(forward.port_numbers()),
            })
        });
        json!({
            "version": VERSION,
            "members": Value::from_iter(members),
            "cells": Value::from_iter(cells),
            "forwards": Value::from_iter(forwards),
        })
    }
}
