//! Named topologies and topology files.

use netfold_planning::Topology;

const STAR: &str = include_str!("../../../examples/star.toml");

#[test]
fn a_tree_has_the_least_diameter() {
    let most_hosts = [4, 6, 12, 18, 36, 54, 108, 162, 324, 486, 972, 1458];
    for hosts in (1..=170).chain([972, 973, 1024]) {
        let topology = Topology::load(&format!("tree:{hosts}")).unwrap();
        assert_eq!(topology.hosts().len(), hosts);
        let least = 1 + most_hosts.iter().position(|&most| hosts <= most).unwrap();
        assert_eq!(topology.nodes_across(hosts), least, "tree:{hosts}");
    }
}

#[test]
fn ranks_fill_hosts_in_blocks() {
    let star = Topology::load("star:3").unwrap();
    assert_eq!(star.place(2), [0, 1]);
    assert_eq!(star.place(7), [0, 0, 0, 1, 1, 2, 2]);
}

#[test]
fn a_file_may_be_saved_as_editors_do() {
    let clean = Topology::from_toml(STAR).unwrap();
    for text in [
        format!("\u{feff}{STAR}"),
        STAR.replace('\n', "\r\n"),
        STAR.replace("sume:0", " sume : 0 "),
    ] {
        assert_eq!(Topology::from_toml(&text).unwrap(), clean);
    }
}

#[test]
fn a_mistake_names_its_place_and_its_fix() {
    for (from, to, words) in [
        ("version = 1", "", "put `version = 1`"),
        ("version = 1", "version = 2", "reads version 1"),
        ("[[card]]", "[[cards]]", "line 10"),
        (
            "[[link]]",
            "[[link]]\nrate = '10GB'",
            "line 14: \"10GB\" will not do: give bits a second",
        ),
        (
            "[[link]]",
            "[[link]]\ndelay = '5'",
            "line 14: \"5\" will not do: give a time of up to 1ms",
        ),
        ("sume:1", "sume:4", "line 17: `sume:4` is not a port"),
        ("sume:1", "sume:0", "line 17: `sume:0` is cabled twice"),
        ("sume:1", "SUME:1", "\"SUME\": write `sume`"),
        ("sume:1", "smue:1", "line 17: nothing is named \"smue\""),
        (
            "\"left\", \"sume:0\"",
            "\"left\"",
            "line 14: give a link exactly two",
        ),
        ("\"sume:0\"", "\"right\"", "line 14: two hosts are linked"),
        (
            "\"left\", ",
            "\"sume:2\", ",
            "line 14: a card is linked to itself",
        ),
        (
            "\"left\", ",
            "\"sume:dma\", ",
            "line 14: only a host can be on a dma",
        ),
        (
            "name = \"right\"",
            "name = \"left\"",
            "line 8: `left` is named twice",
        ),
        (
            "name = \"right\"",
            "name = \"a b\"",
            "line 8: \"a b\" is not a name",
        ),
        (
            "[[card]]",
            "[[host]]\nname = \"x\"\n[[card]]",
            "line 11: host `x` has no link",
        ),
        (
            "[[link]]",
            "[[card]]\nname = \"x\"\n[[link]]",
            "line 14: no path joins card `x`",
        ),
    ] {
        let error = Topology::from_toml(&STAR.replacen(from, to, 1)).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn named_topologies_have_their_shapes_and_are_files_too() {
    for (name, hosts, switches, cables, across) in [
        ("ring:1", 1, 0, 0, 1),
        ("ring:2", 2, 0, 1, 2),
        ("ring:7", 7, 0, 7, 4),
        ("Torus:4X3", 12, 0, 24, 4),
        ("torus:2x2", 4, 0, 4, 3),
        ("hypercube:4", 16, 0, 32, 5),
        ("openflow:9", 9, 1, 9, 3),
        ("fattree:6", 54, 45, 162, 7),
        ("leafspine:4x3x2", 12, 6, 12 + 8, 5),
        ("Leaf-Spine:1X2X1", 2, 2, 3, 3),
        ("dragonfly:5x4x2", 40, 20, 40 + 5 * 6 + 10, 6),
        ("dragonfly:1x1x1", 1, 1, 1, 1),
    ] {
        let topology = Topology::load(name).unwrap();
        let sizes = [
            topology.hosts().len(),
            topology.switches().len(),
            topology.cable_ends().count() - hosts,
        ];
        assert_eq!(
            (sizes, topology.nodes_across(hosts)),
            ([hosts, switches, cables], across),
            "{name}"
        );
        assert_eq!(
            Topology::from_toml(&topology.description().to_string()).unwrap(),
            topology
        );
    }
}

#[test]
fn a_mistake_about_a_switch_names_its_fix() {
    let text = Topology::load("fattree:2")
        .unwrap()
        .description()
        .to_string();
    for (from, to, words) in [
        ("s0:1", "s0:0", "write its number"),
        (
            "0000000000000002",
            "0x1",
            "switch `s1` has another's datapath",
        ),
        ("0000000000000002", "two", "hexadecimal digits"),
    ] {
        let error = Topology::from_toml(&text.replacen(from, to, 1)).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_shape_that_is_wrong_or_too_large_is_refused_at_once() {
    for (name, words) in [
        ("leafspine:4x8", "write leafspine:LEAVESxHOSTSxSPINES"),
        ("dragonfly:0x2x2", "write dragonfly:GROUPSxSWITCHESxHOSTS"),
        (
            "leafspine:1000x1000x1",
            "1000000 hosts, and the most is 16384",
        ),
        ("leafspine:1000x1x1000", "1000000 links between switches"),
        ("dragonfly:4000x1x1", "4000 links on one switch"),
        ("dragonfly:999999x999999x999999", "hosts"),
    ] {
        let error = Topology::load(name).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_dragonfly_s_switches_share_the_links_between_groups() {
    let topology = Topology::load("dragonfly:5x4x2").unwrap();
    let mut switches = topology.cards().len()..topology.nodes();
    assert!(switches.all(|switch| topology.cables(switch).len() == 2 + 3 + 1));
}
