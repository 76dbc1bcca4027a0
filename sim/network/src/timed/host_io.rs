//! What sending and receiving cost a modelled host, behind the trait that the real driver's loop uses.

use std::collections::BTreeMap;
use std::time::Duration;

use netfold_driver::socket::BATCH;
use netfold_driver::{FrameIo, Mismatch};
use netfold_planning::conditions::{Conditions, Picos};
use netfold_wire::frame::MAX_PAYLOAD;
use netfold_wire::{Frame, Station};

use super::link::{LatencyBreakdown, Link, Packet};

pub struct TimedIo {
    conditions: Conditions,
    /// What the driver pays for a full frame's payload, on top of [`Conditions::frame_cost`].
    driver_cost: Picos,
    station: Station,
    /// When the core has paid for all that it has done.
    pub free_at: Picos,
    /// When the host last got a result, or began a call.
    pub active_at: Picos,
    /// What all its sends and receives have cost.
    pub busy: Picos,
    /// By time and serial number.
    pub inbox: BTreeMap<(Picos, u64), Packet>,
    /// Frames for the network to carry.
    pub outbox: Vec<Packet>,
    /// That of the latest result.
    pub journey: LatencyBreakdown,
    link: Link,
    in_send_call: bool,
}

impl TimedIo {
    pub fn new(conditions: Conditions, driver_cost: Picos, station: Station) -> Self {
        Self {
            conditions,
            driver_cost,
            station,
            free_at: 0,
            active_at: 0,
            busy: 0,
            inbox: BTreeMap::new(),
            outbox: Vec::new(),
            journey: LatencyBreakdown::default(),
            link: Link::default(),
            in_send_call: false,
        }
    }

    fn pay(&mut self, cost: Picos) {
        self.free_at += cost;
        self.busy += cost;
    }

    fn pay_for_payload(&mut self, frame: &Frame) {
        self.pay(self.driver_cost * frame.payload.len() as u64 / MAX_PAYLOAD as u64);
    }
}

impl FrameIo for TimedIo {
    type Error = Mismatch;

    fn now(&self) -> Duration {
        Duration::from_nanos(self.free_at / 1000)
    }

    /// Frames leave as they are paid for.
    fn queue(&mut self, frame: &Frame) {
        if !std::mem::replace(&mut self.in_send_call, true) {
            self.pay(self.conditions.call_cost);
        }
        self.pay(self.conditions.frame_cost);
        self.pay_for_payload(frame);
        let packet = Packet {
            at: self.free_at + self.conditions.host_to_wire,
            frame: frame.to_vec(self.station),
            journey: self.journey,
        };
        self.outbox.push(self.link.carry(&self.conditions, packet));
    }

    fn flush(&mut self) -> Result<(), Mismatch> {
        self.in_send_call = false;
        Ok(())
    }

    /// Takes what had arrived when the call began. An empty poll is free.
    fn receive(
        &mut self,
        mut handle: impl FnMut(Duration, &Frame) -> Result<bool, Mismatch>,
    ) -> Result<bool, Mismatch> {
        let arrived = || {
            let next = self.inbox.first_entry()?;
            (next.key().0 <= self.free_at).then(|| next.remove())
        };
        let packets = Vec::from_iter(std::iter::from_fn(arrived).take(BATCH));
        if packets.is_empty() {
            return Ok(false);
        }
        self.pay(self.conditions.cost(packets.len()));
        let parse = packets
            .iter()
            .map(|p| Some((Frame::parse(&p.frame).ok()?, p.journey)));
        let frames = Vec::from_iter(parse.flatten());
        frames
            .iter()
            .for_each(|(frame, _)| self.pay_for_payload(frame));
        for (frame, journey) in frames {
            if handle(self.now(), &frame)? {
                (self.journey, self.active_at) = (journey, self.free_at);
            }
        }
        Ok(true)
    }
}
