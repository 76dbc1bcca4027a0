//! The model of a card against the RTL, frame by frame.

use netfold_bridge::Card;
use netfold_controller::card;
use netfold_network::{CardModel, Datapath};
use netfold_wire::codec::{Element, Frame, Header};
use netfold_wire::tables::{Cell, InputRole, Route, Rule, Store};
use netfold_wire::{Label, Op, Station};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const GROUP: u64 = 7;
const STATION: Station = Station {
    mac: [2, 0, 0, 0, 0, 1],
    ip: std::net::Ipv4Addr::new(10, 0, 0, 1),
};

/// Members 0 to 2 feed one cell, whose result and member 3 feed a second. Member 3 also asks the first, by a chained rule.
fn program(card: &mut impl Datapath) {
    let store = |base, inputs, emits, position, role| {
        let (slots, emits) = (8, Label(emits));
        let cell = Cell {
            base,
            slots,
            inputs,
            emits,
        };
        Some(Store {
            cell,
            position,
            role,
        })
    };
    let rule = |sender, ports, store| Rule {
        group: GROUP,
        sender: Label(sender),
        ports,
        store,
        ..Rule::default()
    };
    let mut rules =
        Vec::from_iter((0..3).map(|n| rule(n.into(), 0, store(0, 3, 10, n, InputRole::Fold))));
    rules.extend([
        rule(10, 0b1000, store(8, 2, 11, 0, InputRole::Fold)),
        rule(11, 0b1111, None),
        Rule {
            next: Some(99),
            ..rule(3, 0b0001, store(8, 2, 11, 1, InputRole::Await))
        },
        Rule {
            place: Some(99),
            ..rule(3, 0, store(0, 3, 10, 0, InputRole::Ask))
        },
    ]);
    card::identify(card, STATION).unwrap();
    card::switch(
        card,
        0b0111,
        &[Route {
            mac: [4; 6],
            port: 2,
        }],
    )
    .unwrap();
    card::install(card, &rules).unwrap();
}

/// Each frame with its cycle and its port. Some are resent, stale, damaged or not netfold's, and some come in bursts.
fn traffic(seed: u64) -> Vec<(u64, u8, Vec<u8>)> {
    let (mut rng, mut frames, mut cycle) = (ChaCha8Rng::seed_from_u64(seed), Vec::new(), 0);
    for round in 20..80 {
        let (op, element) = (*Op::ALL[1..].choose(&mut rng).unwrap(), Element::I32);
        let length = 8 * *[0, 1, 30, 180].choose(&mut rng).unwrap();
        for turn in 0..8 {
            let port = if turn < 4 {
                turn
            } else {
                rng.random_range(0..4)
            };
            let header = Header {
                group: GROUP + u64::from(turn == 7 && rng.random_bool(0.3)),
                sender: Label(port.into()),
                round: round
                    - if turn < 4 {
                        0
                    } else {
                        *[0, 1, 9].choose(&mut rng).unwrap()
                    },
                op,
                element,
                marked: turn >= 4,
                mismatch: false,
            };
            let payload = &Vec::from_iter((0..length).map(|_| rng.random()));
            let mut frame = Frame { header, payload }.to_vec(STATION);
            match (turn, rng.random_range(0..4)) {
                (6, 0) => frame[50] ^= 1,
                (6, 1) => frame[..14].fill(rng.random_range(3..5)),
                (6, 2) => frame.truncate(40),
                _ => {}
            }
            cycle += *[0, 3, 40, 400].choose(&mut rng).unwrap();
            frames.push((cycle, port, frame));
        }
    }
    frames
}

/// What leaves each port, with its cycle, and then the counters.
type Outcome = ([Vec<(u64, Vec<u8>)>; 4], String);

fn run(mut card: impl Datapath, seed: u64) -> Outcome {
    let frames = if seed.is_multiple_of(2) {
        traffic(seed)
    } else {
        overload(seed)
    };
    program(&mut card);
    let origin = card.cycle();
    for (cycle, port, frame) in frames {
        while card.cycle() < origin + cycle {
            card.tick();
        }
        card.feed(port, frame);
    }
    while card.next_busy_cycle().is_some() {
        card.tick();
    }
    let mut ports = [const { Vec::new() }; 4];
    while let Some(sent) = card.poll_sent() {
        ports[usize::from(sent.port)].push((sent.cycle - origin, sent.frame));
    }
    (ports, format!("{:?}", card::counters(&mut card).unwrap()))
}

/// The same traffic in an eighth of the time, beside a flood of other traffic and of forwarded frames, so that queues fill.
fn overload(seed: u64) -> Vec<(u64, u8, Vec<u8>)> {
    let mut frames = traffic(seed);
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    for (cycle, port, frame) in &mut frames {
        *cycle /= 8;
        if *port < 3 && rng.random_bool(0.1) {
            *frame = vec![rng.random_range(3..5); rng.random_range(60..=1514)];
        }
    }
    for round in 0..200 {
        let forwarded = direct_copy(round, rng.random_range(0..=180));
        frames.push((10 * u64::from(round), 3, forwarded));
        frames.push((
            25 * u64::from(round),
            1,
            vec![3; rng.random_range(60..=1514)],
        ));
    }
    frames.sort_by_key(|frame| frame.0);
    frames
}

fn direct_copy(round: u32, words: usize) -> Vec<u8> {
    let header = Header {
        group: GROUP,
        sender: Label(11),
        round,
        op: Op::Copy,
        element: Element::U8,
        marked: false,
        mismatch: false,
    };
    let payload = &vec![0; 8 * words];
    Frame { header, payload }.to_vec(STATION)
}

#[test]
fn the_model_sends_the_same_frames_in_the_same_cycles_and_counts_alike() {
    for seed in 0..8 {
        let (rtl, model) = (run(Card::default(), seed), run(CardModel::default(), seed));
        for (port, (rtl, model)) in rtl.0.iter().zip(&model.0).enumerate() {
            // Port 3 gets only results, of which an overload leaves few.
            assert!(rtl.len() >= if port == 3 && seed % 2 == 1 { 1 } else { 20 });
            for (index, (rtl, model)) in rtl.iter().zip(model).enumerate() {
                assert_eq!(rtl, model, "seed {seed}, port {port}, frame {index}");
            }
            assert_eq!(rtl.len(), model.len());
        }
        assert_eq!(rtl.1, model.1);
    }
}
