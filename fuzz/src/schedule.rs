//! Fuzzes the schedule parser and checker. The input is a schedule's file, for four cards in a square that are all
//! cabled to one switch. Or, to reach the checker more often, the input is a zero, a byte that picks one of the
//! planner's files, and edits of three bytes each.
//!
//! A schedule that passes the checker must print as a file that loads to the same schedule, give each member every
//! input once, and fit the cards.

use std::sync::LazyLock;

use netfold_planning::schedule::Sender;
use netfold_planning::topology::Switch;
use netfold_planning::{Allocator, Planner, Schedule, Topology, algorithm};
use netfold_wire::control::{FoldScope, WindowWidth};
use netfold_wire::tables::{RULES, SLOTS};
use serde_json::Value;

const MAX_EDITS: usize = 8;

static TOPOLOGY: LazyLock<Topology> = LazyLock::new(|| {
    let mut description = Topology::from_name("hypercube:2").unwrap().description();
    let (name, datapath) = ("s0".into(), 1);
    description.switches.push(Switch { name, datapath });
    let links = (0..4).map(|card| [format!("c{card}:2"), format!("s0:{}", card + 1)]);
    description.links.extend(links);
    Topology::from_toml(&description.to_string()).unwrap()
});

/// Each algorithm's schedule as JSON, with forwards and without.
static FILES: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let mut files = Vec::new();
    for (&algorithm, hosts) in algorithm::ALL.iter().flat_map(|a| [(a, 2), (a, 4)]) {
        let planner = Planner {
            algorithm: Some(algorithm),
            ..Planner::default()
        };
        let plan = planner
            .plan_alone(&TOPOLOGY, hosts, FoldScope::All)
            .unwrap();
        let mut file: Value = plan.schedule.to_json(&TOPOLOGY).parse().unwrap();
        files.push(file.clone());
        file["forwards"].take();
        files.push(file);
    }
    files
});

pub fn run(input: &[u8]) {
    let topology = &*TOPOLOGY;
    let text = if let [0, which, edits @ ..] = input {
        let mut file = FILES[usize::from(*which) % FILES.len()].clone();
        for &bytes in edits.as_chunks().0.iter().take(MAX_EDITS) {
            edit(&mut file, bytes);
        }
        file.to_string().into()
    } else {
        String::from_utf8_lossy(input)
    };
    let Ok(schedule) = Schedule::from_json(&text, topology) else {
        return;
    };
    let again = Schedule::from_json(&schedule.to_json(topology), topology);
    assert_eq!(again.as_ref(), Ok(&schedule));
    for stripe in schedule.split() {
        for member in &stripe.members {
            let mut folded = folded(&stripe, Sender::Cell(member.result));
            folded.sort_unstable();
            assert_eq!(folded, Vec::from_iter(0..schedule.size()));
        }
    }
    assert!(
        schedule
            .hops(&schedule.route_trees(topology).unwrap())
            .unwrap()
            > 0
    );
    let mut allocator = Allocator::new(topology);
    let placement = allocator.allocate(&schedule, 1, WindowWidth::Wide).unwrap();
    allocator.release(&placement);
    assert!((0..4).all(|card| allocator.free(card) == (SLOTS, RULES)));
}

/// Shortens or lengthens a list, changes a number or a boolean, or replaces a name with another.
fn edit(file: &mut Value, [high, low, how]: [u8; 3]) -> Option<()> {
    let (mut nodes, how) = (Vec::new(), usize::from(how));
    walk(file, String::new(), &mut nodes);
    let names = Vec::from_iter(nodes.iter().filter(|node| node.1.is_string()));
    let name = names.get(how % names.len().max(1))?.1.clone();
    let pointer = nodes
        .swap_remove(usize::from(u16::from_be_bytes([high, low])) % nodes.len())
        .0;
    match file.pointer_mut(&pointer)? {
        Value::Array(list) if list.is_empty() => {}
        Value::Array(list) if how % 2 == 0 => drop(list.remove(how / 2 % list.len())),
        Value::Array(list) => list.push(list[how / 2 % list.len()].clone()),
        Value::Object(entry) if how % 2 == 0 => drop(entry.insert("answer".into(), name)),
        Value::Object(entry) => drop(entry.insert("or".into(), [name].into())),
        Value::Bool(flag) => *flag ^= true,
        Value::Number(number) => *number = (how % 8).into(),
        other => *other = name,
    }
    Some(())
}

/// Lists a value and all within it, with the JSON pointer of each.
fn walk<'a>(value: &'a Value, pointer: String, nodes: &mut Vec<(String, &'a Value)>) {
    for (index, inner) in value.as_array().into_iter().flatten().enumerate() {
        walk(inner, format!("{pointer}/{index}"), nodes);
    }
    for (key, inner) in value.as_object().into_iter().flatten() {
        walk(inner, format!("{pointer}/{key}"), nodes);
    }
    nodes.push((pointer, value));
}

/// The members whose payloads a sender's frames hold, if each input comes from its last sender.
fn folded(schedule: &Schedule, sender: Sender) -> Vec<usize> {
    match sender {
        Sender::Member(member) => vec![member],
        Sender::Cell(cell) => (schedule.cells[cell].inputs.iter())
            .filter(|input| input.fold)
            .flat_map(|input| folded(schedule, *input.or.last().unwrap_or(&input.sender)))
            .collect(),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let both = |(file, which): (&Value, u8)| [file.to_string().into(), vec![0, which, 0, 0, 0]];
    FILES.iter().zip(0..).flat_map(both).collect()
}
