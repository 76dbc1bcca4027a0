//! The frames that the doctor sends. A probe is stored in a slot, which records the port that the probe came in by.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::time::Duration;

use netfold_planning::topology::CableEnd;
use netfold_wire::control::{MemberConfig, NARROW_WINDOW};
use netfold_wire::frame::{MAX_PAYLOAD, payload_within};
use netfold_wire::registers::{Counter, DMA_PORT, Registers};
use netfold_wire::tables::{Cell, InputRole, Rule, Store};
use netfold_wire::{Label, Station};

use super::Doctor;
use crate::card;

pub(super) const REQUEST: Label = Label(0x7f_fffe);
pub(super) const ALL_PORTS: u8 = (1 << DMA_PORT) - 1;
pub(super) const RESULT: Label = Label(0x7f_ffff);
/// Several probes are sent each time, so that one lost frame is not taken for a dead link.
const PROBES: usize = 3;
const PROBE_TIME: Duration = Duration::from_millis(50);
pub(super) const TEST_ROUNDS: u32 = 16;
const TEST_TIME: Duration = Duration::from_secs(3);

pub(super) fn forward(group: u64, sender: Label, port: u8) -> Rule {
    Rule {
        group,
        sender,
        ports: 1 << port,
        ..Rule::default()
    }
}

/// A rule that stores frames in a cell. With two `inputs` the cell never completes.
pub(super) fn store(group: u64, inputs: u8) -> Rule {
    let cell = Cell {
        base: 0,
        slots: 2 * NARROW_WINDOW,
        inputs,
        emits: RESULT,
    };
    let store = Some(Store {
        cell,
        position: 0,
        role: InputRole::Fold,
    });
    Rule {
        group,
        sender: REQUEST,
        store,
        ..Rule::default()
    }
}

pub(super) fn member_config(group: u64, station: Station) -> MemberConfig {
    MemberConfig {
        group,
        station,
        sender: REQUEST,
        result: RESULT,
        window: NARROW_WINDOW,
        hops: 1,
        first_round: 0,
    }
}

impl Doctor {
    pub(super) fn probe(&mut self) -> io::Result<BTreeMap<CableEnd, CableEnd>> {
        let hosts = self.hosts.keys().cloned().map(CableEnd::Host);
        let ports = self
            .cards
            .keys()
            .flat_map(|card| (0..DMA_PORT).map(|port| CableEnd::Port(card.clone(), port)));
        let mut probed = BTreeMap::new();
        for from in Vec::from_iter(hosts.chain(ports)) {
            // Each probe has its own group key, so that a late probe is not taken for the next.
            let group = rand::random();
            for (name, registers) in &mut self.cards {
                // Should a switch flood a card's probe back to its other ports, those must not forward it again.
                let (rule, deaf) = match &from {
                    CableEnd::Port(card, port) if card == name => {
                        (forward(group, REQUEST, *port), ALL_PORTS & !(1 << port))
                    }
                    _ => (store(group, 2), 0),
                };
                card::attach(registers, 0, deaf)?;
                card::install(registers, &[rule])?;
            }
            self.send_probes(&from, group)?;
            for (name, registers) in &mut self.cards {
                card::remove(registers, &[store(group, 2)])?;
                card::attach(registers, 0, 0)?;
                let slot = card::slot(registers, 0)?;
                if slot.present != 0 && !matches!(&from, CableEnd::Port(card, _) if card == name) {
                    probed.insert(from.clone(), CableEnd::Port(name.clone(), slot.port));
                }
            }
        }
        Ok(probed)
    }

    fn send_probes(&mut self, from: &CableEnd, group: u64) -> io::Result<()> {
        match from {
            CableEnd::Host(name) => {
                let (remote, station) = self.hosts.get_mut(name).expect("it is one of the hosts");
                // No result comes, so the host keeps sending until it gives up.
                if let Err(error) = remote.call(member_config(group, *station), 0, 2 * PROBE_TIME) {
                    self.record(&format!("host {name}"), Err(error));
                }
            }
            CableEnd::Port(name, _) => {
                let registers = self.card(name);
                (0..PROBES).try_for_each(|_| card::emit(registers, group, REQUEST))?;
                std::thread::sleep(PROBE_TIME);
            }
            CableEnd::Switch(..) => {}
        }
        Ok(())
    }

