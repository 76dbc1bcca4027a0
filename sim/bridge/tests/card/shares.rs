//! How traffic shares a port, with every input at line rate, and what a stalled port does to the others.

use netfold_wire::frame::{MAX_FRAME, MAX_PAYLOAD, MIN_FRAME, frame_len};
use netfold_wire::registers::{self as reg, DMA_PORT, STALL_CYCLES};
use netfold_wire::tables::Route;

use super::*;

const CYCLES: u64 = 120_000;
const FULL: [f64; MAX_PAYLOAD / 8] = [1.0; _];

/// What an input sends at line rate.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Flow {
    /// Other traffic, in frames of this length.
    Other(usize),
    /// netfold's frames, which the card forwards.
    Forwarded,
    /// The input of a cell, whose results leave.
    Folded,
}

fn wire_bytes(frame: &[u8]) -> u64 {
    frame.len() as u64 + 24
}

/// A card that sends every flow to the port `to`. A cell's results have the label of its one input, plus 16.
fn funnel(flows: &[Flow], to: u8) -> Card {
    let mut card = Card::default();
    card::identify(&mut card, STATION).unwrap();
    card::switch(
        &mut card,
        0b1_1111,
        &[Route {
            mac: [2; 6],
            port: to,
        }],
    )
    .unwrap();
    for (&flow, port) in flows.iter().zip(0..) {
        let forward = |sender| Rule {
            group: GROUP,
            sender,
            ports: 1 << to,
            ..Rule::default()
        };
        let (mut input, result) = (input_rule(port, 1), member(port + 16));
        let store = input.store.as_mut().unwrap();
        (store.position, store.cell.base, store.cell.emits) = (0, SLOTS * u16::from(port), result);
        let input = if flow == Flow::Folded {
            input
        } else {
            forward(member(port))
        };
        card::install(&mut card, &[input, forward(result)]).unwrap();
    }
    card
}

/// Runs `flows`, one on each port from 0, into the next port. Returns the percentage of that link that each gets.
fn shares(flows: &[Flow]) -> Vec<f64> {
    let mut card = funnel(flows, flows.len() as u8);
    let start = card.cycle();
    let (mut offered, mut frames, mut passed) = (
        vec![0; flows.len()],
        vec![0; flows.len()],
        vec![0; flows.len()],
    );
    let mut results = vec![0; flows.len()];
    while card.cycle() < start + CYCLES {
        for (index, &flow) in flows.iter().enumerate() {
            let is_window_full =
                flow == Flow::Folded && frames[index] >= results[index] + u32::from(SLOTS) / 2;
            let due = (card.cycle() - start) * 50 / 8;
            if is_window_full {
                offered[index] = due;
            } else if offered[index] <= due {
                let frame = match flow {
                    Flow::Other(length) => [vec![2; 6], vec![index as u8; length - 6]].concat(),
                    _ => encode(header(member(index as u8), frames[index]), &FULL),
                };
                (offered[index], frames[index]) =
                    (offered[index] + wire_bytes(&frame), frames[index] + 1);
                card.feed(index as u8, frame);
            }
            assert!(
                card.backlog(index as u8) <= 6000,
                "port {index} fell behind"
            );
        }
        card.tick();
        while let Some(sent) = card.poll_sent() {
            let label = Frame::parse(&sent.frame).map(|frame| frame.header.sender.0 as u8 % 16);
            let index = usize::from(label.unwrap_or(sent.frame[6]));
            results[index] += 1;
            passed[index] += wire_bytes(&sent.frame) * u64::from(sent.cycle >= start + CYCLES / 2);
        }
    }
    Vec::from_iter(
        passed
            .iter()
            .map(|&bytes| 100.0 * bytes as f64 / (CYCLES / 2 * 50 / 8) as f64),
    )
}

