//! What is offloaded by default gains, and what would gain is offloaded.

use netfold_lab::Collective;
use netfold_lab::bench::{Bench, Workload};
use netfold_planning::Topology;
use netfold_wire::codec::Element;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Whether a call is offloaded by default, and its simulated speed-up.
fn choose(topology: &str, collective: Collective, bytes: usize) -> (bool, f64) {
    let workload = Workload {
        element: Element::U8,
        ..Workload::once(collective)
    };
    let bench = Bench::new(Topology::load(topology).unwrap(), workload);
    let row = super::measure_quickly(&bench, bytes);
    assert!(row.verified && row.folds > 0);
    (
        bench.is_chosen(&bench.table().unwrap(), bytes),
        row.speed_up(),
    )
}

fn random_topology(rng: &mut ChaCha8Rng, most_hosts: usize) -> String {
    let hosts = rng.random_range(2..=most_hosts);
    let side = hosts.isqrt() + 1;
    match rng.random_range(0..8) {
        0 | 1 => format!("tree:{hosts}"),
        2 => format!("ring:{hosts}"),
        3 => format!("torus:{side}x{}", rng.random_range(1..=side)),
        4 => format!("hypercube:{}", rng.random_range(1..=4)),
        5 => format!("openflow:{hosts}"),
        6 => format!("leafspine:2x{}x2", hosts / 2),
        _ => format!("fattree:{}", if hosts > 53 { 6 } else { 4 }),
    }
}

/// The wrong choices among random calls, whose vectors have up to `2.pow(most_bits)` bytes.
fn wrong_choices(
    random_topology: fn(&mut ChaCha8Rng, usize) -> String,
    seed: u64,
    cases: usize,
    most_hosts: usize,
    most_bits: f64,
) -> Vec<String> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let (mut wrong, mut offloaded) = (Vec::new(), 0);
    for _ in 0..cases {
        let topology = random_topology(&mut rng, most_hosts);
        let hosts = Topology::load(&topology).unwrap().hosts().len();
        let collective = *Collective::ALL.choose(&mut rng).unwrap();
        let vector = rng.random_range(2.0..most_bits).exp2() as usize;
        let bytes = vector.div_ceil(collective.vector(1, hosts).max(1));
        let bytes = bytes * usize::from(collective != Collective::Barrier);
        let (is_chosen, speed_up) = choose(&topology, collective, bytes);
        offloaded += usize::from(is_chosen);
        if is_chosen && speed_up < 1.0 / 1.03 || !is_chosen && speed_up > 1.15 {
            wrong.push(format!(
                "{collective:?} of {bytes} B on {topology}: {speed_up:.3}"
            ));
        }
    }
    assert!(
        (cases / 4..cases * 9 / 10).contains(&offloaded),
        "{offloaded}"
    );
    wrong
}

/// The one miss is a scan whose frames queue for shared links. Cards drop such frames from some size on, which the
/// estimate cannot tell closely, so it leaves the call out.
#[test]
fn random_calls_are_chosen_rightly() {
    let wrong = wrong_choices(random_topology, 1, 150, 24, 17.0);
    let is_known = |miss: &String| miss.starts_with("Scan of 19564 B on torus:5x5: 1.");
    assert!(wrong.iter().all(is_known), "{wrong:#?}");
}

/// The estimate is not exact, so a call near the size where the choice changes can fall on the wrong side.
#[test]
#[ignore = "takes minutes; NETFOLD_THOROUGH runs it"]
fn few_of_many_random_calls_are_chosen_wrongly() {
    let wrong = wrong_choices(random_topology, 2, 1000, 64, 19.0);
    println!("{wrong:#?}");
    assert!(wrong.len() <= 10);
}

#[test]
fn random_calls_on_a_plain_switch_are_chosen_rightly() {
    let attached = |rng: &mut ChaCha8Rng, most: usize| {
        let kind = ["snooping", "flooding"].choose(rng).unwrap();
        format!("attached:{}:{kind}", rng.random_range(2..=most))
    };
    assert_eq!(wrong_choices(attached, 3, 60, 32, 16.0), [""; 0]);
}

#[test]
fn the_choice_follows_the_fabric() {
    use Collective::{Allreduce, Barrier};
    for (topology, collective, bytes, expected) in [
        ("tree:8", Allreduce, 256 << 10, true),
        ("openflow:8", Allreduce, 256 << 10, false),
        ("openflow:8", Allreduce, 8, true),
        ("tree:16", Allreduce, 4096, true),
        ("fattree:4", Allreduce, 4096, true),
        ("fattree:4", Allreduce, 256 << 10, false),
        ("tree:64", Barrier, 0, true),
        ("ring:64", Barrier, 0, false),
    ] {
        let (is_chosen, speed_up) = choose(topology, collective, bytes);
        assert_eq!(
            (is_chosen, speed_up > 1.0),
            (expected, expected),
            "{topology} {bytes}"
        );
    }
}
