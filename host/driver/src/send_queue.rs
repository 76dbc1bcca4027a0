//! The frames of one send call, end to end in a buffer for each address, so that UDP's GSO can take many at once.

use std::net::Ipv4Addr;

use crate::socket::Message;

/// The kernel's limits on one message for GSO: a UDP datagram's greatest payload, and `UDP_MAX_SEGMENTS`.
const MAX_BYTES: usize = 65_507;
const MAX_SEGMENTS: usize = 64;

/// Frames to one address keep their order, and addresses keep the order of their first frames. So stripes, whose
/// addresses take turns, still make runs.
#[derive(Default)]
pub struct SendQueue {
    /// Only the first `lanes_used` have frames. The others keep their buffers.
    lanes: Vec<Lane>,
    lanes_used: usize,
}

#[derive(Default)]
struct Lane {
    /// Where the frames go, if not to the address that the socket is connected to.
    to: Option<Ipv4Addr>,
    /// Never shrinks, so that it is zeroed only once.
    buffer: Vec<u8>,
    used: usize,
    lengths: Vec<usize>,
}

impl SendQueue {
    /// Adds a frame of `length` bytes, for the caller to fill.
    pub fn push(&mut self, length: usize, to: Option<Ipv4Addr>) -> &mut [u8] {
        let found = self.lanes[..self.lanes_used]
            .iter()
            .position(|lane| lane.to == to);
        let index = found.unwrap_or(self.lanes_used);
        self.lanes_used = self.lanes_used.max(index + 1);
        if index == self.lanes.len() {
            self.lanes.push(Lane::default());
        }
        let lane = &mut self.lanes[index];
        (lane.to, lane.used) = (to, lane.used + length);
        lane.buffer.resize(lane.used.max(lane.buffer.len()), 0);
        lane.lengths.push(length);
        &mut lane.buffer[lane.used - length..lane.used]
    }

    pub fn is_empty(&self) -> bool {
        self.lanes_used == 0
    }

    pub fn clear(&mut self) {
        for lane in &mut self.lanes[..std::mem::take(&mut self.lanes_used)] {
            lane.used = 0;
            lane.lengths.clear();
        }
    }

    /// One message for each frame. With `use_gso`, one for each run of equal frames to one address, whose last may be
    /// shorter.
    pub fn messages(&self, use_gso: bool) -> impl Iterator<Item = Message<'_>> {
        self.lanes[..self.lanes_used]
            .iter()
            .flat_map(move |lane| lane.messages(use_gso))
    }
}

impl Lane {
    fn messages(&self, use_gso: bool) -> impl Iterator<Item = Message<'_>> {
        let (mut bytes, mut lengths) = (&self.buffer[..], &self.lengths[..]);
        std::iter::from_fn(move || {
            let segment = *lengths.first()?;
            let max_count = match use_gso {
                true => MAX_SEGMENTS.min(MAX_BYTES / segment).min(lengths.len()),
                false => 1,
            };
            let fits = |&next: &usize| lengths[next - 1] == segment && lengths[next] <= segment;
            let count = 1 + (1..max_count).take_while(fits).count();
            Some(Message {
                bytes: bytes.split_off(..lengths.split_off(..count)?.iter().sum())?,
                segment: (count > 1).then_some(segment as u16),
                to: self.to,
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
    fn frames_to_addresses_in_turn_make_a_run_for_each() {
        let (mut queue, other) = (SendQueue::default(), Some(Ipv4Addr::new(239, 0, 4, 0)));
        for to in [other, None, None, other, None] {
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
