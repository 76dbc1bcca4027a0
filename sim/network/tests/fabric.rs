//! The controller, the driver's engine and the RTL together, on a clock that the test moves.

use std::time::Duration;

use netfold_controller::openflow::Model;
use netfold_controller::{Client, Controller, Service, card};
use netfold_driver::{Call, CallData, CallSpec, Engine, Tuning};
use netfold_network::live::{self, Network};
use netfold_network::timed::set_up_group;
use netfold_network::{Faults, SharedCard};
use netfold_planning::topology::Port;
use netfold_planning::{Topology, algorithm};
use netfold_wire::Op;
use netfold_wire::codec::{Element, Frame};
use netfold_wire::control::WindowWidth::{self, Narrow, Spare, Wide};
use netfold_wire::control::{FoldScope, GroupDetails, NARROW_WINDOW, Reply, Request, WIDE_WINDOW};
use netfold_wire::registers::{Counter, Registers};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const RING: &str = include_str!("../../../examples/ring.toml");

struct Fabric {
    network: Network,
    controller: Controller<SharedCard>,
    faults: Faults,
    now: Duration,
}

struct Group {
    key: u64,
    members: Vec<(usize, Engine)>,
}

impl Fabric {
    fn new(topology: Topology, faults: Faults) -> Self {
        let network = Network::new(topology.clone(), faults).unwrap();
        let controller =
            Controller::new(topology, network.cards().to_vec(), Vec::<Model>::new()).unwrap();
        let now = Duration::ZERO;
        Self {
            network,
            controller,
            faults,
            now,
        }
    }

    /// Member `i` is client `i`.
    fn open(&mut self, hosts: &[u32], width: WindowWidth) -> Option<Group> {
        let request = Request::Open {
            hosts: hosts.into(),
            fold: FoldScope::All,
            width,
            call: 1,
        };
        let Reply::Opened { group } = self.controller.handle_request(Client(0), request) else {
            return None;
        };
        let join = |(&host, member): (&u32, u32)| {
            let request = Request::Join { group, member };
            match self
                .controller
                .handle_request(Client(member.into()), request)
            {
                Reply::Joined(config) => {
                    let mut stripes = GroupDetails::default();
                    stripes.stripes = self
                        .controller
                        .details(&Reply::Joined(config))
                        .unwrap()
                        .stripes;
                    let tuning = Tuning {
                        join_ahead: false,
                        payload: None,
                    };
                    let engine = Engine::new(config, live::timing(&self.faults), tuning);
                    (host as usize, engine.with_details(&stripes))
                }
                other => panic!("{other:?}"),
            }
        };
        let members = hosts.iter().zip(0..).map(join).collect();
        Some(Group {
            key: group,
            members,
        })
    }

    fn release(&mut self, group: &Group, member: usize) -> Reply {
        let request = Request::Release { group: group.key };
        self.controller
            .handle_request(Client(member as u64), request)
    }

    /// Sums a pattern in which each member has a bit of its own. `lose` sees each frame that a host
    /// sends or receives. Returns how many frames `lose` saw.
    fn allreduce(
        &mut self,
        group: &mut Group,
        count: u64,
        mut lose: impl FnMut(usize) -> bool,
    ) -> usize {
        let pattern =
            |scale: u64| Vec::from_iter((1..=count).flat_map(|i| (i * scale).to_le_bytes()));
        let mut buffers =
            Vec::from_iter((0..group.members.len()).map(|member| pattern(1 << member)));
        let mut calls = Vec::from_iter(buffers.iter_mut().map(|b| {
            Call::new(
                CallSpec::fold(Op::Sum, Element::U64, b.len(), 0..b.len()),
                CallData::InPlace(b),
            )
        }));
        group
            .members
            .iter_mut()
            .zip(&mut calls)
            .for_each(|((_, engine), call)| engine.begin(self.now, call).unwrap());
        let (mut seen, limit) = (0, self.now + Duration::from_secs(60));
        let mut passes = || {
            seen += 1;
            !lose(seen - 1)
        };
        while !group.members.iter().all(|(_, engine)| engine.is_done()) {
            assert!(self.now < limit, "the call never completed");
            self.now += Duration::from_micros(100);
            let arrivals = Vec::from_iter(self.network.poll_arrivals());
            for ((host, engine), call) in group.members.iter_mut().zip(&mut calls) {
                let frames = arrivals
                    .iter()
                    .filter(|(to, _)| to == host)
                    .flat_map(|(_, frames)| frames);
                for frame in frames
                    .filter_map(|bytes| Frame::parse(bytes).ok())
                    .filter(|_| passes())
                {
                    engine.handle_result(self.now, &frame, call).unwrap();
                }
                engine.handle_timeout(self.now);
                let station = engine.config().station;
                while let Some(frame) = engine.poll_frame(self.now, call) {
                    if passes() {
                        self.network
                            .handle_frame(self.now, *host, frame.to_vec(station));
                    }
                }
            }
            while self.network.advance(self.now) {}
        }
        let sum = pattern((1 << buffers.len()) - 1);
        assert!(buffers.iter().all(|buffer| *buffer == sum));
        seen
    }

