//! An OpenFlow switch on virtual time: non-blocking, lossless and store-and-forward.

use std::collections::HashMap;

use netfold_controller::openflow::Model;
use netfold_planning::conditions::{Conditions, Picos};

use super::link::{Link, Packet};
use crate::delay_queue::DelayQueue;

pub struct TimedSwitch {
    model: Model,
    /// Arriving packets, each with its port.
    pub inbox: DelayQueue<Picos, (u16, Packet)>,
    links: HashMap<u16, Link>,
}

impl TimedSwitch {
    pub fn new(model: Model) -> Self {
        Self {
            model,
            inbox: DelayQueue::new(),
            links: HashMap::new(),
        }
    }

    /// Forwards what is due, and returns when to run next.
    pub fn run(
        &mut self,
        conditions: &Conditions,
        now: Picos,
        sent: &mut Vec<(u16, Packet)>,
    ) -> Option<Picos> {
        while let Some((from, packet)) = self.inbox.pop_due(now) {
            for port in self.model.forward(from, &packet.frame) {
                let link = self.links.entry(port).or_default();
                sent.push((port, link.transmit(conditions, packet.clone())));
            }
        }
        self.inbox.next_due()
    }
}
