//! What cells store, fold and emit.

use netfold_wire::frame::HEADER_AT;
use netfold_wire::registers::DEFAULT_HOLD_OFF;
use netfold_wire::tables::Slot;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

fn retransmitted(sender: Label, round: u32) -> Header {
    Header {
        marked: true,
        ..header(sender, round)
    }
}

#[test]
fn inputs_fold_in_their_order_however_they_arrive() {
    let (mut card, mut rng) = (star(4), ChaCha8Rng::seed_from_u64(1));
    let (values, mut order) = ([1e16, 1.0, -1e16, 1.0], [0, 1, 2, 3]);
    for round in 0..100 {
        order.shuffle(&mut rng);
        for port in order {
            assert!(results(&mut card).is_empty());
            send(&mut card, port, round, &[values[usize::from(port)]]);
        }
        assert_eq!(results(&mut card), [encode(header(RESULT, round), &[1.0])]);
    }
}

#[test]
fn any_lengths_and_payloads_survive_gaps_and_back_pressure() {
    let (mut card, mut rng) = (star(4), ChaCha8Rng::seed_from_u64(2));
    for window in 0..40 {
        let mut expected = Vec::new();
        for round in window * 32..window * 32 + 32 {
            let longest = if rng.random() { 8 } else { 180 };
            let (length, payload_port) = (rng.random_range(1..=longest), rng.random_range(0..4));
            let mut sum = vec![0.0; length];
            for port in 0..4 {
                let length = if port == payload_port || rng.random() {
                    length
                } else {
                    0
                };
                let values: Vec<f64> = (0..length).map(|_| rng.random()).collect();
                sum.iter_mut().zip(&values).for_each(|(s, v)| *s += v);
                send(&mut card, port, round, &values);
            }
            expected.push(encode(header(RESULT, round), &sum));
        }
        while !card.is_idle() {
            let rx = if window & 1 == 0 { !0 } else { rng.random() };
            let tx = if window & 2 == 0 {
                !0
            } else {
                rng.random::<u8>() & rng.random::<u8>()
            };
            card.throttle(rx, tx);
            card.tick();
        }
        let sent = run_until_idle(&mut card);
        for port in 0..4 {
            let frames = sent.iter().filter(|s| s.port == port).map(|s| &s.frame);
            assert!(frames.eq(&expected), "window {window}, port {port}");
        }
    }
    assert_eq!(drops(&mut card), []);
}

#[test]
fn a_flipped_bit_changes_no_slot() {
    let mut card = star(1);
    let frame = encode(header(member(0), 5), &[1.0; 5]);
    let flip = |card: &mut Card, bit: usize| {
        let mut damaged = frame.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        card.feed(0, damaged);
    };
    let balance = frame.len() - 2;
    (HEADER_AT * 8..balance * 8).for_each(|bit| flip(&mut card, bit));
    assert!(run_until_idle(&mut card).is_empty());
    let flipped = (balance - HEADER_AT) as u32 * 8;
    assert_eq!(drops(&mut card), [(Counter::Crc, flipped)]);
    for length in 1..frame.len() {
        card.feed(0, frame[..length].to_vec());
    }
    assert!(run_until_idle(&mut card).is_empty());
    assert_eq!(count(&mut card, Counter::Stored), 0);
    // The balance is outside the CRC, and no result depends on it.
    flip(&mut card, balance * 8);
    assert_eq!(results(&mut card), [encode(header(RESULT, 5), &[1.0; 5])]);
}

#[test]
fn a_duplicate_is_not_stored_again() {
    let mut card = star(2);
    send(&mut card, 0, 0, &[1.0]);
    send(&mut card, 0, 0, &[100.0]);
    run_until_idle(&mut card);
    send(&mut card, 1, 0, &[2.0]);
    send(&mut card, 1, 0, &[200.0]);
    assert_eq!(results(&mut card), [encode(header(RESULT, 0), &[3.0])]);
    assert_eq!(drops(&mut card), [(Counter::Duplicate, 2)]);
}

