//! One card, frame by frame.

mod attached;
mod cells;
mod checksum;
mod garbage;
mod shares;
mod speed;
mod switching;

use std::net::Ipv4Addr;

use netfold_bridge::{Card, Sent};
use netfold_controller::card;
use netfold_wire::codec::{Element, Frame, Header};
use netfold_wire::registers::{Counter, Registers};
use netfold_wire::tables::{Cell, InputRole, Rule, Store};
use netfold_wire::{Label, Op, Station};

const GROUP: u64 = 0x1122_3344_5566_7788;
const RESULT: Label = Label(0x7f_fc20);
const SLOTS: u16 = 64;
const STATION: Station = Station {
    mac: [2, 3, 4, 5, 6, 7],
    ip: Ipv4Addr::new(250, 251, 252, 253),
};

fn member(port: u8) -> Label {
    Label(0x400 + u32::from(port))
}

fn input_rule(port: u8, inputs: u8) -> Rule {
    let cell = Cell {
        base: 448,
        slots: SLOTS,
        inputs,
        emits: RESULT,
    };
    let store = Store {
        cell,
        position: port,
        role: InputRole::Fold,
    };
    Rule {
        group: GROUP,
        sender: member(port),
        ports: 0,
        store: Some(store),
        ..Rule::default()
    }
}

/// A card with one cell, whose members are on its first `inputs` ports.
fn star(inputs: u8) -> Card {
    let mut rules: Vec<Rule> = (0..inputs).map(|port| input_rule(port, inputs)).collect();
    rules.push(Rule {
        group: GROUP,
        sender: RESULT,
        ports: (1 << inputs) - 1,
        store: None,
        ..Rule::default()
    });
    let mut card = Card::default();
    card::identify(&mut card, STATION).unwrap();
    card::install(&mut card, &rules).unwrap();
    card
}

fn header(sender: Label, round: u32) -> Header {
    Header {
        group: GROUP,
        sender,
        round,
        op: Op::Sum,
        element: Element::F64,
        marked: false,
        mismatch: false,
    }
}

fn encode(header: Header, values: &[f64]) -> Vec<u8> {
    let payload: Vec<u8> = values.iter().flat_map(|v| v.to_le_bytes()).collect();
    let payload = &payload;
    Frame { header, payload }.to_vec(STATION)
}

fn send(card: &mut Card, port: u8, round: u32, values: &[f64]) {
    card.feed(port, encode(header(member(port), round), values));
}

fn run_until_idle(card: &mut Card) -> Vec<Sent> {
    for _ in 0..1_000_000 {
        if card.is_idle() {
            return std::iter::from_fn(|| card.poll_sent()).collect();
        }
        card.tick();
    }
    panic!("the card never became idle");
}

/// Runs the card until it is idle, and returns the frames that left by port 0.
fn results(card: &mut Card) -> Vec<Vec<u8>> {
    let sent = run_until_idle(card).into_iter();
    sent.filter(|s| s.port == 0).map(|s| s.frame).collect()
}

fn count(card: &mut Card, counter: Counter) -> u32 {
    card.read(counter.address()).unwrap()
}

fn drops(card: &mut Card) -> Vec<(Counter, u32)> {
    let counters = card::counters(card).unwrap().into_iter();
    counters.filter(|&(c, n)| c.is_drop() && n > 0).collect()
}
