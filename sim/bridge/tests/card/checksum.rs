//! Results carry a UDP checksum, without which Linux would not merge them on receipt.

use netfold_wire::frame::MAX_PAYLOAD;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

/// Checks the UDP checksum as a receiver does: the words of the pseudo-header and the datagram sum to all ones.
fn has_right_checksum(frame: &[u8]) -> bool {
    let (addresses, length, datagram) = (&frame[26..34], &frame[38..40], &frame[34..]);
    let covered = [addresses, &[0, 17], length, datagram].concat();
    let word = |pair: &[u8]| u64::from(pair[0]) << 8 | u64::from(pair[1]);
    frame[40..42] != [0, 0] && covered.chunks(2).map(word).sum::<u64>() % 0xffff == 0
}

/// The last carry of the sum is set in about one frame of 40,000, so most frames here are short.
#[test]
fn every_result_has_a_right_udp_checksum() {
    let (mut card, mut rng) = (star(1), ChaCha8Rng::seed_from_u64(1));
    let long = (0..=MAX_PAYLOAD).flat_map(|length| [(length, true), (length, false)]);
    for (round, (length, is_ones)) in (0..120_000).zip(long.chain(std::iter::repeat((4, false)))) {
        let payload = &mut vec![0xff; length][..];
        if !is_ones {
            rng.fill(payload);
        }
        let frame = |sender| {
            let header = Header {
                op: Op::Copy,
                element: Element::I32,
                ..header(sender, round)
            };
            Frame { header, payload }.to_vec(STATION)
        };
        card.feed(0, frame(member(0)));
        let results = results(&mut card);
        assert!(has_right_checksum(&results[0]), "round {round}");
        assert_eq!(results, [frame(RESULT)]);
    }
}