#[test]
fn a_slot_tells_older_from_newer_across_the_wrap() {
    let mut card = star(2);
    let (old, new) = (u32::MAX, u32::from(SLOTS) - 1);
    send(&mut card, 0, old, &[100.0]);
    run_until_idle(&mut card);
    send(&mut card, 1, new, &[2.0]);
    assert!(results(&mut card).is_empty());
    let waiting = Slot {
        round: new,
        present: 0b10,
        port: 1,
    };
    assert_eq!(card::slot(&mut card, 511).unwrap(), waiting);
    send(&mut card, 0, old, &[100.0]);
    send(&mut card, 0, new, &[1.0]);
    assert_eq!(results(&mut card), [encode(header(RESULT, new), &[3.0])]);
    assert_eq!(drops(&mut card), [(Counter::Stale, 1)]);
}

#[test]
fn a_marked_frame_repeats_a_result_outside_the_hold_off() {
    let mut card = star(1);
    send(&mut card, 0, 0, &[1.0]);
    run_until_idle(&mut card);
    let retry = encode(retransmitted(member(0), 0), &[1.0]);
    card.skip_to(card.cycle() + u64::from(DEFAULT_HOLD_OFF) - 200);
    card.feed(0, retry.clone());
    assert!(results(&mut card).is_empty());
    card.skip_to(card.cycle() + 200);
    send(&mut card, 0, 0, &[1.0]);
    assert!(results(&mut card).is_empty());
    card.feed(0, retry.clone());
    card.feed(0, retry);
    assert_eq!(
        results(&mut card),
        [encode(retransmitted(RESULT, 0), &[1.0])]
    );
    assert_eq!(count(&mut card, Counter::Folds), 1);
    assert_eq!(count(&mut card, Counter::Repeats), 1);
}

#[test]
fn another_group_changes_nothing() {
    let mut card = star(1);
    for bit in 0..64 {
        let mut other_group = header(member(0), 0);
        other_group.group ^= 1 << bit;
        card.feed(0, encode(other_group, &[1.0]));
    }
    card.feed(0, encode(header(Label(member(0).0 + 1024), 0), &[1.0]));
    assert!(run_until_idle(&mut card).is_empty());
    assert_eq!(drops(&mut card), [(Counter::NoRule, 65)]);
}

#[test]
fn installing_clears_slots_and_removing_clears_rules() {
    let mut card = star(2);
    send(&mut card, 0, 0, &[100.0]);
    run_until_idle(&mut card);
    let rules = [input_rule(0, 2), input_rule(1, 2)];
    card::remove(&mut card, &rules).unwrap();
    send(&mut card, 1, 0, &[2.0]);
    assert!(results(&mut card).is_empty());
    card::install(&mut card, &rules).unwrap();
    send(&mut card, 1, 0, &[2.0]);
    send(&mut card, 0, 0, &[1.0]);
    assert_eq!(results(&mut card), [encode(header(RESULT, 0), &[3.0])]);
}

#[test]
fn an_input_may_be_awaited_but_not_folded() {
    let mut card = star(2);
    let mut rule = input_rule(1, 2);
    rule.store.as_mut().unwrap().role = InputRole::Await;
    card::install(&mut card, &[rule]).unwrap();
    send(&mut card, 0, 0, &[1.0]);
    assert!(results(&mut card).is_empty());
    send(&mut card, 1, 0, &[2.0, 2.0]);
    assert_eq!(results(&mut card), [encode(header(RESULT, 0), &[1.0])]);
}

#[test]
fn payloads_that_disagree_are_flagged() {
    let mut card = star(2);
    let changes: [fn(&mut Header, &mut Vec<f64>); 4] = [
        |_, values| values.push(1.0),
        |header, _| header.op = Op::Max,
        |header, _| header.element = Element::I64,
        |header, _| header.mismatch = true,
    ];
    for (change, round) in changes.iter().zip(0..) {
        let (mut mismatched, mut values) = (header(member(1), round), vec![1.0]);
        change(&mut mismatched, &mut values);
        send(&mut card, 0, round, &[1.0]);
        card.feed(1, encode(mismatched, &values));
        let result = &results(&mut card)[0];
        assert!(Frame::parse(result).unwrap().header.mismatch, "{round}");
    }
}