#[test]
fn every_flow_gets_its_share_of_a_busy_port() {
    use Flow::*;
    let (big, equal) = (Other(MAX_FRAME), Other(frame_len(MAX_PAYLOAD)));
    for (flows, least) in [
        // netfold and other traffic halve the link.
        (&[Folded, big][..], &[48.0, 48.0][..]),
        (&[Forwarded, big], &[48.0, 48.0]),
        (&[Folded, Other(MIN_FRAME)], &[41.0, 48.0]),
        (&[Folded, big, big, big], &[48.0, 15.0, 15.0, 15.0]),
        // Within each half, the inputs get equal shares, give or take one of the frames that a queue holds.
        (&[equal; 4], &[19.5; 4]),
        (&[big, Other(MIN_FRAME), Other(700), big], &[20.0; 4]),
        (&[Forwarded; 4], &[19.5; 4]),
        (&[Forwarded, Forwarded, big, big], &[19.0; 4]),
        // Results give way to forwarded frames, but get a twentieth of netfold's share.
        (
            &[Folded, Forwarded, Forwarded, Forwarded],
            &[5.0, 23.0, 23.0, 23.0],
        ),
        (&[Folded, Forwarded, big, big], &[2.5, 40.0, 19.0, 19.0]),
    ] {
        let shares = shares(flows);
        let gets_enough = std::iter::zip(&shares, least).all(|(share, least)| share >= least);
        println!("{flows:?}: {shares:.1?}");
        assert!(
            gets_enough && shares.iter().sum::<f64>() > 99.0,
            "{flows:?}: {shares:.1?}"
        );
    }
}

#[test]
fn a_result_waits_for_one_frame_of_a_flood() {
    let mut card = funnel(&[Flow::Folded], 3);
    for port in [1, 2].repeat(40) {
        card.feed(port, [vec![2; 6], vec![0; MAX_FRAME - 6]].concat());
    }
    (0..1000).for_each(|_| card.tick());
    let fed_at = card.cycle();
    send(&mut card, 0, 0, &[1.0]);
    let sent = run_until_idle(&mut card);
    let result = sent
        .iter()
        .find(|sent| sent.frame.len() < MAX_FRAME)
        .unwrap();
    assert!(result.cycle - fed_at < 400 && sent.last().unwrap().cycle > fed_at + 1500);
}

#[test]
fn a_stalled_port_holds_other_groups_up_once_and_its_losses_are_counted() {
    let mut card = funnel(&[Flow::Folded; 2], 2);
    let ports = 1 << 3 | 1 << DMA_PORT;
    let to_both = Rule {
        group: GROUP,
        sender: member(16),
        ports,
        ..Rule::default()
    };
    card::install(&mut card, &[to_both]).unwrap();
    card.throttle(!0, !(1 << DMA_PORT));
    let mut run = |rounds: std::ops::Range<u32>, cycles| {
        for (round, port) in rounds.flat_map(|round| [(round, 0), (round, 1)]) {
            send(&mut card, port, round, &FULL);
        }
        (0..cycles).for_each(|_| card.tick());
        let sent = Vec::from_iter(std::iter::from_fn(|| card.poll_sent()));
        [2, 3].map(|port| sent.iter().filter(|sent| sent.port == port).count())
    };
    assert_eq!(run(0..16, STALL_CYCLES + 5000), [16, 16]);
    assert_eq!(run(16..32, 5000), [16, 16]);
    assert_eq!(card.read(reg::STALLED).unwrap(), 1 << DMA_PORT);
    assert_eq!(drops(&mut card), [(Counter::QueueFull, 30)]);

    // Once the port sends again, it loses nothing.
    card.throttle(!0, !0);
    (32..48).for_each(|round| send(&mut card, 0, round, &FULL));
    let sent = run_until_idle(&mut card);
    assert_eq!(
        sent.iter().filter(|sent| sent.port == DMA_PORT).count(),
        2 + 16
    );
    assert_eq!(
        (
            card.read(reg::STALLED).unwrap(),
            count(&mut card, Counter::QueueFull)
        ),
        (0, 30)
    );
}
