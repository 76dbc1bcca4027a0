//! What sending and receiving cost a modelled host, behind the trait that the real driver's loop uses.

use std::time::Duration;

use netfold_driver::socket::BATCH;
use netfold_driver::{FrameIo, Mismatch};
use netfold_planning::conditions::{Conditions, Picos};
use netfold_wire::Station;
use netfold_wire::codec::Frame;
use netfold_wire::frame::MAX_PAYLOAD;

use super::link::{LatencyBreakdown, Packet};
use crate::delay_queue::DelayQueue;

pub struct TimedIo {
    conditions: Conditions,
    /// The driver's CPU time for a full frame's payload, on top of [`Conditions::frame_cost`].
    driver_cost: Picos,
    station: Station,
    /// When the core finishes all the work charged to it so far.
    pub free_at: Picos,
    /// When the host last got a result, or began a call.
    pub active_at: Picos,
    /// The CPU time of all sends and receives so far.
    pub busy: Picos,
    pub inbox: DelayQueue<Picos, Packet>,
    /// Frames for the network to carry, each with the time at which it is ready for the host's link.
    pub outbox: Vec<Packet>,
    /// The latency breakdown of the latest result.
    pub latency: LatencyBreakdown,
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
            inbox: DelayQueue::new(),
            outbox: Vec::new(),
            latency: LatencyBreakdown::default(),
            in_send_call: false,
        }
    }

    fn charge(&mut self, cost: Picos) {
        self.free_at += cost;
        self.busy += cost;
    }

    fn charge_payload(&mut self, frame: &Frame) {
        self.charge(self.driver_cost * frame.payload.len() as u64 / MAX_PAYLOAD as u64);
    }
}

impl FrameIo for TimedIo {
    type Error = Mismatch;

    fn now(&self) -> Duration {
        Duration::from_nanos(self.free_at / 1000)
    }

    /// Each frame leaves as soon as its CPU time has passed, without waiting for the flush.
    fn queue(&mut self, frame: &Frame) {
        if !std::mem::replace(&mut self.in_send_call, true) {
            self.charge(self.conditions.call_cost);
        }
        self.charge(self.conditions.frame_cost);
        self.charge_payload(frame);
        let packet = Packet {
            at: self.free_at + self.conditions.host_to_wire,
            frame: frame.to_vec(self.station),
            latency: self.latency,
        };
        self.outbox.push(packet);
    }

    fn flush(&mut self) -> Result<(), Mismatch> {
        self.in_send_call = false;
        Ok(())
    }

    /// Takes the frames that had arrived when the call began. An empty poll costs no time.
    fn receive(
        &mut self,
        mut handle: impl FnMut(Duration, &Frame) -> Result<bool, Mismatch>,
    ) -> Result<bool, Mismatch> {
        let arrived = || self.inbox.pop_due(self.free_at);
        let packets = Vec::from_iter(std::iter::from_fn(arrived).take(BATCH));
        if packets.is_empty() {
            return Ok(false);
        }
        self.charge(self.conditions.cost(packets.len()));
        let mut frames = Vec::new();
        for packet in &packets {
            if let Ok(frame) = Frame::parse(&packet.frame) {
                self.charge_payload(&frame);
                frames.push((frame, packet.latency));
            }
        }
        for (frame, latency) in frames {
            if handle(self.now(), &frame)? {
                (self.latency, self.active_at) = (latency, self.free_at);
            }
        }
        Ok(true)
    }
}
