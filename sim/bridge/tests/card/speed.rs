//! Latency and throughput. They are counted in cycles, so they are the same on any machine.

use netfold_wire::frame::{BEAT, MAX_PAYLOAD, frame_len};

use super::*;

/// Cycles that `frames` full frames take on a 10 Gb/s link.
fn wire_cycles(frames: u64) -> u64 {
    frames * (frame_len(MAX_PAYLOAD) as u64 + 24) * 8 / 50
}

fn values(round: u32, scale: u32) -> Vec<f64> {
    (0..MAX_PAYLOAD as u32 / 8)
        .map(|i| f64::from((round + i) * scale))
        .collect()
}

#[test]
fn four_ports_fold_at_line_rate() {
    const ROUNDS: u32 = 10_000;
    let mut card = star(4);
    let (start, mut next, mut slowest) = (card.cycle(), [0; 4], 0);
    for round in 0..ROUNDS + 2 {
        for port in (0..4).filter(|_| round < ROUNDS) {
            assert_eq!(card.backlog(port), 0, "port {port} was stalled");
            send(&mut card, port, round, &values(round, 1 << port));
        }
        while card.cycle() < start + wire_cycles(u64::from(round) + 1) {
            card.tick();
        }
        while let Some(sent) = card.poll_sent() {
            let round = &mut next[usize::from(sent.port)];
            assert!(sent.frame == encode(header(RESULT, *round), &values(*round, 15)));
            slowest = slowest.max(sent.cycle - start - wire_cycles((*round).into()));
            *round += 1;
        }
    }
    println!("| 1440 bytes at line rate on four ports: from the first beat in | {slowest} |");
    assert_eq!(next, [ROUNDS; 4]);
    assert!(slowest < wire_cycles(1), "the results fell behind");
    assert_eq!(count(&mut card, Counter::Folds), ROUNDS);
    assert_eq!(drops(&mut card), []);
}

#[test]
fn a_small_result_leaves_within_70_cycles() {
    for together in 1..=4 {
        let mut card = star(4);
        (together..4).for_each(|port| send(&mut card, port, 0, &[1.0]));
        run_until_idle(&mut card);
        (0..together).for_each(|port| send(&mut card, port, 0, &[1.0]));
        let last_beat = card.cycle() + frame_len(8).div_ceil(BEAT) as u64 - 1;
        let sent = run_until_idle(&mut card);
        assert_eq!(sent.len(), 4);
        let cycles = sent.iter().map(|s| s.cycle - last_beat).max().unwrap();
        println!(
            "| 8 bytes, {together} of 4 inputs arriving last: from the last beat in | {cycles} |"
        );
        assert!(cycles <= 70);
    }
}

#[test]
fn a_window_released_at_once_leaves_at_line_rate() {
    let mut card = star(2);
    (0..32).for_each(|round| send(&mut card, 0, round, &values(round, 1)));
    run_until_idle(&mut card);
    (0..32).for_each(|round| send(&mut card, 1, round, &[]));
    let sent = run_until_idle(&mut card);
    let starts: Vec<u64> = sent
        .iter()
        .filter(|s| s.port == 1)
        .map(|s| s.cycle)
        .collect();
    assert_eq!(starts.len(), 32);
    for (start, frames) in starts.iter().zip(0..) {
        assert!((start - starts[0]).abs_diff(wire_cycles(frames)) <= 1);
    }
    assert_eq!(drops(&mut card), []);
}
