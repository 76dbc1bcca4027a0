use netfold_controller::Topology;

const STAR: &str = include_str!("../../examples/star.toml");

#[test]
fn a_tree_has_the_least_diameter() {
    let most_hosts = [4, 6, 12, 18, 36, 54, 108, 162, 324, 486, 972, 1458];
    for hosts in (1..=170).chain([972, 973, 1024]) {
        let topology = Topology::load(&format!("tree:{hosts}")).unwrap();
        assert_eq!(topology.hosts().len(), hosts);
        let least = 1 + most_hosts.iter().position(|&most| hosts <= most).unwrap();
        assert_eq!(topology.cards_across(), least, "tree:{hosts}");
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
fn a_mistake_names_its_place_and_its_mend() {
    for (from, to, words) in [
        ("version = 1", "", "put `version = 1`"),
        ("version = 1", "version = 2", "reads version 1"),
        ("[[card]]", "[[cards]]", "line 10"),
        ("sume:1", "sume:4", "line 17: `sume:4` is not a port"),
        ("sume:1", "sume:0", "line 17: `sume:0` is cabled twice"),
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
