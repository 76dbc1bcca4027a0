//! Garbage on every port, as fast as the card takes it.

use netfold_wire::frame::{HEADER_AT, MAX_FRAME, MAX_PAYLOAD, MIN_FRAME};
use netfold_wire::registers::{self as reg, PORTS};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

const ROUNDS: u32 = 40;

fn values(round: u32, scale: u32) -> Vec<f64> {
    Vec::from_iter((0..=round * 4).map(|i| f64::from((round + i) * scale)))
}

/// A bad frame, and the counter that its drop should raise. Frames that look like inputs would spoil this
/// round or the next if they were stored.
fn garbage(rng: &mut ChaCha8Rng, round: u32) -> (Vec<u8>, Counter) {
    let mut header = header(
        member(rng.random_range(0..4)),
        round + rng.random_range(0..2),
    );
    let wrong = vec![-1.0; rng.random_range(0..=MAX_PAYLOAD / 8)];
    let kind = rng.random_range(0..7);
    let mut noise = |lengths| {
        let length: usize = rng.random_range(lengths);
        Vec::from_iter((0..length).map(|_| rng.random::<u8>()))
    };
    match kind {
        0 => (noise(1..MIN_FRAME), Counter::Malformed),
        1 => (noise(MIN_FRAME..MAX_FRAME + 1), Counter::NoRoute),
        2 => {
            let frame = [encode(header, &wrong), noise(MAX_FRAME..9000)].concat();
            (frame, Counter::Oversize)
        }
        3 => {
            let mut frame = encode(header, &wrong);
            // The last two bytes only balance the UDP checksum, and a card does not read them.
            let at = rng.random_range(HEADER_AT..frame.len() - 2);
            frame[at] ^= 1 << rng.random_range(0..8);
            (frame, Counter::Crc)
        }
        4 => {
            let mut frame = encode(header, &wrong);
            frame.truncate(rng.random_range(1..MIN_FRAME));
            (frame, Counter::Malformed)
        }
        5 => {
            header.group ^= 1 << rng.random_range(0..64);
            (encode(header, &wrong), Counter::NoRule)
        }
        _ => {
            header.sender.0 ^= 1 << rng.random_range(2..Label::BITS);
            (encode(header, &wrong), Counter::NoRule)
        }
    }
}

/// Returns the results that reach port 0, the frames fed, and the drops that they should cause.
fn feed_inputs_among_garbage(card: &mut Card) -> (Vec<Vec<u8>>, u32, Vec<(Counter, u32)>) {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let (mut fed, mut dropped) = (0, std::collections::BTreeMap::new());
    for round in 0..ROUNDS {
        for port in 0..PORTS as u8 {
            let frames = if round == 0 { 200 } else { 12 };
            let input_at = frames - rng.random_range(1..=12);
            for place in 0..frames {
                if place == input_at && port < 4 {
                    send(card, port, round, &values(round, 1 << port));
                    fed += 1;
                }
                let (frame, cause) = garbage(&mut rng, round);
                *dropped.entry(cause).or_default() += 1;
                card.feed(port, frame);
                fed += 1;
            }
        }
    }
    let sent = run_until_idle(card).into_iter();
    let results = sent.filter(|s| s.port == 0 && Frame::parse(&s.frame).is_ok());
    (
        results.map(|s| s.frame).collect(),
        fed,
        dropped.into_iter().collect(),
    )
}

fn sums() -> Vec<Vec<u8>> {
    Vec::from_iter((0..ROUNDS).map(|round| encode(header(RESULT, round), &values(round, 15))))
}

#[test]
fn garbage_spoils_no_round_and_is_all_counted() {
    let mut card = star(4);
    let (results, fed, dropped) = feed_inputs_among_garbage(&mut card);
    assert!(results == sums());
    assert_eq!(count(&mut card, Counter::Received), fed);
    assert_eq!(count(&mut card, Counter::Stored), 4 * ROUNDS);
    assert_eq!(drops(&mut card), dropped);
}

#[test]
fn results_get_through_queues_that_flooded_garbage_fills() {
    let mut card = star(4);
    card.write(reg::FLOOD, 0b1_1111).unwrap();
    let (results, fed, _) = feed_inputs_among_garbage(&mut card);
    assert!(results == sums());
    assert_eq!(count(&mut card, Counter::Received), fed);
    assert!(count(&mut card, Counter::QueueFull) > 0);
}
