//! Each Ethernet port: its buffer and its queues by a loop inside the card, and its MAC if a cable brings its frames back.

use std::io;
use std::time::Duration;

use netfold_planning::conditions::Conditions;
use netfold_wire::Label;
use netfold_wire::frame::{HEADER_AT, MAX_PAYLOAD, frame_len};
use netfold_wire::registers::{self as reg, DMA_PORT};
use rand::Rng;

use super::exchange::{Failure, answer_rule, cell, encode, header, store_rules};
use super::{ANSWER, LinkMeasurements, LocalCard, SelfTest};
use crate::card;
use crate::doctor::Finding;

/// Enough full frames to fill the larger queue 18 times with random bits.
const FRAMES: u32 = 384;
const PROBES: u32 = 16;
const PROBE_TIME: Duration = Duration::from_millis(100);
/// The last byte of the UDP destination port.
const UDP_PORT_AT: usize = HEADER_AT - 5;

/// The cycles from a small frame's leaving until it is forwarded again, and those between full frames that arrive back to back.
struct CableTimes {
    round_trip: u32,
    spacing: u32,
}

impl<C: LocalCard> SelfTest<'_, C> {
    /// Tests `ports`, a mask, and measures the first that has a cable.
    pub(super) fn test_ports(
        &mut self,
        ports: u8,
        clock_mhz: f64,
    ) -> io::Result<Option<LinkMeasurements>> {
        let mut link = None;
        for port in (0..DMA_PORT).filter(|port| ports >> port & 1 == 1) {
            if let Some(inside) = self.test_inside(port)?
                && let Some(cable) = self.test_cable(port)?
                && link.is_none()
            {
                link = Some(self.report_link(port, inside, &cable, clock_mhz));
            }
        }
        if link.is_none() {
            let cause =
                "latency: it needs a loop-back cable, or one between two of the card's ports";
            (self.report)(Finding::Unknown(cause.into()));
        }
        Ok(link)
    }

    /// Returns the cycles of a small frame's round trip inside the card, if the port works.
    fn test_inside(&mut self, port: u8) -> io::Result<Option<u32>> {
        if self.report_if_stalled(port)? {
            return Ok(None);
        }
        let damaged = self.card.read(reg::Counter::Crc.address())?;
        self.card.write(reg::SELF_TEST, reg::ISOLATED | 1 << port)?;
        let mut outcome = self
            .echo(port, FRAMES, MAX_PAYLOAD, false)?
            .map_err(|failure| ("netfold's frames", failure));
        if outcome.is_ok() {
            self.card.write(reg::FLOOD, 1 << port | 1 << DMA_PORT)?;
            outcome = self
                .echo(port, FRAMES / 2, MAX_PAYLOAD, true)?
                .map_err(|failure| ("other traffic", failure));
            self.card.write(reg::FLOOD, 0)?;
        }
        // The port drops a frame that its own queue has damaged, and the second attempt may well pass.
        if self.card.read(reg::Counter::Crc.address())? != damaged {
            outcome = Err(("netfold's frames", Failure::Damaged));
        }
        let round_trip = outcome
            .is_ok()
            .then(|| self.time_round_trip(port))
            .transpose()?;
        self.card.write(reg::SELF_TEST, reg::ISOLATED)?;
        (self.report)(match outcome {
            Ok(()) => Finding::Good(format!("port {port}: its frame buffer and its queues")),
            Err((kind, failure)) => Finding::Fault(format!(
                "port {port}: its buffer, or its queue for {kind}: {failure}"
            )),
        });
        Ok(round_trip)
    }

    fn report_if_stalled(&mut self, port: u8) -> io::Result<bool> {
        let is_stalled = self.card.read(reg::STALLED)? >> port & 1 == 1;
        if is_stalled {
            let cause = "its MAC takes no frames, so it cannot be tested: is its link down?";
            (self.report)(Finding::Unknown(format!("port {port}: {cause}")));
        }
        Ok(is_stalled)
    }

    fn test_cable(&mut self, port: u8) -> io::Result<Option<CableTimes>> {
        let group = self.rng.random();
        card::install(self.card, &[answer_rule(group, 1 << port)])?;
        let (before, damaged) = (self.heard()?, self.card.read(reg::Counter::Crc.address())?);
        (0..PROBES)
            .try_for_each(|round| self.card.send(&encode(header(group, ANSWER, round), &[])))?;
        let has_cable = self.discard_frames(PROBE_TIME)? > 0;
        if self.report_if_stalled(port)? {
            return Ok(None);
        }
        let after = self.heard()?;
        let far = (0..DMA_PORT)
            .max_by_key(|&far| after[usize::from(far)].wrapping_sub(before[usize::from(far)]));
        let name = format!("port {port}, by its cable to port {}", far.unwrap_or(port));
        let outcome = has_cable
            .then(|| self.echo(port, FRAMES, MAX_PAYLOAD, false))
            .transpose()?;
        let damaged = self
            .card
            .read(reg::Counter::Crc.address())?
            .wrapping_sub(damaged);
        let finding = match outcome {
            _ if damaged > 0 => Finding::Fault(format!(
                "port {port}: its MAC or its cable damaged {damaged} frames"
            )),
            None => Finding::Unknown(format!(
                "port {port}: no cable brings its frames back, so its MAC is not tested, nor on PLUS and OpenNIC its receive buffer"
            )),
            Some(Err(failure)) => Finding::Fault(format!("{name}: {failure}")),
            Some(Ok(())) => {
                (self.report)(Finding::Good(format!(
                    "{name}: {FRAMES} full frames came back"
                )));
                let (round_trip, spacing) = (self.time_round_trip(port)?, self.time_spacing(port)?);
                return Ok(Some(CableTimes {
                    round_trip,
                    spacing,
                }));
            }
        };
        (self.report)(finding);
        Ok(None)
    }

    fn heard(&mut self) -> io::Result<Vec<u32>> {
        (0..DMA_PORT)
            .map(|port| self.card.read(reg::heard(port)))
            .collect()
    }

    /// Sends frames out of `port`, and expects each back. `as_other` disguises them as other traffic.
    fn echo(
        &mut self,
        port: u8,
        frames: u32,
        bytes: usize,
        as_other: bool,
    ) -> io::Result<Result<(), Failure>> {
        let group = self.rng.random();
        card::install(self.card, &[answer_rule(group, 1 << port)])?;
        for round in 0..frames {
            let (header, payload) = (header(group, ANSWER, round), self.random_bytes(bytes));
            let mut frame = encode(header, &payload);
            frame[UDP_PORT_AT] ^= u8::from(as_other);
            if let Err(failure) = self.exchange(&[frame], header, &payload)? {
                return Ok(Err(failure));
            }
        }
        Ok(Ok(()))
    }

    /// The least of a few readings, as other traffic can only add to one.
    fn time_round_trip(&mut self, port: u8) -> io::Result<u32> {
        let mut least = u32::MAX;
        for _ in 0..PROBES {
            if self.echo(port, 1, 0, false)?.is_ok() {
                least = least.min(self.card.read(reg::INTERVAL)?);
            }
        }
        Ok(least)
    }

    /// One frame completes two cells, so that their results leave back to back.
    fn time_spacing(&mut self, port: u8) -> io::Result<u32> {
        let (group, sender) = (self.rng.random(), Label(0));
        let mut rules = store_rules(group, sender, &[(cell(0, 1, 1), 0), (cell(1, 1, 1), 0)]);
        rules.push(answer_rule(group, 1 << port));
        card::install(self.card, &rules)?;
        let mut readings = Vec::new();
        for round in 0..3 {
            self.card
                .send(&encode(header(group, sender, round), &[0; MAX_PAYLOAD]))?;
            self.discard_frames(PROBE_TIME)?;
            readings.push(self.card.read(reg::INTERVAL)?);
        }
        readings.sort();
        Ok(readings[1])
    }

    fn report_link(
        &mut self,
        port: u8,
        inside: u32,
        cable: &CableTimes,
        clock_mhz: f64,
    ) -> LinkMeasurements {
        let reference = Conditions::default();
        let bits = |payload| 8.0 * (frame_len(payload) + reference.framing) as f64;
        let [inside, round_trip, spacing] =
            [inside, cable.round_trip, cable.spacing].map(|cycles| f64::from(cycles) / clock_mhz);
        let gigabits = bits(MAX_PAYLOAD) / spacing / 1e3;
        let on_wire = bits(0) / gigabits / 1e3 + reference.cable as f64 / 1e6;
        let mac_us = (round_trip - inside - on_wire).max(0.0);
        (self.report)(Finding::Good(format!(
            "latency: a small frame takes {round_trip:.2} µs through the card and port {port}'s cable, \
             {inside:.2} µs of it in the core; full frames flow at {gigabits:.1} Gb/s"
        )));
        LinkMeasurements { mac_us, gigabits }
    }
}
