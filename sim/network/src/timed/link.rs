//! One direction of a cable, and the latency breakdown that travels with each frame.

use netfold_planning::conditions::{Conditions, Picos};

/// Time spent on the chain of causes that led to an event. The rest of the event's time was spent in hosts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LatencyBreakdown {
    pub wire: Picos,
    pub mac: Picos,
    pub card: Picos,
}

/// A frame, and when it reaches the next place on its way.
#[derive(Clone)]
pub struct Packet {
    pub at: Picos,
    pub frame: Vec<u8>,
    pub latency: LatencyBreakdown,
}

#[derive(Clone, Copy, Default)]
pub struct Link {
    pub free_at: Picos,
    latency: LatencyBreakdown,
}

impl Link {
    /// Takes a packet that is ready to go, and returns it as its last bit reaches the far end.
    pub fn transmit(&mut self, conditions: &Conditions, mut packet: Packet) -> Packet {
        // A frame that follows another closely was held by the link, or by a card's pacing for it.
        if self.free_at > 0 && packet.at <= self.free_at + 2 * conditions.period() {
            packet.latency = self.latency;
            packet.latency.card += packet.at.saturating_sub(self.free_at);
        }
        let busy = conditions.on_wire(packet.frame.len(), 1);
        packet.latency.wire += busy;
        (self.free_at, self.latency) = (packet.at.max(self.free_at) + busy, packet.latency);
        packet.at = self.free_at + conditions.cable;
        packet.latency.wire += conditions.cable;
        packet
    }
}
