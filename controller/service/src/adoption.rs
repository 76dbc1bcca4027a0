//! Reads a group's schedule back from its rules, for a controller that has restarted.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use netfold_planning::schedule::{Cell, Forward, Input, Member, Schedule, Sender};
use netfold_planning::topology::{Peer, Port};
use netfold_planning::{Placement, Topology};
use netfold_wire::Label;
use netfold_wire::tables::{self, InputRole, MemberRecord};

/// Rebuilds a group from the rules that were `found`. The members and the stripes are in no particular order, and
/// OpenFlow switches' forwards are missing. `None` if the group was half written or half removed.
pub fn rebuild(topology: &Topology, found: &Placement) -> Option<(Schedule, Placement)> {
    let (schedule, placement) = rebuild_in_order(topology, found, None)?;
    match schedule.order_by_stripe() {
        Some(order) => rebuild_in_order(topology, found, Some(&order)),
        None => Some((schedule, placement)),
    }
}

/// `order` permutes the members, from the order in which their rules are found.
fn rebuild_in_order(
    topology: &Topology,
    found: &Placement,
    order: Option<&[usize]>,
) -> Option<(Schedule, Placement)> {
    let rules = found.without_caches().rules;
    let on_cards =
        || (rules.iter()).flat_map(|(&card, rules)| rules.iter().map(move |r| (card, r)));
    let records = Vec::from_iter(on_cards().filter_map(|(_, rule)| MemberRecord::from_rule(rule)));
    if records
        .iter()
        .any(|record| record.host >= topology.hosts().len())
    {
        return None;
    }
    let all = || on_cards().filter(|(_, rule)| MemberRecord::from_rule(rule).is_none());
    let host = |node, number: u16| match topology.peer(Port { node, number }) {
        Some(Peer::Host(host)) => Some(host),
        _ => None,
    };

    let cells: BTreeMap<Label, (usize, tables::Cell)> = all()
        .filter_map(|(card, rule)| Some((rule.store?.cell.emits, (card, rule.store?.cell))))
        .collect();
    let mut members: Vec<(Label, usize)> = all()
        .filter_map(|(card, rule)| Some((rule.sender, host(card, rule.from_host?.into())?)))
        .chain(records.iter().map(|record| (record.sender, record.host)))
        .collect();
    if let Some(order) = order {
        members = order.iter().map(|&index| members[index]).collect();
    }
    let senders: HashMap<Label, Sender> = (members.iter().zip(0..))
        .map(|(member, index)| (member.0, Sender::Member(index)))
        .chain((cells.keys().zip(0..)).map(|(&label, index)| (label, Sender::Cell(index))))
        .collect();
    if senders.len() != members.len() + cells.len() {
        return None;
    }

    let (mut forwards, mut results) = (Vec::new(), HashMap::new());
    let mut inputs = Vec::from_iter(cells.values().map(|(_, c)| vec![None; c.inputs.into()]));
    for (node, rule) in all() {
        let sender = *senders.get(&rule.sender)?;
        // Only direct copies leave by the port that the sender's own frames come in by.
        let ports = rule.ports & !rule.from_host.map_or(0, |port| 1 << port);
        let ports = Vec::from_iter((0..8).filter(|port| ports >> port & 1 == 1));
        for &port in &ports {
            results.extend(host(node, port).zip(sender.cell()));
        }
        forwards.extend((!ports.is_empty()).then_some(Forward {
            node,
            sender,
            ports,
        }));
        if let Some(store) = rule.store.filter(|store| store.role != InputRole::Ask) {
            let inputs = &mut inputs[senders[&store.cell.emits].cell()?];
            match inputs.get_mut(usize::from(store.position))? {
                Some(Input { or, .. }) => or.push(sender),
                first => {
                    *first = Some(Input {
                        fold: store.role == InputRole::Fold,
                        ..sender.into()
                    })
                }
            }
        }
    }

    let recorded = HashMap::<_, _>::from_iter(records.iter().map(|r| (r.sender, r.result)));
    let member = |&(label, host): &(Label, usize)| {
        let result = match recorded.get(&label) {
            Some(result) => senders.get(result)?.cell()?,
            None => *results.get(&host)?,
        };
        Some(Member { host, result })
    };
    let cell = |(&(card, _), inputs): (&(usize, _), Vec<Option<Input>>)| {
        let inputs = inputs.into_iter().collect::<Option<_>>()?;
        Some(Cell { card, inputs })
    };
    let mut schedule = Schedule {
        members: members.iter().map(member).collect::<Option<_>>()?,
        cells: cells
            .values()
            .zip(inputs)
            .map(cell)
            .collect::<Option<_>>()?,
        forwards,
        names: BTreeMap::new(),
    };
    if topology.plain_switch().is_some() {
        let forwards = plain_switch_forwards(topology, &schedule, &senders)?;
        schedule.forwards.extend(forwards);
    }
    let slots = cells.values().next()?.1.slots;
    let is_regular = |(_, cell): &(usize, tables::Cell)| {
        cell.slots == slots && slots.is_power_of_two() && cell.base.is_multiple_of(slots)
    };
    let placement = Placement {
        window: slots / 2,
        labels: senders
            .iter()
            .map(|(&label, &sender)| (sender, label))
            .collect(),
        rules: found.rules.clone(),
        bases: cells
            .values()
            .map(|(card, cell)| (*card, cell.base))
            .collect(),
        ports: schedule.ports().collect(),
    };
    (!members.is_empty() && slots > 1 && cells.values().all(is_regular))
        .then_some((schedule, placement))
}

/// A plain switch takes each frame to the port in its label, or else to the hosts whose result it is.
fn plain_switch_forwards(
    topology: &Topology,
    schedule: &Schedule,
    senders: &HashMap<Label, Sender>,
) -> Option<Vec<Forward>> {
    let node = topology.nodes() - 1;
    let mut ports = BTreeMap::<_, BTreeSet<_>>::new();
    for (label, &sender) in senders {
        if let Some(to) = label.attached_port() {
            let leads_there =
                |&number: &u16| topology.attached_port(Port { node, number }) == Some(to);
            let mut numbers = topology.neighbours(node).map(|link| link.0);
            ports
                .entry(sender)
                .or_default()
                .insert(numbers.find(leads_there)?);
        }
    }
    for member in &schedule.members {
        let port = topology.hosts()[member.host].port.number;
        ports
            .entry(Sender::Cell(member.result))
            .or_default()
            .insert(port);
    }
    let forward = |(sender, ports)| Forward {
        node,
        sender,
        ports: Vec::from_iter(ports),
    };
    Some(ports.into_iter().map(forward).collect())
}
