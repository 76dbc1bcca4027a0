//! Topologies and plans with a plain switch.

use netfold_planning::{Allocator, PlanRequest, Planner, Schedule, Topology};
use netfold_wire::control::{FoldScope, WindowWidth};

const EXAMPLE: &str = include_str!("../../../examples/attached.toml");

#[test]
fn a_topology_prints_as_a_file_that_loads_the_same() {
    let named = ["attached:5", "Attached: 5 : Flooding"].map(|name| Topology::load(name).unwrap());
    assert_ne!(named[0], named[1]);
    for topology in named.into_iter().chain(Topology::from_toml(EXAMPLE)) {
        assert!(topology.plain_switch().is_some() && topology.switches().is_empty());
        assert_eq!(
            Topology::from_toml(&topology.description().to_string()),
            Ok(topology)
        );
    }
}

#[test]
fn a_link_without_a_port_leaves_the_named_ports_free() {
    let topology =
        Topology::from_toml(&EXAMPLE.replace(r#""n2", "lan""#, r#""n2", "lan:1""#)).unwrap();
    let ports = topology.hosts()[..3].iter().map(|host| host.port.number);
    assert_eq!(Vec::from_iter(ports), [2, 1, 3]);
}

#[test]
fn a_wrong_file_is_refused_with_the_cause() {
    for (old, new, cause) in [
        (
            r#""n6", "lan""#,
            r#""n6", "right:2""#,
            "every link goes to it",
        ),
        (
            r#""right:1", "lan""#,
            r#""right:dma", "lan""#,
            "only a host can be on a dma port",
        ),
        (
            "false }",
            "false }, { name = 'b' }",
            "remove the other switches",
        ),
        ("false }", "false, datapath = '1' }", "no `datapath`"),
        (
            "openflow = false",
            "snooping = false",
            "add `openflow = false`",
        ),
        (
            r#""right" }"#,
            r#""right" }, { name = "spare" }"#,
            "no path joins card `spare`",
        ),
    ] {
        let error = Topology::from_toml(&EXAMPLE.replace(old, new))
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with("line ") && error.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn plans_pass_the_checker_and_read_back() {
    for hosts in [1, 2, 5, 6, 17, 64] {
        let topology = Topology::load(&format!("attached:{hosts}")).unwrap();
        for fold in [FoldScope::All, FoldScope::Inclusive] {
            let schedule = Planner::default()
                .plan_alone(&topology, hosts, fold)
                .unwrap()
                .schedule;
            schedule.check(&topology, fold).unwrap();
            if fold == FoldScope::All {
                assert_eq!(schedule.cells.len(), (hosts - 1).div_ceil(3).max(1));
                let read = Schedule::from_json(&schedule.to_json(&topology), &topology).unwrap();
                assert_eq!(read.forwards, schedule.forwards);
            }
        }
    }
}

#[test]
fn a_result_cannot_go_to_a_card_and_to_hosts() {
    let text = r#"{"version": 1,
        "members": [{"name": "n1", "host": "n1", "result": "sum"}, {"name": "n2", "host": "n2", "result": "copy"}],
        "cells": [{"name": "sum", "card": "left", "inputs": [{"sender": "n1"}, {"sender": "n2"}]},
                  {"name": "copy", "card": "right", "inputs": [{"sender": "sum"}]}]}"#;
    let error = Schedule::from_json(text, &Topology::from_toml(EXAMPLE).unwrap()).unwrap_err();
    assert!(
        error.to_string().contains("to one card, or to hosts"),
        "{error}"
    );
}

/// The windows that groups on all hosts get, one after another, until the card is full.
fn windows(hosts: usize, width: WindowWidth) -> Vec<u16> {
    let topology = &Topology::load(&format!("attached:{hosts}")).unwrap();
    let (mut room, hosts) = (Allocator::new(topology), &Vec::from_iter(0..hosts));
    let next = || {
        let request = PlanRequest {
            topology,
            room: &room,
            hosts,
            fold: FoldScope::All,
        };
        let plan = Planner::default().plan(request).unwrap();
        Some(room.allocate(&plan.schedule, 0, width).ok()?.window)
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn windows_shrink_as_groups_crowd_the_card() {
    assert_eq!(windows(64, WindowWidth::Narrow), [4, 4, 2, 1, 1]);
    assert_eq!(windows(64, WindowWidth::Wide), [8, 2, 1, 1]);
    assert_eq!(windows(16, WindowWidth::Narrow).len(), 14);
}
