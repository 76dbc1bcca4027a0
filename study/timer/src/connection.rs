//! The rank's connection to the simulator, and what the rank knows of its virtual time.

use std::io::BufReader;
use std::os::unix::net::UnixStream;

use netfold_abi::{Name, exit};
use netfold_trace::Nanos;
use netfold_trace::action::{Action, Answer};
use netfold_trace::timer::{self, Reply, Request};
use rustc_hash::FxHashMap;

/// Requests that need no answer wait for one that does, up to about this many bytes.
const MAX_BATCH: usize = 1 << 20;
/// The time of a Test or a probe that finds nothing.
const POLL: Nanos = 100;
/// A rank that polls again sooner than this is waiting, not working.
const MAX_POLL_GAP: Nanos = 2000;
/// After a poll has found nothing, the same poll finds nothing for at least this long, and for this share of the time that
/// the rank has polled for. Asking the simulator each time would make a long wait very slow to simulate.
const MIN_QUIET: Nanos = 400;
const QUIET_SHARE: Nanos = 64;

pub struct Connection {
    stream: BufReader<UnixStream>,
    batch: Vec<Request>,
    batch_bytes: usize,
    functions: FxHashMap<Name, u16>,
    /// The call in progress, until the simulator is told of it.
    untold_call: Option<Name>,
    /// How many earlier calls it was never told of.
    unreported: FxHashMap<Name, u64>,
    latest_poll: Option<Name>,
    /// The latest call was `MPI_Wtime`, after a sleep.
    has_slept_on_clock: bool,
    /// The time that the simulator has not been told of.
    work: Nanos,
    polling: Nanos,
    /// The virtual time. While `is_behind`, it leaves out what the batch's actions take.
    now: Nanos,
    is_behind: bool,
    /// Since when the rank has done nothing but poll, and until when each of those polls finds nothing.
    polling_since: Option<Nanos>,
    quiet_until: FxHashMap<u64, Nanos>,
}

impl Connection {
    pub fn open(rank: usize) -> Self {
        let connect = || {
            let mut stream =
                UnixStream::connect(std::env::var_os(timer::SOCKET).unwrap_or_default())?;
            timer::send(&mut stream, &rank).map(|()| stream)
        };
        let stream = connect().unwrap_or_else(|cause| {
            exit(format!(
                "cannot reach the simulator, which times one MPI program in a run: {cause}"
            ))
        });
        Self {
            stream: BufReader::new(stream),
            batch: Vec::new(),
            batch_bytes: 0,
            functions: FxHashMap::default(),
            untold_call: None,
            unreported: FxHashMap::default(),
            has_slept_on_clock: false,
            latest_poll: None,
            work: 0,
            polling: 0,
            now: 0,
            is_behind: false,
            polling_since: None,
            quiet_until: FxHashMap::default(),
        }
    }

    /// Begins an MPI call, after the program's `work`. A `sleep` takes time only in a loop that waits: after a poll that
    /// found nothing, or from the second time in a row before `MPI_Wtime`.
    pub fn begin_call(&mut self, name: Name, work: Nanos, sleep: Nanos) {
        if let Some(earlier) = self.untold_call.replace(name) {
            *self.unreported.entry(earlier).or_default() += 1;
        }
        let is_on_clock = sleep > 0 && name == "Wtime";
        let awaits_clock =
            std::mem::replace(&mut self.has_slept_on_clock, is_on_clock) && is_on_clock;
        let sleep = sleep * u64::from(awaits_clock || self.polling_since.is_some());
        (self.now, self.polling) = (self.now + work + sleep, self.polling + sleep);
        match self.polling_since.is_some() && work < MAX_POLL_GAP {
            true => self.polling += work,
            false => self.work += work,
        }
    }

    /// The virtual time in `MPI_Wtime`, which is not worth a word to the simulator unless the rank is behind.
    pub fn time(&mut self) -> Nanos {
        if self.is_behind {
            self.ask(Action::Time);
        }
        self.now
    }

    pub fn known_time(&self) -> Nanos {
        self.now
    }

    /// Tells the simulator of the call in progress, unless it knows.
    pub fn tell_call(&mut self) {
        let Some(name) = self.untold_call.take() else {
            return;
        };
        // The time of empty polls goes to the latest of them, even if another function ends them.
        if let Some(poll) = self.latest_poll.take().filter(|&poll| poll != name)
            && let Some(count @ 1..) = self.unreported.get_mut(poll)
        {
            *count -= 1;
            self.report_call(poll);
        }
        self.report_call(name);
    }

    fn report_call(&mut self, name: Name) {
        let next = self.functions.len() as u16;
        let function = *self.functions.entry(name).or_insert(next);
        let name = (function == next).then(|| Action::Function(name.into()));
        let call = Action::Call {
            function,
            work: std::mem::take(&mut self.work),
            polling: std::mem::take(&mut self.polling),
        };
        (self.batch).extend(name.into_iter().chain([call]).map(Request::Action));
    }

    /// Returns once all ranks have ended.
    pub fn end(&mut self) {
        self.tell_call();
        for (name, calls) in std::mem::take(&mut self.unreported) {
            self.tell(Action::Unreported(name.into(), calls), 0);
        }
        self.ask(Action::End);
    }

    /// Queues a request that holds `bytes` of data.
    pub fn queue(&mut self, request: Request, bytes: usize) {
        self.tell_call();
        self.batch.push(request);
        self.batch_bytes += bytes + size_of::<Request>();
    }

    pub fn tell(&mut self, action: Action, bytes: usize) {
        self.is_behind |= !matches!(action, Action::Receive(..));
        self.stop_polling();
        self.queue(Request::Action(action), bytes);
    }

    /// To be called at the end of each MPI call, so that a rank that only sends does not fill its memory.
    pub fn limit_batch(&mut self) {
        if self.batch_bytes > MAX_BATCH {
            self.ask(Action::Time);
        }
    }

    pub fn ask(&mut self, action: Action) -> Answer {
        self.stop_polling();
        self.exchange(action)
    }

    /// Asks a question that does not block. `key` tells it from the rank's other polls. Returns `None` if it finds nothing.
    pub fn poll(&mut self, key: u64, action: impl FnOnce() -> Action) -> Option<Answer> {
        if self
            .quiet_until
            .get(&key)
            .is_none_or(|&until| until <= self.now)
        {
            let answer = self.exchange(action());
            let Answer::NothingBefore(certain) = answer else {
                self.stop_polling();
                return Some(answer);
            };
            let waited = self.now - *self.polling_since.get_or_insert(self.now);
            let assumed = self.now + MIN_QUIET.max(waited / QUIET_SHARE);
            (self.quiet_until).insert(key, assumed.max(certain.div_ceil(1000)));
        }
        (self.now, self.polling) = (self.now + POLL, self.polling + POLL);
        crate::clock::add_charged(POLL);
        self.latest_poll = self.untold_call;
        None
    }

    fn stop_polling(&mut self) {
        if self.polling_since.take().is_some() {
            self.quiet_until.clear();
        }
    }

    fn exchange(&mut self, action: Action) -> Answer {
        self.queue(Request::Action(action), 0);
        let sent = timer::send(self.stream.get_mut(), &self.batch);
        self.batch.clear();
        let reply = sent.and_then(|()| timer::receive(&mut self.stream));
        let Reply { now, answer } = reply.unwrap_or_else(|_| exit("the simulator has ended"));
        (self.now, self.is_behind, self.batch_bytes) = (self.now.max(now / 1000), false, 0);
        answer
    }
}