    /// Has some members begin a Barrier, and returns the findings that the first of them gets after 20 ticks.
    fn stall(&mut self, group: &mut Group, waiting: &[usize]) -> Vec<(String, bool)> {
        let (mut call, mut reported) = (Call::barrier(), Vec::new());
        for &member in waiting {
            group.members[member].1.begin(self.now, &mut call).unwrap();
        }
        for _ in 0..20 {
            self.now += Duration::from_millis(250);
            for &member in waiting.iter().rev() {
                let (host, engine) = &mut group.members[member];
                let (config, round) = (*engine.config(), engine.oldest_round().unwrap());
                engine.handle_timeout(self.now);
                let frame = engine.poll_frame(self.now, &call).unwrap();
                self.network
                    .handle_frame(self.now, *host, frame.to_vec(config.station));
                let (group, sender, telling) =
                    (config.group, engine.stripes().of_round(round), false);
                let request = Request::Stalled {
                    group,
                    sender,
                    round,
                    telling,
                };
                let Reply::Found { findings, .. } =
                    self.controller.handle_request(Client(9), request)
                else {
                    panic!("no findings");
                };
                reported = findings;
            }
            while self.network.advance(self.now) {}
            self.controller.handle_tick();
        }
        reported
            .into_iter()
            .map(|found| (found.message, found.fault))
            .collect()
    }

    fn restart(&mut self, topology: &str) {
        let (topology, cards) = (
            Topology::load(topology).unwrap(),
            self.network.cards().to_vec(),
        );
        self.controller = Controller::new(topology, cards, Vec::<Model>::new()).unwrap();
    }

    fn free_slots(&mut self) -> Vec<usize> {
        let Reply::Status(status) = self.controller.handle_request(Client(0), Request::Status)
        else {
            panic!("no status");
        };
        status.cards.iter().map(|card| card.free_slots).collect()
    }

    fn total(&self, wanted: Counter) -> u32 {
        let counters = self
            .network
            .cards()
            .iter()
            .flat_map(|c| card::counters(&mut c.clone()).unwrap());
        counters
            .filter(|&(counter, _)| counter == wanted)
            .map(|(_, n)| n)
            .sum()
    }
}

fn load_fabric(name: &str) -> Fabric {
    Fabric::new(Topology::load(name).unwrap(), Faults::default())
}

#[test]
fn any_subset_of_hosts_gets_the_right_sum_under_faults() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let faults = Faults {
        loss: 0.1,
        duplicate: 0.1,
        reorder: 0.1,
        corrupt: 0.1,
        seed: 1,
    };
    for topology in [
        Topology::load("tree:20"),
        Topology::load("tree:6"),
        Topology::from_toml(RING),
    ] {
        let topology = topology.unwrap();
        let all = Vec::from_iter(0..topology.hosts().len() as u32);
        let mut fabric = Fabric::new(topology, faults);
        for _ in 0..25 {
            let hosts = Vec::from_iter(
                (0..rng.random_range(1..12)).map(|_| *all.choose(&mut rng).unwrap()),
            );
            let mut group = fabric
                .open(&hosts, *[Narrow, Wide].choose(&mut rng).unwrap())
                .unwrap();
            for _ in 0..3 {
                fabric.allreduce(&mut group, rng.random_range(1..4000), |_| false);
            }
            (0..hosts.len())
                .for_each(|member| assert_eq!(fabric.release(&group, member), Reply::Released));
        }
        assert!(fabric.total(Counter::Repeats) > 0);
    }
}

#[test]
fn the_loss_of_any_one_frame_of_a_host_is_repaired() {
    let mut fabric = load_fabric("tree:8");
    let mut group = fabric.open(&[0, 1, 3, 7], Narrow).unwrap();
    let frames = fabric.allreduce(&mut group, 1000, |_| false);
    assert_eq!(frames, 4 * 6 * 2);
    for lost in 0..frames {
        assert!(fabric.allreduce(&mut group, 1000, |frame| frame == lost) > frames);
    }
}

