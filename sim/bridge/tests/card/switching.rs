//! Frames that are not netfold's.

use netfold_wire::frame::{MAX_FRAME, MIN_FRAME};
use netfold_wire::registers::DMA_PORT;
use netfold_wire::tables::Route;

use super::*;

const KNOWN: [u8; 6] = [0x02, 0x9a, 0x47, 0xc3, 0x15, 0xe8];

fn switch() -> Card {
    let mut card = Card::default();
    let route = Route {
        mac: KNOWN,
        port: DMA_PORT,
    };
    card::switch(&mut card, 0b1_0111, &[route]).unwrap();
    card
}

fn plain(to: [u8; 6], length: usize) -> Vec<u8> {
    to.into_iter()
        .chain((0..=255).cycle())
        .take(length)
        .collect()
}

fn ports(card: &mut Card) -> Vec<u8> {
    run_until_idle(card).iter().map(|sent| sent.port).collect()
}

#[test]
fn a_known_address_takes_its_route_at_every_length() {
    let mut card = switch();
    for length in MIN_FRAME..=MAX_FRAME {
        card.feed(1, plain(KNOWN, length));
        let sent = run_until_idle(&mut card);
        assert_eq!((sent.len(), sent[0].port), (1, DMA_PORT));
        assert_eq!(sent[0].frame, plain(KNOWN, length));
    }
}

#[test]
fn others_flood_along_the_spanning_tree() {
    let mut card = switch();
    card.feed(1, plain([0xff; 6], 60));
    assert_eq!(ports(&mut card), [0, 2, DMA_PORT]);
    card.feed(3, plain([0xff; 6], 60));
    card.feed(DMA_PORT, plain(KNOWN, 60));
    assert!(ports(&mut card).is_empty());
    assert_eq!(drops(&mut card), [(Counter::NoRoute, 2)]);
}

#[test]
fn wrong_sizes_are_dropped_whole() {
    let mut card = switch();
    for length in [1, 32, 59, 1515, 2048, 2049, 4200, 9014, 100] {
        card.feed(0, plain(KNOWN, length));
    }
    let sent: Vec<_> = run_until_idle(&mut card)
        .into_iter()
        .map(|s| s.frame)
        .collect();
    assert_eq!(sent, [plain(KNOWN, 100)]);
    assert_eq!(
        drops(&mut card),
        [(Counter::Malformed, 3), (Counter::Oversize, 5)]
    );
}

#[test]
fn a_full_queue_drops_whole_frames_and_counts_them() {
    let mut card = switch();
    (0..60).for_each(|i| card.feed(i % 3, plain(KNOWN, 1500)));
    let sent = run_until_idle(&mut card);
    assert!(sent.len() < 60 && sent.iter().all(|s| s.frame == plain(KNOWN, 1500)));
    assert_eq!(
        drops(&mut card),
        [(Counter::QueueFull, 60 - sent.len() as u32)]
    );
}

#[test]
fn tuser_has_the_length_and_the_board_s_bit_for_the_port() {
    let mut card = Card::default();
    card::switch(&mut card, 0b1_1111, &[]).unwrap();
    card.feed(0, plain([0xff; 6], 1001));
    card.feed(1, plain([0xff; 6], 1001));
    let sent = run_until_idle(&mut card);
    assert_eq!(sent.len(), 8);
    for Sent { port, user, .. } in sent {
        assert_eq!(
            user,
            [0x01, 0x04, 0x10, 0x40, 0x02][usize::from(port)] << 24 | 1001
        );
    }
}
