//! A switch on virtual time: non-blocking, lossless and store-and-forward.

use netfold_controller::openflow::Model;
use netfold_planning::conditions::{Conditions, Picos};
use rustc_hash::FxHashMap;

use super::link::{Link, Packet};
use crate::delay_queue::DelayQueue;
use crate::plain_switch::PlainSwitchModel;

pub enum Forwarding {
    OpenFlow(Model),
    Plain(PlainSwitchModel),
}

pub struct TimedSwitch {
    pub model: Forwarding,
    /// Arriving packets, each with its port.
    pub inbox: DelayQueue<Picos, (u16, Packet)>,
    pub links: FxHashMap<u16, Link>,
}

impl TimedSwitch {
    pub fn new(model: Forwarding) -> Self {
        Self {
            model,
            inbox: DelayQueue::new(),
            links: FxHashMap::default(),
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
            let ports = match &self.model {
                Forwarding::OpenFlow(model) => model.forward(from, &packet.frame),
                Forwarding::Plain(model) => model.forward(from, &packet.frame),
            };
            for port in ports {
                let link = self.links.entry(port).or_default();
                sent.push((port, link.transmit(conditions, packet.clone())));
            }
        }
        self.inbox.next_due()
    }
}
