//! A byte that picks a topology, and then one event a line.
//!
//! | Line | Event |
//! |---|---|
//! | `m`, a client, JSON | A message, to the controller or to an agent, whichever can read it |
//! | `d`, a client | It disconnects |
//! | `t`, a count | Ticks pass |
//! | `p` | The controller starts to patrol its links, or stops |
//! | `c`, a card, a port | The port goes deaf, or hears again |
//! | `r`, and up to twice: a card, a rule, a bit | The controller restarts, with those bits flipped |
//!
//! A small key stands for a group that was opened, and a small label for a seat that was taken.
//! Messages survive being written again, a restart keeps sound groups, the controller knows how many
//! rules each card holds, and all room is free once the clients have gone.

mod imitation;

use std::fmt::Debug;

use netfold_controller::agent::{Agent, Board, Family};
use netfold_controller::openflow::Model;
use netfold_controller::{Client, Controller, Service};
use netfold_planning::Topology;
use netfold_wire::control::{FoldScope, Reply, Request, Status, WindowWidth};
use netfold_wire::handshake::{self, Handshake};
use netfold_wire::tables::{RULES, SLOTS};
use netfold_wire::{Label, agent};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::imitation::Imitation;

const TOPOLOGIES: [&str; 4] = ["star:4", "tree:5", "ring:4", "openflow:4"];
const CLIENTS: u8 = 4;
/// Longer than an adopted group waits for its holders.
const LAST_TICKS: usize = 100;
/// Keeps the longest input far from the time that counts as a hang.
const MOST_EVENTS: usize = 100;

struct Testbed {
    topology: Topology,
    cards: Vec<Imitation>,
    switches: Vec<Model>,
    starts: u64,
}

impl Testbed {
    fn start(&mut self) -> Controller<Imitation> {
        let (cards, switches) = (self.cards.clone(), self.switches.clone());
        let mut controller = Controller::new(self.topology.clone(), cards, switches).unwrap();
        self.starts += 1;
        controller.seed(self.starts);
        controller
    }

    fn card(&self, byte: u8) -> &Imitation {
        &self.cards[usize::from(byte) % self.cards.len()]
    }

    fn garble(&self, [card, rule, bit]: [u8; 3]) {
        let mut state = self.card(card).state();
        let count = state.rules().count().max(1);
        if let Some(words) = state.rules().nth(usize::from(rule) % count) {
            words[usize::from(bit / 32) % words.len()] ^= 1 << (bit % 32);
        }
    }

    fn status(&self, controller: &mut Controller<Imitation>) -> Status {
        let Reply::Status(status) = controller.handle_request(Client(0), Request::Status) else {
            panic!("the controller gave no status");
        };
        for (card, status) in self.cards.iter().zip(&status.cards) {
            assert_eq!(card.state().rules().count(), RULES - status.free_rules);
        }
        status
    }
}

/// What the controller has told its clients.
#[derive(Default)]
struct Known {
    keys: Vec<u64>,
    labels: Vec<Label>,
}

impl Known {
    fn ask(
        &mut self,
        controller: &mut Controller<Imitation>,
        client: Client,
        mut request: Request,
    ) {
        use Request::*;
        if let Hold { sender, .. } | Stalled { sender, .. } = &mut request {
            *sender = *self.labels.get(sender.0 as usize).unwrap_or(sender);
        }
        if let Join { group, .. }
        | Rest { group, .. }
        | Claim { group, .. }
        | Hold { group, .. }
        | Stalled { group, .. }
        | Release { group } = &mut request
        {
            *group = *self.keys.get(*group as usize).unwrap_or(group);
        }
        match rewritten(controller.handle_request(client, request)) {
            Reply::Opened { group } => self.keys.push(group),
            Reply::Joined(seat) => self.labels.push(seat.sender),
            _ => {}
        }
    }
}

fn rewritten<T: Serialize + DeserializeOwned + PartialEq + Debug>(message: T) -> T {
    let again: T = serde_json::from_slice(&serde_json::to_vec(&message).unwrap()).unwrap();
    assert_eq!(again, message);
    message
}

fn read<T: Serialize + DeserializeOwned + PartialEq + Debug>(json: &[u8]) -> Option<T> {
    serde_json::from_slice(json).ok().map(rewritten)
}

