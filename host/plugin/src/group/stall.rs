//! A call that gets no result: asks the controller why, says so, and gives up on a lasting fault.

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use netfold_driver::{ControlError, RankLayout, WaitStatus};
use netfold_wire::control::StallCause;

use super::Hold;

/// The controller tells a late member from a dead link by who asks, so a member keeps asking.
const ASK_EVERY: Duration = Duration::from_secs(1);
const ASK_AT_MOST_EVERY: Duration = Duration::from_millis(50);
/// A controller that takes longer has hung.
const ANSWER_WITHIN: Duration = Duration::from_secs(8);
/// The most causes, or ranks, that a report lists.
const LISTED: usize = 4;

type Answer = Result<(Vec<StallCause>, bool), ControlError>;

pub struct Stall<'a> {
    hold: &'a Hold,
    layout: &'a RankLayout,
    world_ranks: &'a [u64],
    rank: usize,
    /// Times count from the last result.
    asked: Duration,
    /// A thread asks, so that a controller that hangs does not hold the call up.
    question: Option<Receiver<Answer>>,
    /// Since when a fault has been found each time, and the latest.
    fault: Option<(Duration, String)>,
    has_given_up: bool,
    said_unknown: bool,
}

impl<'a> Stall<'a> {
    pub fn new(
        hold: &'a Hold,
        layout: &'a RankLayout,
        world_ranks: &'a [u64],
        rank: usize,
    ) -> Self {
        Self {
            hold,
            layout,
            world_ranks,
            rank,
            asked: Duration::ZERO,
            question: None,
            fault: None,
            has_given_up: false,
            said_unknown: false,
        }
    }

    /// Returns whether to go on waiting.
    pub fn look_into(&mut self, WaitStatus { time, round }: WaitStatus) -> bool {
        let settings = self.hold.session.settings;
        let (tell_at, limit) = (settings.stall_after, settings.give_up_after);
        if time < self.asked {
            (self.asked, self.fault) = (Duration::ZERO, None);
        }
        // All that wait must have asked a few times before the first report.
        let period = match tell_at {
            Duration::ZERO => ASK_EVERY,
            _ => (tell_at / 4).clamp(ASK_AT_MOST_EVERY, ASK_EVERY),
        };
        let telling = !tell_at.is_zero() && time >= tell_at;
        let Some(question) = &self.question else {
            if let Some(round) = round.filter(|_| time >= self.asked + period) {
                let (&Hold { session, key }, (answer, question)) = (self.hold, mpsc::channel());
                crate::spawn(move || {
                    drop(answer.send(session.control().stalled(key, round, telling)))
                });
                (self.asked, self.question) = (time, Some(question));
            }
            return true;
        };
        let Ok(reply) = question.try_recv() else {
            if telling
                && time >= self.asked + ANSWER_WITHIN
                && !std::mem::replace(&mut self.said_unknown, true)
            {
                self.tell(
                    time,
                    "it cannot learn why, as the controller does not reply",
                );
            }
            return true;
        };
        self.question = None;
        let (causes, fault, news) = match reply {
            Ok((findings, news)) => {
                let causes = some(findings.iter().map(|finding| self.blame(finding)), "; ");
                (causes, findings.iter().any(|finding| finding.fault), news)
            }
            Err(error) => {
                let news = telling && !std::mem::replace(&mut self.said_unknown, true);
                match error {
                    ControlError::Refused(_) => {
                        ("the controller has lost its group".into(), true, news)
                    }
                    _ => (format!("it cannot learn why, as {error}"), false, news),
                }
            }
        };
        if news {
            self.tell(time, &causes);
        }
        let since = self.fault.take().map_or(time, |fault| fault.0);
        self.fault = fault.then_some((since, causes));
        self.has_given_up = fault && !limit.is_zero() && time >= since + limit;
        !self.has_given_up
    }

    fn tell(&self, time: Duration, causes: &str) {
        let (rank, seconds) = (self.world_ranks[self.rank], time.as_secs_f64());
        crate::warn(format!(
            "rank {rank} has waited {seconds:.0} s for the cards: {causes}"
        ));
    }

    /// The fault that was last found.
    pub fn fault(&self) -> Option<&str> {
        Some(&self.fault.as_ref()?.1)
    }

    /// Why it has given up, if it has.
    pub fn verdict(&self) -> Option<String> {
        let (fault, seconds) = (
            self.fault().filter(|_| self.has_given_up)?,
            self.asked.as_secs(),
        );
        Some(format!("giving up after {seconds} s: {fault}"))
    }

    fn blame(&self, StallCause { host, message, .. }: &StallCause) -> String {
        let member = self.layout.hosts.iter().position(|&own| Some(own) == *host);
        let Some(ranks) = member.map(|member| self.layout.ranks(member)) else {
            return message.clone();
        };
        let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
        let names = ranks.iter().map(|&rank| self.world_ranks[rank].to_string());
        format!("{noun} {}: {message}", some(names, ", "))
    }
}

fn some(items: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    let more = (items.len() > LISTED).then(|| "and more".to_owned());
    Vec::from_iter(items.take(LISTED).chain(more)).join(separator)
}