#[test]
fn a_slot_that_is_waiting_to_emit_is_not_queued_again() {
    let mut card = star(1);
    card.write(netfold_wire::registers::HOLD_OFF, 0).unwrap();
    card.throttle(!0, 0);
    let full = [1.0; 180];
    (0..32).for_each(|round| send(&mut card, 0, round, &full));
    (0..20).for_each(|_| card.feed(0, encode(retransmitted(member(0), 31), &full)));
    (0..10_000).for_each(|_| card.tick());
    card.throttle(!0, !0);
    assert_eq!(results(&mut card).len(), 32);
    card.feed(0, encode(retransmitted(member(0), 31), &full));
    assert_eq!(results(&mut card).len(), 1);
}

/// Member 0's frames are an input of two cells, by a chain of rules. Member 1's frames only ask the first cell.
#[test]
fn a_frame_meets_each_rule_of_a_chain_and_a_marked_one_may_ask() {
    let (mut card, other) = (star(1), Label(RESULT.0 + 1));
    let mut first = input_rule(0, 1);
    let mut second = Rule {
        place: Some(700),
        ..first
    };
    let cell = &mut second.store.as_mut().unwrap().cell;
    (cell.base, cell.emits, first.next) = (SLOTS, other, second.place);
    let mut asking = input_rule(1, 1);
    asking.store.as_mut().unwrap().role = InputRole::Ask;
    let out = Rule {
        sender: other,
        ports: 1,
        store: None,
        ..input_rule(0, 1)
    };
    card::install(&mut card, &[first, second, asking, out]).unwrap();

    let values = [2.5; 100];
    let result = |sender| encode(header(sender, 0), &values);
    card.feed(1, encode(retransmitted(member(1), 0), &[]));
    send(&mut card, 0, 0, &values);
    assert_eq!(results(&mut card), [result(RESULT), result(other)]);
    for header in [
        header(member(1), 0),
        retransmitted(member(1), SLOTS.into()),
        retransmitted(member(1), 0),
    ] {
        card.feed(1, encode(header, &[1.0]));
    }
    assert_eq!(results(&mut card), [result(RESULT)]);
    assert_eq!(
        [Counter::Received, Counter::Stored].map(|counter| count(&mut card, counter)),
        [5, 2]
    );
    assert_eq!(drops(&mut card), []);
}

#[test]
fn a_cache_keeps_a_result_but_no_copy_and_only_a_retransmission_asks_for_it() {
    let (keep, mut ask) = (input_rule(0, 0), input_rule(0, 1));
    ask.store.as_mut().unwrap().role = InputRole::Ask;
    let rules = [(keep, RESULT, 0b01), (ask, member(0), 0b10)];
    let rules = rules.map(|(rule, sender, ports)| Rule {
        sender,
        ports,
        ..rule
    });
    let mut card = Card::default();
    card::identify(&mut card, STATION).unwrap();
    card::install(&mut card, &rules).unwrap();
    let mut pass = |port, frame: &Vec<u8>| {
        card.feed(port, frame.clone());
        Vec::from_iter(
            run_until_idle(&mut card)
                .into_iter()
                .map(|sent| (sent.port, sent.frame)),
        )
    };
    let own = header(member(0), 7);
    let (first, again) = (
        encode(own, &[]),
        encode(
            Header {
                marked: true,
                ..own
            },
            &[],
        ),
    );
    let (copy, result) = (
        encode(Header::direct_copy(GROUP, RESULT, 7), &[1.0]),
        encode(header(RESULT, 7), &[2.0]),
    );
    assert_eq!(pass(1, &copy), [(0, copy)]);
    assert_eq!(pass(0, &again), [(1, again.clone())]);
    assert_eq!(pass(1, &result), [(0, result.clone())]);
    assert_eq!(pass(0, &first), []);
    assert_eq!(pass(0, &again), [(1, again), (0, result)]);
}