pub fn run(input: &[u8]) {
    let Some((&shape, events)) = input.split_first() else {
        return;
    };
    let topology = Topology::from_name(TOPOLOGIES[usize::from(shape) % TOPOLOGIES.len()]).unwrap();
    let mut testbed = Testbed {
        cards: Vec::from_iter(topology.cards().iter().map(|_| Imitation::new())),
        switches: Vec::from_iter(topology.switches().iter().map(|_| Model::default())),
        topology,
        starts: 0,
    };
    let (mut controller, mut known, mut garbled) = (testbed.start(), Known::default(), false);
    let board = Board::new(Imitation::new(), Family::Plus, 0);
    let mut agent = Agent::new(Default::default(), Some(board), None);
    let client = |byte: u8| Client((byte % CLIENTS).into());

    for event in events.split(|&byte| byte == b'\n').take(MOST_EVENTS) {
        match *event {
            [b'm', who, ref json @ ..] => {
                if let Some(request) = read(json) {
                    known.ask(&mut controller, client(who), request);
                } else if let Some(request) = read(json) {
                    let reply = rewritten(agent.handle_request(client(who), request));
                    let used = matches!(reply, agent::Reply::Value { .. } | agent::Reply::Done);
                    assert!(
                        !used || agent.serves(client(who)),
                        "a stranger used the card"
                    );
                } else {
                    read::<Handshake>(json);
                    read::<Reply>(json);
                    read::<agent::Reply>(json);
                }
            }
            [b'd', who, ..] => {
                controller.handle_disconnect(client(who)).unwrap();
                agent.handle_disconnect(client(who)).unwrap();
                assert!(!controller.serves(client(who)) && !agent.serves(client(who)));
            }
            [b't', count, ..] => (0..count % 16).for_each(|_| drop(controller.handle_tick())),
            [b'p', ..] => controller.patrol ^= true,
            [b'c', card, port, ..] => testbed.card(card).state().deaf ^= 1 << (port % 4),
            [b'r', ref flips @ ..] => {
                let before = testbed.status(&mut controller).groups.len();
                for &flip in flips.as_chunks().0.iter().take(2) {
                    testbed.garble(flip);
                    garbled = true;
                }
                controller = testbed.start();
                let after = testbed.status(&mut controller).groups.len();
                assert!(
                    garbled || after == before,
                    "{after} of {before} were adopted"
                );
            }
            _ => {}
        }
    }

    testbed.status(&mut controller);
    controller.patrol = false;
    testbed.cards.iter().for_each(|card| card.state().deaf = 0);
    (0..CLIENTS).for_each(|who| controller.handle_disconnect(client(who)).unwrap());
    (0..LAST_TICKS).for_each(|_| drop(controller.handle_tick()));
    let status = testbed.status(&mut controller);
    assert!(
        status.groups.is_empty() && status.down.is_empty(),
        "{status:?}"
    );
    for card in status.cards {
        assert_eq!((card.free_slots, card.free_rules), (SLOTS, RULES));
    }
}

fn message(client: u8, message: impl Serialize) -> String {
    format!("m{client}{}\n", serde_json::to_string(&message).unwrap())
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (group, call, address, value) = (0, 1, 0x60, 5);
    let open = |hosts: &[u32], fold, width| {
        let hosts = hosts.into();
        message(
            0,
            Request::Open {
                hosts,
                fold,
                width,
                call,
            },
        )
    };
    let join = |member| message(1, Request::Join { group, member });
    let hold = message(
        2,
        Request::Hold {
            group,
            sender: Label(0),
        },
    );
    let stalled = |sender| {
        let (sender, round, telling) = (Label(sender), 1, true);
        message(
            1,
            Request::Stalled {
                group,
                sender,
                round,
                telling,
            },
        )
    };
    let running = |fold| open(&[0, 1, 2, 3], fold, WindowWidth::Wide) + &join(0) + &join(2);
    let stall = [&stalled(0), &stalled(1), "t1\n"].concat().repeat(2);
    let scripts = [
        [
            message(
                0,
                Handshake::Hello {
                    version: handshake::VERSION,
                },
            ),
            message(0, Handshake::Proof { proof: [7; 32] }),
            message(0, Request::Host { name: "H1".into() }),
            message(0, Reply::Claimed { held: true }),
            message(1, agent::Request::Claim),
            message(1, agent::Request::Write { address, value }),
            message(2, agent::Request::Read { address }),
        ]
        .concat(),
        [
            open(&[0, 3], FoldScope::All, WindowWidth::Spare),
            message(0, Request::Claim { group, call }),
            message(0, Request::Rest { group, call }),
            open(&[0, 3], FoldScope::All, WindowWidth::Wide).repeat(9),
            message(0, Request::Release { group: 1 }),
        ]
        .concat(),
        [
            &running(FoldScope::All),
            "c10\n",
            &stall,
            "t9\nr\n",
            &hold,
            &stall,
        ]
        .concat(),
        [
            &running(FoldScope::Inclusive),
            "p\nc21\nt9\nt9\nd0\nr\n",
            &hold,
        ]
        .concat(),
        // In a star, this gives two members one label.
        running(FoldScope::All) + "r\0\0@\n",
        // Over a switch, this reroutes a group through the place of a stray rule.
        running(FoldScope::Exclusive) + "r`00Y11\n",
        [&running(FoldScope::Exclusive), "r01y\n", &hold, &stall].concat(),
        [
            &running(FoldScope::All),
            "r00Y11Z\n",
            &hold,
            &stall,
            "p\nc10\nt9\nt9\n",
        ]
        .concat(),
    ];
    let on = |shape| {
        scripts
            .iter()
            .map(move |script| format!("{shape}{script}").into_bytes())
    };
    (0..TOPOLOGIES.len()).flat_map(on).collect()
}
