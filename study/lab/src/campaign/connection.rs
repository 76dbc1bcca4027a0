//! A model of a rank's connection to the controller, on which no message takes any time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use netfold_controller::service::Outbox;
use netfold_controller::{Client, Service};
use netfold_wire::Label;
use netfold_wire::control::{GroupDetails, MemberConfig, Reply, Request};
use netfold_wire::jobs::{JobReply, JobRequest, Notice, Owner, Usage};

use super::ScenarioResult;
use super::testbed::SimulatedController;

#[derive(Default)]
struct Received {
    unread: Vec<Notice>,
    recalled: BTreeSet<u64>,
    /// By group.
    last_calls: BTreeMap<u64, u64>,
}

#[derive(Default)]
struct Inbox {
    received: Mutex<Received>,
    is_sending: AtomicBool,
}

impl Inbox {
    fn received(&self) -> MutexGuard<'_, Received> {
        self.received.lock().expect("a panic ends the scenario")
    }
}

impl Outbox for Inbox {
    fn is_quiet(&self) -> bool {
        !self.is_sending.load(Ordering::Relaxed)
    }

    fn send(&self, notice: Notice) {
        let mut received = self.received();
        match notice {
            Notice::Recall { group } => _ = received.recalled.insert(group),
            Notice::Evicted { group, last_call } => {
                _ = received.last_calls.entry(group).or_insert(last_call)
            }
        }
        received.unread.push(notice);
    }
}

pub struct Connection {
    client: Client,
    job: u64,
    inbox: Arc<Inbox>,
    /// The groups that the rank has joined, with its label in each.
    joined: BTreeMap<u64, Label>,
    /// What the rank reports of some of those groups, and the groups whose reports the controller has yet to take.
    usage: BTreeMap<u64, Usage>,
    unreported: Vec<u64>,
    /// How many times the rank has connected.
    pub epoch: u64,
}

impl Connection {
    pub fn new(controller: &mut SimulatedController, client: usize, job: usize) -> Self {
        let mut connection = Self {
            client: Client(client as u64),
            job: job as u64,
            inbox: Arc::default(),
            joined: BTreeMap::new(),
            usage: BTreeMap::new(),
            unreported: Vec::new(),
            epoch: 0,
        };
        connection.connect(controller);
        connection
    }

    /// Introduces the rank, and holds its groups again.
    pub fn connect(&mut self, controller: &mut SimulatedController) {
        self.epoch += 1;
        self.unreported = self.usage.keys().copied().collect();
        let owner = Owner {
            id: self.job,
            ..Owner::default()
        };
        self.tell(controller, JobRequest::Introduce { owner });
        for (&group, &sender) in &self.joined {
            self.ask(controller, Request::Hold { group, sender });
        }
    }

    pub fn close(self, controller: &mut SimulatedController) -> ScenarioResult {
        Ok(controller.handle_disconnect(self.client)?)
    }

    /// While the rank seems to be sending, the controller must put its notices off.
    pub fn set_sending(&self, is_sending: bool) {
        self.inbox.is_sending.store(is_sending, Ordering::Relaxed);
    }

    pub fn take_notices(&self) -> Vec<Notice> {
        std::mem::take(&mut self.inbox.received().unread)
    }

    pub fn last_call(&self, group: u64) -> Option<u64> {
        self.inbox.received().last_calls.get(&group).copied()
    }

    /// How many groups the rank has been told are recalled, and how many others are evicted.
    pub fn groups_taken(&self) -> (u64, u64) {
        let Received {
            recalled,
            last_calls,
            ..
        } = &*self.inbox.received();
        let evicted = last_calls.keys().filter(|group| !recalled.contains(group));
        (recalled.len() as u64, evicted.count() as u64)
    }

    fn outbox(&self) -> Arc<dyn Outbox> {
        self.inbox.clone()
    }

    pub fn ask(&self, controller: &mut SimulatedController, request: Request) -> Reply {
        controller.handle_request(self.client, request)
    }

    /// Returns whether the controller took the request.
    pub fn tell(&self, controller: &mut SimulatedController, request: JobRequest) -> bool {
        (controller.handle_job_request(self.client, request, &self.outbox())).is_ok()
    }

    /// Makes the rank the one that reports on a group.
    pub fn report(
        &mut self,
        controller: &mut SimulatedController,
        group: u64,
        ranks: usize,
        is_persistent: bool,
    ) {
        self.usage.insert(
            group,
            Usage {
                ranks,
                is_persistent,
                ..Usage::default()
            },
        );
        self.unreported.push(group);
        self.send_reports(controller);
    }

    pub fn send_reports(&mut self, controller: &mut SimulatedController) {
        let mut unreported = std::mem::take(&mut self.unreported);
        unreported.retain(|&group| {
            let report = |&usage| JobRequest::Report {
                group,
                age_seconds: 0,
                usage,
            };
            (self.usage.get(&group).map(report))
                .is_some_and(|report| !self.tell(controller, report))
        });
        self.unreported = unreported;
    }

    /// The reply to an `Open`, or `None` while the controller makes room.
    pub fn open(
        &self,
        controller: &mut SimulatedController,
        open: &Request,
    ) -> ScenarioResult<Option<Reply>> {
        let message = serde_json::to_vec(open)?;
        let reply = controller.handle_message(self.client, &message, &self.outbox())?;
        Ok(match serde_json::from_slice(&reply) {
            Ok(JobReply::Later) => None,
            _ => Some(serde_json::from_slice(&reply)?),
        })
    }

    pub fn join(
        &mut self,
        controller: &mut SimulatedController,
        group: u64,
        member: usize,
    ) -> ScenarioResult<(MemberConfig, GroupDetails)> {
        let reply = self.ask(
            controller,
            Request::Join {
                group,
                member: member as u32,
            },
        );
        let (Some(details), &Reply::Joined(config)) = (controller.details(&reply), &reply) else {
            return Err(format!(
                "member {member} of job {} could not join: {reply:?}",
                self.job
            )
            .into());
        };
        self.joined.insert(group, config.sender);
        Ok((config, details))
    }

    pub fn leave(
        &mut self,
        controller: &mut SimulatedController,
        group: u64,
        call: u64,
    ) -> ScenarioResult {
        self.joined.remove(&group);
        self.usage.remove(&group);
        self.tell(controller, JobRequest::Leave { group, call });
        match self.joined.is_empty() && controller.serves(self.client) {
            true => {
                Err(format!("a rank of job {} holds a group that it has left", self.job).into())
            }
            false => Ok(()),
        }
    }

    /// Fails if a restarted controller lacks one of the rank's groups, and no notice has said that it is taken.
    pub fn check_adopted(&self, controller: &mut SimulatedController) -> ScenarioResult {
        for &group in self
            .joined
            .keys()
            .filter(|&&group| self.last_call(group).is_none())
        {
            if self.ask(controller, Request::Claim { group, call: 1 })
                != (Reply::Claimed { held: true })
            {
                return Err(format!("a group of job {} was not adopted", self.job).into());
            }
        }
        Ok(())
    }
}
