//! Fuzzes the controller and the agent. The input is a byte that picks a topology, and then one event a line.
//!
//! | Line | Event |
//! |---|---|
//! | `m`, a client, JSON | A message, to the controller or to an agent, whichever can read it |
//! | `d`, a client | The client disconnects |
//! | `t`, a count | Ticks pass |
//! | `p` | The controller starts to monitor its links, or stops |
//! | `c`, a card, a port | The port stops receiving, or starts again |
//! | `r`, and up to twice: a card, a rule, a bit | The controller restarts, with those bits flipped |
//!
//! A small key stands for a group that was opened, and a small label for a member that joined.
//! Messages must survive a round trip through JSON, a restart must keep undamaged groups, the controller must know
//! how many rules each card holds, and all slots and rules must be free once the clients have gone.

mod mock_card;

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

use self::mock_card::MockCard;

const TOPOLOGIES: [&str; 4] = ["star:4", "tree:5", "ring:4", "openflow:4"];
const CLIENTS: u8 = 4;
/// More ticks than an adopted group waits for its members to reconnect, and than a link that flaps is held down.
const FINAL_TICKS: usize = 130;
/// Keeps the longest input far from the time that counts as a hang.
const MAX_EVENTS: usize = 100;

struct Testbed {
    topology: Topology,
    cards: Vec<MockCard>,
    switches: Vec<Model>,
    starts: u64,
}

impl Testbed {
    fn start(&mut self) -> Controller<MockCard> {
        let (cards, switches) = (self.cards.clone(), self.switches.clone());
        let mut controller = Controller::new(self.topology.clone(), cards, switches).unwrap();
        self.starts += 1;
        controller.seed(self.starts);
        controller
    }

    fn card(&self, byte: u8) -> &MockCard {
        &self.cards[usize::from(byte) % self.cards.len()]
    }

    fn flip_rule_bit(&self, [card, rule, bit]: [u8; 3]) {
        let mut state = self.card(card).state();
        let count = state.rules().count().max(1);
        if let Some(words) = state.rules().nth(usize::from(rule) % count) {
            words[usize::from(bit / 32) % words.len()] ^= 1 << (bit % 32);
        }
    }

    fn status(&self, controller: &mut Controller<MockCard>) -> Status {
        let Reply::Status(status) = controller.handle_request(Client(0), Request::Status) else {
            panic!("the controller gave no status");
        };
        for (card, status) in self.cards.iter().zip(&status.cards) {
            assert_eq!(card.state().rules().count(), RULES - status.free_rules);
        }
        status
    }
}

/// The group keys and sender labels that the controller has given its clients.
#[derive(Default)]
struct IssuedIds {
    keys: Vec<u64>,
    labels: Vec<Label>,
}

impl IssuedIds {
    fn request(
        &mut self,
        controller: &mut Controller<MockCard>,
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
        match round_trip(controller.handle_request(client, request)) {
            Reply::Opened { group } => self.keys.push(group),
            Reply::Joined(config) => self.labels.push(config.sender),
            _ => {}
        }
    }
}

fn round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug>(message: T) -> T {
    let again: T = serde_json::from_slice(&serde_json::to_vec(&message).unwrap()).unwrap();
    assert_eq!(again, message);
    message
}

fn parse<T: Serialize + DeserializeOwned + PartialEq + Debug>(json: &[u8]) -> Option<T> {
    serde_json::from_slice(json).ok().map(round_trip)
}

pub fn run(input: &[u8]) {
    let Some((&shape, events)) = input.split_first() else {
        return;
    };
    let topology = Topology::from_name(TOPOLOGIES[usize::from(shape) % TOPOLOGIES.len()]).unwrap();
    let mut testbed = Testbed {
        cards: Vec::from_iter(topology.cards().iter().map(|_| MockCard::new())),
        switches: Vec::from_iter(topology.switches().iter().map(|_| Model::default())),
        topology,
        starts: 0,
    };
    let (mut controller, mut issued, mut corrupted) =
        (testbed.start(), IssuedIds::default(), false);
    let board = Board::new(MockCard::new(), Family::Plus, 0);
    let mut agent = Agent::new(Default::default(), Some(board), None);
    let client = |byte: u8| Client((byte % CLIENTS).into());

    for event in events.split(|&byte| byte == b'\n').take(MAX_EVENTS) {
        match *event {
            [b'm', who, ref json @ ..] => {
                if let Some(request) = parse(json) {
                    issued.request(&mut controller, client(who), request);
                } else if let Some(request) = parse(json) {
                    let reply = round_trip(agent.handle_request(client(who), request));
                    let used = matches!(reply, agent::Reply::Value { .. } | agent::Reply::Done);
                    assert!(
                        !used || agent.serves(client(who)),
                        "a stranger used the card"
                    );
                } else {
                    parse::<Handshake>(json);
                    parse::<Reply>(json);
                    parse::<agent::Reply>(json);
                }
            }
            [b'd', who, ..] => {
                controller.handle_disconnect(client(who)).unwrap();
                agent.handle_disconnect(client(who)).unwrap();
                assert!(!controller.serves(client(who)) && !agent.serves(client(who)));
            }
            [b't', count, ..] => (0..count % 16).for_each(|_| drop(controller.handle_tick())),
            [b'p', ..] => controller.patrol ^= true,
            [b'c', card, port, ..] => testbed.card(card).state().silent_ports ^= 1 << (port % 4),
            [b'r', ref flips @ ..] => {
                let before = testbed.status(&mut controller).groups.len();
                for &flip in flips.as_chunks().0.iter().take(2) {
                    testbed.flip_rule_bit(flip);
                    corrupted = true;
                }
                controller = testbed.start();
                let after = testbed.status(&mut controller).groups.len();
                assert!(
                    corrupted || after == before,
                    "{after} of {before} were adopted"
                );
            }
            _ => {}
        }
    }

    testbed.status(&mut controller);
    controller.patrol = false;
    testbed
        .cards
        .iter()
        .for_each(|card| card.state().silent_ports = 0);
    (0..CLIENTS).for_each(|who| controller.handle_disconnect(client(who)).unwrap());
    (0..FINAL_TICKS).for_each(|_| drop(controller.handle_tick()));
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
        // In a star, this bit flip gives two members one label.
        running(FoldScope::All) + "r\0\0@\n",
        // Over a switch, these bit flips reroute a group through the table entry of a stray rule.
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