    /// Has a host make an Allreduce whose cell is on the card just beyond the link. `None` if no host can.
    pub(super) fn test(
        &mut self,
        a: &CableEnd,
        b: &CableEnd,
    ) -> io::Result<Option<io::Result<()>>> {
        let Some((host, path)) = self.path(a, b).or_else(|| self.path(b, a)) else {
            return Ok(None);
        };
        let group = rand::random();
        let rules = |(card, entry, exit): Hop| {
            let request = exit.map_or(store(group, 1), |port| forward(group, REQUEST, port));
            (card, vec![request, forward(group, RESULT, entry)])
        };
        let path = Vec::from_iter(path.into_iter().map(rules));
        self.test_collective(&host, REQUEST, &path).map(Some)
    }

    /// Has a host make an Allreduce as `sender`, by the rules of each card on its way. The last card has the cell. The
    /// outer error is a card's, and the inner one is the test's.
    pub(super) fn test_collective(
        &mut self,
        host: &str,
        sender: Label,
        path: &[(String, Vec<Rule>)],
    ) -> io::Result<io::Result<()>> {
        let (last, group) = (&path[path.len() - 1].0, path[0].1[0].group);
        for (name, rules) in path {
            card::install(self.card(name), rules)?;
        }
        let before = self.card(last).read(Counter::Folds.address())?;
        let (remote, station) = self.hosts.get_mut(host).expect("it is one of the hosts");
        let payload = remote
            .interface()
            .map_or(MAX_PAYLOAD, |details| payload_within(details.mtu));
        let bytes = TEST_ROUNDS * payload as u32;
        let config = MemberConfig {
            sender,
            ..member_config(group, *station)
        };
        let answered = remote.call(config, bytes, TEST_TIME);
        let first_round = 2 * TEST_ROUNDS;
        let cause = match matches!(answered, Ok(false))
            && remote
                .call(
                    MemberConfig {
                        first_round,
                        ..config
                    },
                    8,
                    PROBE_TIME,
                )
                .unwrap_or(false)
        {
            true => "only small frames get a result, so an MTU on the way is too small",
            false => "no result came",
        };
        let after = self.card(last).read(Counter::Folds.address())?;
        let folds = after.wrapping_sub(before);
        let mut outcome = answered.and_then(|yes| yes.then_some(()).ok_or(io::Error::other(cause)));
        if outcome.is_ok() && folds != TEST_ROUNDS {
            outcome = Err(io::Error::other(format!(
                "card {last} counted {folds} folds of {TEST_ROUNDS}"
            )));
        }
        for (name, rules) in path {
            card::remove(self.card(name), rules)?;
        }
        Ok(outcome)
    }

    pub(super) fn card(&mut self, name: &str) -> &mut impl Registers {
        self.cards.get_mut(name).expect("it is one of the cards")
    }

    /// The nearest host whose frames can leave by `near` and arrive at `far`, and the cards between.
    fn path(&self, near: &CableEnd, far: &CableEnd) -> Option<(String, Vec<Hop>)> {
        let CableEnd::Port(card, entry) = far else {
            return None;
        };
        let mut seen = vec![card];
        let mut queue = VecDeque::from([(near, vec![(card.clone(), *entry, None)])]);
        while let Some((end, onward)) = queue.pop_front() {
            match end {
                CableEnd::Host(host) => return Some((host.clone(), onward)),
                CableEnd::Switch(..) => {}
                CableEnd::Port(card, _) if seen.contains(&card) => {}
                CableEnd::Port(card, exit) => {
                    seen.push(card);
                    for (from, to) in &self.probed {
                        if let CableEnd::Port(name, entry) = to
                            && name == card
                        {
                            let hop = (card.clone(), *entry, Some(*exit));
                            queue.push_back((from, [&[hop], &onward[..]].concat()));
                        }
                    }
                }
            }
        }
        None
    }
}

/// A card, the port that frames come in by, and the port that they leave by.
type Hop = (String, u8, Option<u8>);
