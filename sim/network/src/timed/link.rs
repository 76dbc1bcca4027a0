//! One direction of a cable, and the latency breakdown that travels with each frame.

use netfold_planning::conditions::{Conditions, Picos};
use netfold_planning::topology::LinkSettings;

use super::traffic::is_competing;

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
    pub settings: LinkSettings,
    /// That of the latest frame, unless it was competing traffic, which has no chain of causes.
    latency: Option<LatencyBreakdown>,
}

impl Link {
    pub fn new(settings: LinkSettings) -> Self {
        Self {
            settings,
            ..Self::default()
        }
    }

    /// Takes a packet that is ready to go, and returns it as its last bit reaches the far end.
    pub fn transmit(&mut self, conditions: &Conditions, mut packet: Packet) -> Packet {
        let conditions = &self.settings.apply(conditions);
        match self.latency {
            // A frame that follows another closely was held by the link, or by a card's pacing for it.
            Some(latency) if packet.at <= self.free_at + 2 * conditions.period() => {
                packet.latency = latency;
                packet.latency.card += packet.at.saturating_sub(self.free_at);
            }
            _ => packet.latency.wire += self.free_at.saturating_sub(packet.at),
        }
        let busy = conditions.on_wire(packet.frame.len(), 1);
        packet.latency.wire += busy;
        self.free_at = packet.at.max(self.free_at) + busy;
        self.latency = (!is_competing(&packet.frame)).then_some(packet.latency);
        packet.at = self.free_at + conditions.cable;
        packet.latency.wire += conditions.cable;
        packet
    }
}
