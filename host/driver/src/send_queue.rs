//! The frames of one send call, end to end in one buffer, so that UDP's GSO can take many at once.

use std::net::Ipv4Addr;

use crate::socket::Message;

/// The kernel's limits on one message for GSO: a UDP datagram's greatest payload, and `UDP_MAX_SEGMENTS`.
const MAX_BYTES: usize = 65_507;
const MAX_SEGMENTS: usize = 64;

#[derive(Default)]
pub struct SendQueue {
    /// Never shrinks, so that it is zeroed only once.
    buffer: Vec<u8>,
    used: usize,
    lengths: Vec<usize>,
    /// For each frame, where it goes if not to the address that the socket is connected to.
    addresses: Vec<Option<Ipv4Addr>>,
}

impl SendQueue {
    /// Adds a frame of `length` bytes, for the caller to fill.
    pub fn push(&mut self, length: usize, to: Option<Ipv4Addr>) -> &mut [u8] {
        self.used += length;
        self.buffer.resize(self.used.max(self.buffer.len()), 0);
        self.lengths.push(length);
        self.addresses.push(to);
        &mut self.buffer[self.used - length..self.used]
    }

    pub fn is_empty(&self) -> bool {
        self.lengths.is_empty()
    }

    pub fn clear(&mut self) {
        self.used = 0;
        self.addresses.clear();
        self.lengths.clear();
    }

    /// One message for each frame. With `use_gso`, one for each run of equal frames to one address, whose last may be
    /// shorter.
    pub fn messages(&self, use_gso: bool) -> impl Iterator<Item = Message<'_>> {
        let (mut bytes, mut lengths) = (&self.buffer[..], &self.lengths[..]);
        std::iter::from_fn(move || {
            let segment = *lengths.first()?;
            let addresses = &self.addresses[self.lengths.len() - lengths.len()..];
            let max_count = match use_gso {
                true => MAX_SEGMENTS.min(MAX_BYTES / segment).min(lengths.len()),
                false => 1,
            };
            let fits = |&next: &usize| {
                lengths[next - 1] == segment
                    && lengths[next] <= segment
                    && addresses[next] == addresses[0]
            };
            let count = 1 + (1..max_count).take_while(fits).count();
            Some(Message {
                bytes: bytes.split_off(..lengths.split_off(..count)?.iter().sum())?,
                segment: (count > 1).then_some(segment as u16),
                to: addresses[0],
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(lengths: &[usize], use_gso: bool) -> Vec<(usize, Option<u16>)> {
        let mut queue = SendQueue::default();
        lengths
            .iter()
            .for_each(|&length| _ = queue.push(length, None));
        let messages = queue.messages(use_gso);
        messages.map(|m| (m.bytes.len(), m.segment)).collect()
    }

    #[test]
    fn a_run_ends_at_a_shorter_frame_or_before_a_longer_one() {
        assert_eq!(
            messages(&[28, 28, 92, 92, 60, 60, 92], true),
            [(56, Some(28)), (244, Some(92)), (60, None), (92, None)]
        );
        assert_eq!(messages(&[28, 28], false), [(28, None); 2]);
    }

    #[test]
    fn a_run_has_one_address() {
        let (mut queue, other) = (SendQueue::default(), Some(Ipv4Addr::new(239, 0, 4, 0)));
        for to in [other, other, None, None, None] {
            queue.push(60, to);
        }
        let messages = Vec::from_iter(queue.messages(true).map(|m| (m.bytes.len(), m.to)));
        assert_eq!(messages, [(120, other), (180, None)]);
    }

    #[test]
    fn a_run_keeps_to_the_limits_of_the_kernel() {
        assert_eq!(messages(&[28; 65], true), [(64 * 28, Some(28)), (28, None)]);
        assert_eq!(
            messages(&[1468; 46], true),
            [(44 * 1468, Some(1468)), (2 * 1468, Some(1468))]
        );
    }
}