#[test]
fn a_card_holds_8_wide_groups_or_64_narrow_ones() {
    for (width, window, most) in [(Wide, WIDE_WINDOW, 8), (Narrow, NARROW_WINDOW, 64)] {
        let mut fabric = load_fabric("tree:8");
        let all = Vec::from_iter(0..8);
        let mut groups = Vec::from_iter(std::iter::from_fn(|| fabric.open(&all, width)));
        assert_eq!(groups.len(), most);
        for group in &mut groups {
            assert_eq!(group.members[0].1.config().window, window);
            fabric.allreduce(group, 1, |_| false);
        }
        assert_eq!(fabric.total(Counter::Folds), most as u32 * 4);
    }
}

#[test]
fn windows_for_a_long_round_trip_take_at_most_half_of_a_card() {
    for (round_trip, larger) in [(50, &[64, 64][..]), (100, &[128]), (10_000_000, &[128])] {
        let mut fabric = load_fabric("star:2");
        fabric.controller.round_trip = Duration::from_micros(round_trip);
        let mut groups = Vec::from_iter(std::iter::from_fn(|| fabric.open(&[0, 1], Wide)));
        let windows = Vec::from_iter(
            groups
                .iter()
                .map(|group| group.members[0].1.config().window),
        );
        assert_eq!(windows, [larger, &[WIDE_WINDOW; 4]].concat());
        fabric.allreduce(&mut groups[0], 180 * 300, |frame| frame % 97 == 96);
        assert_eq!(fabric.total(Counter::Folds), 300);
    }
}

#[test]
fn a_group_lasts_until_its_last_holder_has_gone() {
    let mut fabric = load_fabric("star:2");
    let mut groups = Vec::from_iter(std::iter::from_fn(|| fabric.open(&[0, 1], Wide)));
    assert!(matches!(
        fabric.release(&groups[0], 5),
        Reply::Refused { .. }
    ));
    fabric.controller.handle_disconnect(Client(0)).unwrap();
    assert!(fabric.open(&[0], Narrow).is_none());
    fabric.allreduce(&mut groups[0], 1, |_| false);
    assert_eq!(fabric.release(&groups[0], 1), Reply::Released);
    // A card with few free slots gives a narrower window, not a refusal.
    let windows =
        [Narrow, Wide].map(|w| fabric.open(&[0], w).unwrap().members[0].1.config().window);
    assert_eq!(windows, [NARROW_WINDOW, WIDE_WINDOW / 2]);
}

#[test]
fn other_traffic_is_switched_and_never_loops() {
    let topology = Topology::from_toml(RING).unwrap();
    let mut fabric = Fabric::new(topology.clone(), Faults::default());
    for (from, to) in (0..4).flat_map(|from| (0..5).map(move |to| (from, to))) {
        let mac = if to == 4 {
            [0xff; 6]
        } else {
            topology.host_station(to).mac
        };
        fabric.network.handle_frame(fabric.now, from, mac.into());
        assert!((0..100).any(|_| !fabric.network.advance(fabric.now)));
        let reached = Vec::from_iter(
            fabric
                .network
                .poll_arrivals()
                .map(|(host, frames)| (host, frames.len())),
        );
        let wanted = (0..4).filter(|&host| host != from && (to == 4 || host == to));
        assert_eq!(reached, Vec::from_iter(wanted.map(|host| (host, 1))));
    }
}

#[test]
fn groups_that_only_want_spare_room_leave_half_of_it() {
    let mut fabric = load_fabric("star:2");
    let groups = std::iter::from_fn(|| fabric.open(&[0, 1], Spare));
    let windows = Vec::from_iter(groups.map(|group| group.members[0].1.config().window));
    assert_eq!(
        windows,
        [&[WIDE_WINDOW; 4][..], &[NARROW_WINDOW; 32]].concat()
    );
}

