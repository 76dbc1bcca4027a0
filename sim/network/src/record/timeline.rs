//! Hosts, links and cells over time, as the JSON trace events that Perfetto opens.
//!
//! Hosts, links, cells and a timed program's ranks are one Perfetto process each. Slices that never overlap go on a thread. Rounds
//! overlap, so they are asynchronous slices, which Perfetto stacks on one track for each name.

use std::collections::HashMap;

use netfold_bridge::Stored;
use netfold_planning::conditions::{Picos, micros};
use netfold_wire::Label;
use netfold_wire::codec::{Frame, Header};
use serde_json::{Value, json};

use super::Output;

const HOSTS: usize = 1;
const LINKS: usize = 2;
const CELLS: usize = 3;
const RANKS: usize = 4;

/// A track's name, a group's key if the name does not imply one, and a round.
type Round = (String, u64, u32);

pub struct Timeline {
    output: Output,
    /// The name of the cell that last had each label.
    pub cells: HashMap<Label, String>,
    threads: HashMap<String, usize>,
    /// The id of each slice that has begun and not ended.
    open: HashMap<Round, u64>,
    events: u64,
    has_ranks: bool,
    is_of_model: bool,
}

impl Timeline {
    pub fn new(mut output: Output) -> Self {
        output.put(br#"{"displayTimeUnit":"ns","traceEvents":["#);
        let mut timeline = Self {
            output,
            cells: HashMap::new(),
            threads: HashMap::new(),
            open: HashMap::new(),
            events: 0,
            has_ranks: false,
            is_of_model: false,
        };
        for (pid, name) in [(HOSTS, "Hosts"), (LINKS, "Links"), (CELLS, "Cells")] {
            timeline.name_process(pid, name);
        }
        timeline
    }

    pub fn link_busy(&mut self, link: String, start: Picos, length: Picos, bytes: &[u8]) {
        let (name, args) = match Frame::parse(bytes) {
            Ok(Frame { header, payload }) => (
                if header.marked {
                    "marked frame"
                } else {
                    "frame"
                },
                json!({"sender": header.sender, "round": header.round, "payload": payload.len()}),
            ),
            Err(_) => ("other frame", json!({"bytes": bytes.len()})),
        };
        self.slice((LINKS, link), name, [start, length], args);
    }

    pub fn host_busy(&mut self, host: &str, start: Picos, length: Picos, call: &str) {
        self.slice((HOSTS, host.into()), call, [start, length], json!({}));
    }

    pub fn mpi_call(&mut self, rank: usize, function: &str, start: Picos, length: Picos) {
        if !std::mem::replace(&mut self.has_ranks, true) {
            self.name_process(RANKS, "Ranks");
        }
        let (track, name) = ((RANKS, format!("rank {rank}")), format!("MPI_{function}"));
        self.slice(track, &name, [start, length], json!({}));
    }

    pub fn label_as_model(&mut self) {
        if !std::mem::replace(&mut self.is_of_model, true) {
            self.name_process(CELLS, "Cells, in a model of the cards");
        }
    }

    fn name_process(&mut self, pid: usize, name: &str) {
        self.write(json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}));
    }

    /// Begins a round's slice, unless the frame is marked: a retransmission's round may be over already.
    pub fn host_sent(&mut self, host: &str, at: Picos, bytes: &[u8]) {
        if let Ok(Frame { header, .. }) = Frame::parse(bytes)
            && !header.marked
        {
            self.begin(HOSTS, host_round(host, header), at);
        }
    }

    pub fn host_received(&mut self, host: &str, at: Picos, bytes: &[u8]) {
        if let Ok(Frame { header, .. }) = Frame::parse(bytes) {
            self.end(HOSTS, &host_round(host, header), at);
        }
    }

    pub fn stored(&mut self, card: &str, at: Picos, stored: Stored) {
        let name = self.cells.get(&stored.cell).map_or("cell", String::as_str);
        let track = format!("{card} {name}, sender {}", stored.cell.0);
        let round = (track, 0, stored.round);
        self.begin(CELLS, round.clone(), at);
        if stored.complete {
            self.end(CELLS, &round, at);
        }
    }

    /// Leaves the open rounds without an end event, since the next simulation uses their numbers again.
    pub fn clear_open_rounds(&mut self) {
        self.open.clear();
    }

    pub fn finish(mut self) -> Output {
        self.output.put(match self.is_of_model {
            true => b"\n],\"engine\":\"model\"}\n",
            false => b"\n]}\n",
        });
        self.output
    }

    fn slice(
        &mut self,
        (pid, thread): (usize, String),
        name: &str,
        [start, length]: [Picos; 2],
        args: Value,
    ) {
        // Thread ids start above the process ids: Perfetto takes a thread with its process's id for the main thread.
        let next = RANKS + 1 + self.threads.len();
        let tid = *self.threads.entry(thread.clone()).or_insert(next);
        if tid == next {
            self.write(json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": thread}}));
        }
        // Perfetto keeps whole nanoseconds, and drops a slice that rounding makes overlap the previous slice.
        let [start, end] = [start, start + length].map(|time| time - time % 1000);
        self.write(json!({
            "ph": "X", "name": name, "pid": pid, "tid": tid, "ts": micros(start), "dur": micros(end - start), "args": args,
        }));
    }

    fn begin(&mut self, pid: usize, round: Round, at: Picos) {
        if !self.open.contains_key(&round) {
            let id = self.events;
            self.async_event("b", pid, &round, id, at);
            self.open.insert(round, id);
        }
    }

    fn end(&mut self, pid: usize, round: &Round, at: Picos) {
        if let Some(id) = self.open.remove(round) {
            self.async_event("e", pid, round, id, at);
        }
    }

    fn async_event(
        &mut self,
        phase: &str,
        pid: usize,
        (name, _, round): &Round,
        id: u64,
        at: Picos,
    ) {
        self.write(json!({
            "ph": phase, "cat": "round", "name": name, "pid": pid, "tid": pid,
            "id2": {"local": format!("{id:#x}")}, "ts": micros(at), "args": {"round": round},
        }));
    }

    fn write(&mut self, event: Value) {
        let comma = if self.events == 0 { "" } else { "," };
        self.output.put(format!("{comma}\n{event}").as_bytes());
        self.events += 1;
    }
}

fn host_round(host: &str, header: Header) -> Round {
    (format!("{host} rounds"), header.group, header.round)
}
