//! Stripes behind a switch, links with settings of their own, competing traffic and concurrent jobs.

use netfold_lab::Collective::Allreduce;
use netfold_lab::Row;
use netfold_lab::bench::{Bench, RunOptions, Workload};
use netfold_network::timed::Contention;
use netfold_network::{CardEngine, Recorder};
use netfold_planning::Topology;
use netfold_planning::algorithm::Striped;
use netfold_wire::control::FoldScope;

fn allreduce(topology: Topology) -> Bench {
    Bench::new(topology, Workload::once(Allreduce))
}

fn measure(bench: &Bench, bytes: usize, traffic: f64, jobs: usize, engine: CardEngine) -> Row {
    let mut options = RunOptions::default();
    (options.contention, options.simulator.engine) = (Contention { traffic, jobs }, engine);
    let row = bench
        .measure_with(bytes, options, &Recorder::default(), drop)
        .unwrap();
    assert!(row.verified);
    row
}

#[test]
fn stripes_fold_every_round_once_and_resend_none() {
    let mut bench = allreduce(Topology::load("openflow:8").unwrap());
    bench.planner.algorithm = Some(&Striped);
    bench.tuning.payload = Some(1440);
    let row = measure(&bench, 100 * 1440, 0.0, 1, CardEngine::Rtl);
    // A round takes three cells of its stripe, and a merge cell on each card.
    assert_eq!((row.folds, row.resent), (100 * (3 + 8), 0));
}

/// Two leaves of two hosts, with `keys` on each link that has an end that starts with `end`.
fn leaves_with(end: &str, keys: &str) -> Bench {
    let text = Topology::load("leafspine:2x2x1")
        .unwrap()
        .description()
        .to_string();
    let with_keys =
        |line: &str| match line.starts_with("ends") && line.contains(&format!("\"{end}")) {
            true => format!("{line}\n{keys}\n"),
            false => format!("{line}\n"),
        };
    allreduce(Topology::from_toml(&String::from_iter(text.lines().map(with_keys))).unwrap())
}

#[test]
fn links_that_all_have_their_own_settings_act_as_those_conditions() {
    let mut plain = leaves_with("", "");
    (plain.conditions.link_rate, plain.conditions.cable) = (2_500_000_000, 5_000);
    let mut own = leaves_with("", "rate = '2.5 Gb/s'\ndelay = '5ns'");
    // The planner knows a topology's links, and not the conditions.
    plain.planner.algorithm = Some(&Striped);
    own.planner.algorithm = Some(&Striped);
    for bytes in [8, 16 << 10] {
        let [plain, own] =
            [&plain, &own].map(|bench| measure(bench, bytes, 0.0, 1, CardEngine::Rtl));
        assert_eq!(own, plain);
    }
}

#[test]
fn a_slow_core_slows_the_cards_and_not_the_baseline() {
    let time = |keys, bytes| {
        let mut bench = leaves_with("s2", keys);
        bench.planner.algorithm = Some(&netfold_planning::algorithm::Chain);
        let row = measure(&bench, bytes, 0.0, 1, CardEngine::Model);
        (row.offload, row.host)
    };
    let (plain, far) = (time("", 8), time("delay = '1025ns'", 8));
    // The partial result and the result each cross two links of the core.
    assert!(
        (far.0 - plain.0).abs_diff(4_000_000) <= 20_000 && far.1 == plain.1,
        "{plain:?} {far:?}"
    );
    let (plain, slow) = (time("", 100 * 1440), time("rate = '1G'", 100 * 1440));
    assert!(
        slow.0 > 100 * 1440 * 8_000 && slow.1 == plain.1,
        "{plain:?} {slow:?}"
    );
}

#[test]
fn competing_traffic_slows_a_call_alike_in_the_rtl_and_the_model() {
    for name in ["tree:6", "leafspine:2x2x1", "attached:4"] {
        let bench = allreduce(Topology::load(name).unwrap());
        let quiet = measure(&bench, 128 << 10, 0.0, 1, CardEngine::Model);
        let [rtl, model] = CardEngine::ALL.map(|engine| measure(&bench, 128 << 10, 0.5, 1, engine));
        assert!(
            10 * rtl.offload > 11 * quiet.offload && rtl.host == quiet.host,
            "{name}: {rtl:?}"
        );
        // Each host pays for a send, a receive and the way to and from the wire.
        assert!(rtl.breakdown.host >= 8.0, "{name}: {rtl:?}");
        assert!(
            rtl.offload.abs_diff(model.offload) < rtl.offload / 20,
            "{name}: {rtl:?} {model:?}"
        );
    }
}

#[test]
fn jobs_slow_each_other_only_where_they_share_links() {
    let mut bench = allreduce(Topology::load("openflow:4").unwrap());
    for (ranks, slowdown) in [(2, 1.0..1.01), (4, 1.4..2.2)] {
        bench.ranks = ranks;
        let [one, two] = [1, 2].map(|jobs| measure(&bench, 64 << 10, 0.0, jobs, CardEngine::Rtl));
        assert!(
            slowdown.contains(&(two.offload as f64 / one.offload as f64)),
            "{one:?} {two:?}"
        );
        assert!(two.folds > one.folds);
    }
}

#[test]
fn the_choice_and_the_default_algorithm_follow_a_slow_core() {
    for (keys, bytes) in [
        ("delay = '100us'", 8),
        ("rate = '100M'", 1 << 10),
        ("rate = '1G'", 64 << 10),
    ] {
        let bench = leaves_with("s2", keys);
        let row = measure(&bench, bytes, 0.0, 1, CardEngine::Model);
        let plan = (bench.planner.plan_alone(&bench.topology, 4, FoldScope::All)).unwrap();
        let estimate = plan
            .estimate_on(&bench.topology)
            .unwrap()
            .time(Allreduce, bytes);
        assert!(
            (0.8..1.5).contains(&(estimate as f64 / row.offload as f64)),
            "{keys}: {estimate} {row:?}"
        );
        assert!(!bench.is_chosen(&bench.table().unwrap(), bytes), "{keys}");
    }
    // Only a doubling crosses the core once.
    let far = leaves_with("s2", "delay = '100us'");
    assert_eq!(
        far.planner
            .plan_alone(&far.topology, 4, FoldScope::All)
            .unwrap()
            .by,
        "doubling"
    );
}

#[test]
fn a_fast_link_to_a_host_s_own_card_does_not_speed_the_baseline_up() {
    let host = |keys| measure(&leaves_with("h", keys), 16 << 10, 0.0, 1, CardEngine::Model).host;
    assert_eq!(host("rate = '100G'"), host(""));
    assert!(host("rate = '1G'") > 2 * host(""));
}

#[test]
fn competing_traffic_spreads_over_the_spines() {
    let [one, four] = ["leafspine:2x4x1", "leafspine:2x4x4"].map(|name| {
        let mut bench = allreduce(Topology::load(name).unwrap());
        bench.planner.algorithm = Some(&netfold_planning::algorithm::Tree);
        measure(&bench, 4 << 10, 0.5, 1, CardEngine::Model).offload
    });
    assert!(3 * four < one, "{four} against {one}");
}

#[test]
fn the_default_algorithm_leaves_room_for_other_jobs() {
    let bench = allreduce(Topology::load("openflow:8").unwrap());
    assert!(measure(&bench, 8, 0.0, 8, CardEngine::Model).folds > 8);
}