#[test]
fn only_a_group_whose_holders_all_rest_gives_way_and_they_all_hear_of_it() {
    let mut fabric = load_fabric("star:2");
    let groups = Vec::from_iter(std::iter::from_fn(|| fabric.open(&[0, 1], Narrow)));
    let group = groups[9].key;
    let mut ask = |client, request| fabric.controller.handle_request(Client(client), request);
    let (hosts, width) = (vec![0], Narrow);
    let open = |call| Request::Open {
        hosts: hosts.clone(),
        fold: FoldScope::All,
        width,
        call,
    };
    for (client, request) in [
        (0, Request::Rest { group, call: 1 }),
        (0, Request::Claim { group, call: 2 }),
        (1, Request::Rest { group, call: 1 }),
        (0, Request::Rest { group, call: 2 }),
    ] {
        ask(client, request);
        assert!(matches!(ask(7, open(100)), Reply::NoRoom { .. }));
    }
    ask(1, Request::Rest { group, call: 2 });
    assert!(matches!(ask(7, open(1)), Reply::NoRoom { .. }));
    assert!(matches!(ask(7, open(2)), Reply::Opened { .. }));
    for client in 0..2 {
        assert_eq!(
            ask(client, Request::Claim { group, call: 3 }),
            Reply::Claimed { held: false }
        );
    }
}

#[test]
fn a_stall_tells_a_late_rank_from_a_dead_rank_link_or_card() {
    let check = |waiting: &[usize], inject: fn(&mut Fabric), words: &str, fault| {
        let mut fabric = load_fabric("ring:3");
        let mut group = fabric.open(&[0, 1], Narrow).unwrap();
        fabric.allreduce(&mut group, 1, |_| false);
        inject(&mut fabric);
        let reported = fabric.stall(&mut group, waiting);
        assert!(
            matches!(&reported[..], [(message, is)] if message.contains(words) && *is == fault),
            "{words}: {reported:?}"
        );
    };
    const fn port(node: usize, number: u16) -> Port {
        Port { node, number }
    }
    check(&[0], |_| {}, "host h1 is late", false);
    check(
        &[0],
        |f| f.network.cut(&[port(1, 4)]),
        "host h1 is late",
        false,
    );
    check(
        &[0],
        |f| f.controller.handle_disconnect(Client(1)).unwrap(),
        "host h1 has died",
        true,
    );
    check(
        &[0, 1],
        |f| f.network.cut(&[port(1, 4)]),
        "host h1 is sending, but its frames do not reach card",
        true,
    );
    check(&[0, 1], |_| {}, "host h0 gets no result, though card", true);
    let cut_off = |f: &mut Fabric| f.network.cut(&[port(0, 0), port(0, 1)]);
    check(
        &[0, 1],
        cut_off,
        "is dead, and the group cannot go round",
        true,
    );
    let reset = |f: &mut Fabric| {
        let station = Topology::load("ring:3").unwrap().card_station(0);
        for card in f.network.cards() {
            card::identify(&mut card.clone(), station).unwrap();
        }
    };
    check(&[0, 1], reset, "has lost its rules", true);
}

#[test]
fn a_new_controller_finds_the_late_rank_in_every_stripe() {
    for stripe in 0..3 {
        let mut fabric = load_fabric("ring:3");
        fabric.controller.planner.algorithm = Some(&netfold_planning::algorithm::Striped);
        let mut group = fabric.open(&[2, 0, 1], Wide).unwrap();
        fabric.restart("ring:3");
        for (client, (_, engine)) in (0..).zip(&group.members) {
            let (group, sender) = (group.key, engine.config().sender);
            let reply = fabric
                .controller
                .handle_request(Client(client), Request::Hold { group, sender });
            assert_eq!(reply, Reply::Held);
        }
        (0..3 + stripe).for_each(|_| _ = fabric.allreduce(&mut group, 1, |_| false));
        // Each card has merged every round, and folded those of its own stripe.
        let folds = fabric
            .network
            .cards()
            .iter()
            .map(|card| card.clone().read(Counter::Folds.address()).unwrap());
        assert_eq!(
            Vec::from_iter(folds),
            [stripe > 1, false, stripe > 0].map(|more| 4 + stripe + u32::from(more))
        );
        let Reply::Status(status) = fabric.controller.handle_request(Client(9), Request::Status)
        else {
            panic!("no status");
        };
        assert_eq!(status.groups[0].hosts, ["h0", "h1", "h2"]);
        assert_eq!(
            fabric.stall(&mut group, &[0, 1]),
            [("host h1 is late".into(), false)]
        );
    }
}

