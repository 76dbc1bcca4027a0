//! One rank of a job. It pins, unpins and yields its group by the same [`Pin`] as a rank under the plugin.

use std::cmp::Reverse;

use netfold_driver::{Engine, Pin, RetryTiming, Tuning};
use netfold_network::timed::Program;
use netfold_planning::conditions::Picos;
use netfold_wire::control::{PINNED_FROM_CALL, Reply, Request};
use netfold_wire::jobs::{JobRequest, Notice};

use super::ScenarioResult;
use super::calls::{Gate, RankId};
use super::connection::Connection;
use super::testbed::{TICK, Testbed};

/// The ticks between two reports of a stall, as on a testbed.
const REPORT_TICKS: u64 = 4;

pub struct Membership {
    pub group: u64,
    /// The rank's number in the network.
    pub number: usize,
    pin: Pin,
}

pub struct Rank {
    id: RankId,
    pub connection: Connection,
    pub membership: Option<Membership>,
    /// How many calls the rank has returned from.
    pub finished: u64,
    /// How long the rank computes before its next call. `None` after its last.
    pub work: Option<Picos>,
    /// For how many reports in a row the rank has heard that the rules for a way round a dead link are taken.
    pub reports_cut_off: u32,
}

impl Rank {
    pub fn new(testbed: &mut Testbed, id: RankId) -> Self {
        Self {
            id,
            connection: Connection::new(&mut testbed.controller, id.program, id.job),
            membership: None,
            finished: 0,
            reports_cut_off: 0,
            work: testbed.calls.programs.prepare(id.program),
        }
    }

    /// Joins a group that has been set up for the rank's next call.
    pub fn join(
        &mut self,
        testbed: &mut Testbed,
        group: u64,
        host: usize,
        max_payload: usize,
    ) -> ScenarioResult {
        let (config, details) =
            self.connection
                .join(&mut testbed.controller, group, self.id.member)?;
        let engine = Engine::new(config, RetryTiming::default(), Tuning::default());
        let engine = engine.with_details(&details).with_max_payload(max_payload);
        let number = testbed.network.start(testbed.now, host, engine);
        testbed.calls.ranks.push((self.id, Gate::Waiting));
        let pin = Pin::new(testbed.pin_time(), self.finished + 1);
        self.membership = Some(Membership { group, number, pin });
        self.compute(testbed, number, testbed.now);
        Ok(())
    }

    fn compute(&self, testbed: &mut Testbed, number: usize, from: Picos) {
        match self.work {
            Some(work) => testbed.calls.due.push(Reverse((from + work, number))),
            None => testbed.set_gate(number, Gate::Stopped, from),
        }
    }

    /// Notes that the rank has returned. It computes for `pause` longer than its program says.
    pub fn end_call(&mut self, testbed: &mut Testbed, number: usize, pause: Picos) {
        self.finished += 1;
        self.work = (testbed.calls.programs.prepare(self.id.program)).map(|work| work + pause);
        self.compute(testbed, number, testbed.network.returned_at(number));
    }

    /// Makes the rank's next call, or stops the rank if that call is after its group's last.
    pub fn begin_call(&mut self, testbed: &mut Testbed, at: Picos) -> ScenarioResult {
        let (connection, call) = (&self.connection, self.finished + 1);
        let Membership { group, number, pin } =
            self.membership.as_mut().ok_or("a call has no group")?;
        let mut gate = Gate::Calling;
        if pin.begin_call(testbed.pin_time(), call, call < PINNED_FROM_CALL) {
            let claim = Request::Claim {
                group: *group,
                call,
            };
            let is_lost = connection.last_call(*group).is_none()
                && connection.ask(&mut testbed.controller, claim) == Reply::Claimed { held: false };
            match connection.last_call(*group) {
                Some(last_call) if call > last_call => (gate, self.work) = (Gate::Stopped, Some(0)),
                None if is_lost => {
                    return Err(
                        format!("job {} has lost its group, with no notice", self.id.job).into(),
                    );
                }
                _ => {}
            }
            pin.note_claim(connection.epoch, connection.last_call(*group).is_some());
        }
        testbed.set_gate(*number, gate, at);
        Ok(())
    }

    /// Does what the plugin's threads do: answers notices, unpins the group, and leaves it once the rank has stopped.
    pub fn watch(&mut self, testbed: &mut Testbed) -> ScenarioResult {
        let connection = &mut self.connection;
        connection.send_reports(&mut testbed.controller);
        let Some(Membership {
            group,
            number,
            ref mut pin,
        }) = self.membership
        else {
            return Ok(());
        };
        if !testbed.network.is_running(number) {
            let call = pin.call();
            self.membership = None;
            return connection.leave(&mut testbed.controller, group, call);
        }
        for notice in connection.take_notices() {
            let RankId { job, member, .. } = self.id;
            let call = pin.call();
            testbed.log_event(format!(
                "member {member} of job {job}, at call {call}, reads {notice:?}"
            ));
            match notice {
                Notice::Recall { group: recalled } if recalled == group => {
                    let has_yielded =
                        connection.tell(&mut testbed.controller, JobRequest::Yield { group, call });
                    let is_evicted = connection.last_call(group).is_some();
                    pin.note_yield(has_yielded.then_some(connection.epoch), is_evicted);
                }
                Notice::Evicted { group: evicted, .. } => pin.is_evicted |= evicted == group,
                Notice::Recall { .. } => {}
            }
        }
        let call = self.finished;
        let is_due =
            pin.wants_unpin(call) || pin.is_unpin_due(testbed.pin_time(), connection.epoch);
        let is_settled = testbed.network.rank(number).0.is_settled();
        if is_due && is_settled && pin.may_unpin(call) && pin.unpin(connection.epoch) {
            let is_taken = match pin.is_young() {
                true => {
                    connection.ask(&mut testbed.controller, Request::Rest { group, call })
                        == Reply::Rested
                }
                false => connection.tell(&mut testbed.controller, JobRequest::Idle { group, call }),
            };
            if !is_taken {
                pin.retry_unpin(testbed.pin_time(), true);
            }
        }
        Ok(())
    }

    /// To be called at each tick. Tells the controller now and then if the rank has waited a tick for the cards.
    pub fn report_stall(&mut self, testbed: &mut Testbed) -> ScenarioResult {
        if !(testbed.now / TICK + self.id.job as u64).is_multiple_of(REPORT_TICKS) {
            return Ok(());
        }
        let reports_cut_off = std::mem::take(&mut self.reports_cut_off);
        let Some(Membership { group, number, .. }) = self.membership else {
            return Ok(());
        };
        let (engine, active_at) = testbed.network.rank(number);
        let waits = !engine.is_settled() && testbed.now > active_at + TICK;
        let Some(round) = engine.oldest_round().filter(|_| waits) else {
            return Ok(());
        };
        let sender = engine.stripes().of_round(round);
        let request = Request::Stalled {
            group,
            sender,
            round,
            telling: true,
        };
        let RankId { job, member, .. } = self.id;
        let reply = self.connection.ask(&mut testbed.controller, request);
        let Reply::Found { findings, news } = reply else {
            return Err(
                format!("member {member} of job {job} asks why it waits: {reply:?}").into(),
            );
        };
        if news {
            testbed.log_event(format!("member {member} of job {job} hears {findings:?}"));
        }
        if (findings.iter()).any(|cause| cause.message.ends_with("has no room for its rules")) {
            self.reports_cut_off = reports_cut_off + 1;
        }
        Ok(())
    }
}
