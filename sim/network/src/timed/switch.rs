//! A switch on virtual time: non-blocking and store-and-forward. It drops only competing traffic.

use netfold_controller::openflow::Model;
use netfold_planning::conditions::{Conditions, Picos};
use rustc_hash::FxHashMap;

use super::link::{Link, Packet};
use super::traffic;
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
    pub fn new(model: Forwarding, links: impl Iterator<Item = (u16, Link)>) -> Self {
        Self {
            model,
            inbox: DelayQueue::new(),
            links: links.collect(),
        }
    }

    /// Forwards what is due, and returns when to run next. `competing_port` may pick the port of a competing frame.
    pub fn run(
        &mut self,
        conditions: &Conditions,
        now: Picos,
        sent: &mut Vec<(u16, Packet)>,
        mut competing_port: impl FnMut(&[u8]) -> Option<u16>,
    ) -> Option<Picos> {
        while let Some((from, packet)) = self.inbox.pop_due(now) {
            let is_competing = traffic::is_competing(&packet.frame);
            let picked = is_competing
                .then(|| competing_port(&packet.frame))
                .flatten();
            let ports = match (picked, &self.model) {
                (Some(port), _) => vec![port],
                (None, Forwarding::OpenFlow(model)) => model.forward(from, &packet.frame),
                (None, Forwarding::Plain(model)) => model.forward(from, &packet.frame),
            };
            for port in ports {
                let link = self.links.entry(port).or_default();
                let room = || {
                    link.settings
                        .apply(conditions)
                        .on_wire(traffic::SWITCH_BUFFER, 0)
                };
                if !(is_competing && link.free_at > now + room()) {
                    sent.push((port, link.transmit(conditions, packet.clone())));
                }
            }
        }
        self.inbox.next_due()
    }
}