#[test]
fn a_new_controller_keeps_the_groups_whose_holders_come_back() {
    let mut fabric = load_fabric("star:3");
    let [mut kept, mut left, halved] = [(); 3].map(|()| fabric.open(&[2, 0], Wide).unwrap());
    let mut card = fabric.network.cards()[0].clone();
    let rules = card::rules(&mut card).unwrap();
    let member = rules
        .iter()
        .find(|rule| rule.group == halved.key && rule.store.is_some());
    card::remove(&mut card, &[*member.unwrap()]).unwrap();

    fabric.restart("star:3");
    assert_eq!(fabric.free_slots(), [512 - 2 * 64]);
    let mut hold = |group: &Group| {
        let (group, sender) = (group.key, group.members[1].1.config().sender);
        fabric
            .controller
            .handle_request(Client(1), Request::Hold { group, sender })
    };
    assert_eq!(hold(&kept), Reply::Held);
    assert!(matches!(hold(&halved), Reply::Refused { .. }));
    let mut others = Vec::from_iter(std::iter::from_fn(|| fabric.open(&[0, 2], Wide)));
    assert_eq!(others.len(), 6);
    for group in others.iter_mut().chain([&mut kept, &mut left]) {
        fabric.allreduce(group, 3000, |_| false);
    }
    for (ticks, free) in [(79, 0), (1, 64)] {
        (0..ticks).for_each(|_| drop(fabric.controller.handle_tick()));
        assert_eq!(fabric.free_slots(), [free]);
    }
    fabric.allreduce(&mut kept, 1, |_| false);
    assert_eq!(fabric.release(&kept, 1), Reply::Released);
    assert_eq!(fabric.free_slots(), [2 * 64]);
}

#[test]
fn ten_thousand_groups_leave_no_rule_and_no_slot_behind() {
    let mut fabric = load_fabric("star:2");
    for _ in 0..10_000 {
        fabric.open(&[0, 1], Narrow).unwrap();
        (0..2).for_each(|client| fabric.controller.handle_disconnect(Client(client)).unwrap());
    }
    assert_eq!(fabric.free_slots(), [512]);
    assert_eq!(
        card::rules(&mut fabric.network.cards()[0].clone()).unwrap(),
        []
    );
}

#[test]
fn a_card_that_only_forwards_keeps_its_rules_though_it_is_late_for_a_restart() {
    let text = r#"
        version = 1
        host = [{ name = "h0" }, { name = "h1" }]
        card = [{ name = "c0" }, { name = "c1" }, { name = "c2" }]
        switch = [{ name = "s0" }]
        link = [
            { ends = ["h0", "c0:0"] }, { ends = ["c0:1", "s0:1"] }, { ends = ["s0:2", "c1:0"] },
            { ends = ["c1:1", "c2:1"] }, { ends = ["h1", "c2:0"] },
        ]"#;
    let topology = Topology::from_toml(text).unwrap();
    let mut cards = Vec::from_iter((0..3).map(|_| SharedCard::default()));
    let switches = vec![Model::default()];
    let mut controller =
        Controller::new(topology.clone(), cards.clone(), switches.clone()).unwrap();
    controller.planner.algorithm = Some(&algorithm::Chain);
    let group = set_up_group(&mut controller, &[0, 1], FoldScope::All).unwrap()[0].group;
    let rules = |card: &mut SharedCard| {
        let rules = card::rules(card).unwrap().into_iter();
        Vec::from_iter(rules.filter(|rule| rule.group == group))
    };
    let before = rules(&mut cards[1]);
    assert!(!before.is_empty() && before.iter().all(|rule| rule.store.is_none()));

    let mut controller =
        Controller::with_missing(topology, cards.clone(), switches, [1].into()).unwrap();
    controller.handle_tick();
    let claim = controller.handle_request(Client(0), Request::Claim { group, call: 1 });
    assert_eq!(claim, Reply::Claimed { held: true });
    assert_eq!(rules(&mut cards[1]).len(), before.len());
}

#[test]
fn a_result_that_is_not_sent_again_has_the_way_of_the_resent_frame_probed() {
    let mut fabric = Fabric::new(Topology::load("ring:3").unwrap(), Faults::default());
    // In a chain without multicast, the middle member has its result from a cell on its own card.
    fabric.controller.planner.algorithm = Some(&algorithm::Chain);
    fabric.controller.planner.multicast = false;
    let mut group = fabric.open(&[0, 1, 2], Narrow).unwrap();
    fabric.allreduce(&mut group, 1, |_| false);
    // From here on the network stands still, so every link that is probed is found dead.
    let config = *group.members[1].1.config();
    for _ in 0..20 {
        let request = Request::Stalled {
            group: group.key,
            sender: config.sender,
            round: config.first_round,
            telling: false,
        };
        fabric.controller.handle_request(Client(1), request);
        fabric.controller.handle_tick();
    }
    let Reply::Status(status) = fabric.controller.handle_request(Client(0), Request::Status) else {
        panic!("the controller has no status");
    };
    assert!(!status.down.is_empty());
}
