//! An OpenFlow switch on virtual time: non-blocking, lossless and store-and-forward.

use std::collections::{BTreeMap, HashMap};

use netfold_controller::openflow::Model;
use netfold_planning::conditions::{Conditions, Picos};

use super::link::{Link, Packet};

pub struct TimedSwitch {
    model: Model,
    /// By time and serial number.
    pub inbox: BTreeMap<(Picos, u64), (u16, Packet)>,
    links: HashMap<u16, Link>,
}

impl TimedSwitch {
    pub fn new(model: Model) -> Self {
        Self {
            model,
            inbox: BTreeMap::new(),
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
        while let Some(entry) = self
            .inbox
            .first_entry()
            .filter(|entry| entry.key().0 <= now)
        {
            let (from, packet) = entry.remove();
            for port in self.model.forward(from, &packet.frame) {
                sent.push((
                    port,
                    self.links
                        .entry(port)
                        .or_default()
                        .carry(conditions, packet.clone()),
                ));
            }
        }
        self.inbox.keys().next().map(|key| key.0)
    }
}
