//! The simulator's end of the ranks' connections.
//!
//! A rank runs only from getting a reply until it sends its next batch, and the simulator waits for that. So ranks take
//! turns in the order of virtual time, and their output has that order too.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use netfold_lab::programs::Ranks;
use netfold_launch::failure::say;
use netfold_planning::conditions::Picos;
use netfold_trace::action::{Action, Answer};
use netfold_trace::timer::{self, Reply, Request};
use netfold_wire::calls;

use super::affinity::Core;
use super::relay::Relay;

struct Connection {
    stream: BufReader<UnixStream>,
    actions: VecDeque<Action>,
    /// Held back until the rank's turn.
    reply: Option<Reply>,
}

pub struct LiveRanks {
    /// `None` for a rank that has not reached the simulator.
    connections: Vec<Option<Connection>>,
    _core: Option<Core>,
    relay: Relay,
    pub tally: Vec<u64>,
    /// The rank whose connection has closed too soon.
    lost: usize,
    now: Picos,
    stall_after: Duration,
    /// Since when every answer has been that a poll found nothing, and whether that has been said.
    polling_since: Option<(Instant, bool)>,
}

impl LiveRanks {
    /// Waits until all ranks have connected, or `streams` ends.
    pub fn new(
        streams: impl Iterator<Item = UnixStream>,
        ranks: usize,
        stall_after: Duration,
    ) -> Self {
        let mut connections = Vec::from_iter((0..ranks).map(|_| None));
        for stream in streams.take(ranks) {
            let mut stream = BufReader::with_capacity(1 << 16, stream);
            if let Ok(Some(place)) =
                timer::receive(&mut stream).map(|rank: usize| connections.get_mut(rank))
            {
                stream
                    .get_ref()
                    .set_read_timeout(Some(stall_after).filter(|time| !time.is_zero()))
                    .ok();
                *place = Some(Connection {
                    stream,
                    actions: VecDeque::new(),
                    reply: None,
                });
            }
        }
        let core = Core::claim();
        for (core, connection) in core.iter().cycle().zip(connections.iter().flatten()) {
            core.share_with(connection.stream.get_ref());
        }
        Self {
            _core: core,
            connections,
            relay: Relay::default(),
            tally: vec![0; calls::COUNTS],
            lost: 0,
            now: 0,
            stall_after,
            polling_since: None,
        }
    }

    pub fn describe_loss(&self) -> String {
        format!("rank {} has ended without calling MPI_Finalize", self.lost)
    }

    /// Lets all ranks through `MPI_Finalize`, and then each in turn run to its end.
    pub fn finish(&mut self) {
        let ranks = 0..self.connections.len();
        (ranks.clone()).for_each(|rank| self.answer(rank, self.now, Answer::Met));
        (ranks.clone()).for_each(|rank| drop(self.read_batch(rank)));
        for rank in ranks {
            self.answer(rank, self.now, Answer::Time);
            self.read_batch(rank).ok();
        }
    }

    /// Gives a rank its turn.
    fn read_batch(&mut self, rank: usize) -> io::Result<()> {
        let connection = self.connections[rank]
            .as_mut()
            .ok_or(ErrorKind::NotConnected)?;
        if let Some(reply) = connection.reply.take() {
            timer::send(connection.stream.get_mut(), &reply)?;
        }
        let mut has_been_said = false;
        while let Err(error) = connection.stream.fill_buf() {
            if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) {
                return Err(error);
            } else if error.kind() == ErrorKind::WouldBlock
                && !std::mem::replace(&mut has_been_said, true)
            {
                say(format!(
                    "rank {rank} has had its turn for {:?}, and the others wait: it works, or it waits for a rank outside MPI",
                    self.stall_after
                ));
            }
        }
        for request in timer::receive::<Vec<Request>>(&mut WithoutTimeout(&mut connection.stream))?
        {
            match request {
                Request::Action(action) => connection.actions.push_back(action),
                Request::Count(call, outcome) => self.tally[calls::index(call, outcome)] += 1,
                Request::Exchange(exchange) => self.relay.add(rank, exchange),
                Request::Folded(id, result) => self.relay.share(id, result),
            }
        }
        Ok(())
    }

    /// A deadlock among ranks that poll cannot be told from a long wait, so it only gets a warning.
    fn watch_polls(&mut self, rank: usize, is_empty_poll: bool) {
        if !is_empty_poll || self.stall_after.is_zero() {
            self.polling_since = None;
            return;
        }
        let (since, has_been_said) = self
            .polling_since
            .get_or_insert_with(|| (Instant::now(), false));
        if since.elapsed() > self.stall_after && !std::mem::replace(has_been_said, true) {
            say(format!(
                "for {:?} no MPI call has completed, while rank {rank} polls: the program may be deadlocked",
                self.stall_after
            ));
        }
    }
}

/// Reads on through the socket's time-out.
struct WithoutTimeout<R>(R);

impl<R: io::Read> io::Read for WithoutTimeout<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => ErrorKind::Interrupted.into(),
            _ => error,
        })
    }
}

impl Ranks for LiveRanks {
    fn next(&mut self, rank: usize, now: Picos) -> Option<Action> {
        (self.lost, self.now) = (rank, now);
        if self.connections[rank].as_ref()?.actions.is_empty() {
            self.read_batch(rank).ok()?;
        }
        self.connections[rank].as_mut()?.actions.pop_front()
    }

    fn answer(&mut self, rank: usize, now: Picos, mut answer: Answer) {
        match &mut answer {
            Answer::Completed(completions) => {
                self.watch_polls(rank, false);
                (completions.iter_mut()).for_each(|completion| self.relay.attach(rank, completion));
            }
            Answer::Probed(_) => self.watch_polls(rank, false),
            Answer::NothingBefore(_) => self.watch_polls(rank, true),
            _ => {}
        }
        let (is_for_all, reply) = (matches!(answer, Answer::Met), Reply { now, answer });
        match &mut self.connections[rank] {
            // If the rank has gone, reading its next batch finds that out.
            Some(connection) if is_for_all => {
                drop(timer::send(connection.stream.get_mut(), &reply))
            }
            Some(connection) => connection.reply = Some(reply),
            None => {}
        }
    }
}
