//! Records what happens in a simulation: its frames, a timeline, and one card's waveform.

mod capture;
mod timeline;

use std::io::{self, BufWriter, Write};
use std::sync::{Arc, Mutex};

use netfold_bridge::Card;
use netfold_controller::Controller;
use netfold_planning::Topology;
use netfold_planning::conditions::Picos;
use netfold_planning::topology::Peer;

use self::capture::Capture;
use self::timeline::Timeline;
use crate::SharedCard;

/// In the files, each simulation after the first starts at a multiple of this time.
const EPOCH_ALIGNMENT: Picos = 100_000_000;

/// A file to record into. The simulation goes on after a write has failed, and
/// [`Recorder::finish`] returns the error.
pub struct Output {
    name: String,
    writer: io::Result<BufWriter<Box<dyn Write + Send>>>,
}

impl Output {
    pub fn new(name: String, writer: impl Write + Send + 'static) -> Self {
        Self {
            name,
            writer: Ok(BufWriter::new(Box::new(writer))),
        }
    }

    fn put(&mut self, bytes: &[u8]) {
        if let Ok(writer) = &mut self.writer
            && let Err(error) = writer.write_all(bytes)
        {
            self.writer = Err(error);
        }
    }

    fn close(self) -> io::Result<()> {
        match self.writer.and_then(|mut writer| writer.flush()) {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(io::Error::other(
                format!("cannot write {}: {cause}", self.name),
            )),
            _ => Ok(()),
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.put(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The default records nothing. Several simulations may use a recorder in turn, but only one of them may have
/// the waveform.
#[derive(Clone, Default)]
pub struct Recorder(Option<Arc<Mutex<Record>>>);

impl Recorder {
    /// `waveform` is the name of the card to trace, and the file for its waveform.
    pub fn new(
        pcap: Option<Output>,
        timeline: Option<Output>,
        waveform: Option<(String, Output)>,
    ) -> Self {
        let wanted = pcap.is_some() || timeline.is_some() || waveform.is_some();
        let record = Record {
            capture: pcap.map(Capture::new),
            timeline: timeline.map(Timeline::new),
            waveform,
            ..Record::default()
        };
        Self(wanted.then(|| Arc::new(Mutex::new(record))))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Makes the timeline show the cells of `controller` by name.
    pub fn name_cells<R>(&self, controller: &mut Controller<R>) {
        let recorder = self.clone();
        controller.on_cell = Box::new(move |label, name| {
            recorder.with(|record| {
                if let Some(timeline) = &mut record.timeline {
                    timeline.cells.insert(label, name);
                }
            });
        });
    }

    /// Makes the files say that a model of the cards produced them.
    pub(crate) fn label_as_model(&self) {
        self.with(|record| {
            record
                .capture
                .iter_mut()
                .for_each(|capture| capture.is_of_model = true);
            record
                .timeline
                .iter_mut()
                .for_each(Timeline::label_as_model);
        });
    }

    /// Adds an MPI call of a timed program to the timeline. `function` has no `MPI_`.
    pub fn mpi_call(&self, rank: usize, function: &str, start: Picos, length: Picos) {
        self.with(|record| {
            if let Some(timeline) = record.timeline.as_mut().filter(|_| length > 0) {
                timeline.mpi_call(rank, function, record.epoch + start, length);
            }
        });
    }

    /// Completes the files.
    pub fn finish(&self) -> io::Result<()> {
        let mut outcome = Ok(());
        self.with(|record| outcome = std::mem::take(record).finish());
        outcome
    }

    pub(crate) fn with(&self, act: impl FnOnce(&mut Record)) {
        if let Some(record) = &self.0 {
            act(&mut record.lock().expect("a panic ends the simulation"));
        }
    }

    /// Makes the card called `name`, with tracing if its waveform is to be recorded.
    pub(crate) fn card(&self, name: &str) -> SharedCard {
        let mut traced = false;
        self.with(|record| traced = matches!(&record.waveform, Some((card, _)) if card == name));
        match traced {
            true => Card::with_waveform().into(),
            false => SharedCard::default(),
        }
    }

    /// Starts recording a simulation, whose time 0 is now.
    pub(crate) fn begin(&self, topology: &Topology, cards: &[SharedCard], period: Picos) {
        self.with(|record| {
            let watch = |card: &SharedCard| {
                card.lock().watch(period);
                (card.clone(), card.lock().cycle())
            };
            record.cards = cards.iter().map(watch).collect();
            (record.topology, record.period) = (topology.clone(), period);
            record.epoch = record.latest.next_multiple_of(EPOCH_ALIGNMENT);
            record
                .timeline
                .iter_mut()
                .for_each(Timeline::clear_open_rounds);
        });
    }
}

/// The state of a recording. Its methods take times on the clock of the simulation that began last.
#[derive(Default)]
pub(crate) struct Record {
    capture: Option<Capture>,
    timeline: Option<Timeline>,
    waveform: Option<(String, Output)>,
    topology: Topology,
    /// Each card, with its cycle at time 0.
    cards: Vec<(SharedCard, u64)>,
    period: Picos,
    /// In the files' time: when this simulation began, and the latest event.
    epoch: Picos,
    latest: Picos,
}

impl Record {
    /// Writes out the frames up to `now`. The caller must report no earlier arrival afterwards.
    pub fn advance_to(&mut self, now: Picos) {
        self.latest = self.latest.max(self.epoch + now);
        if let Some(capture) = &mut self.capture {
            capture.write_until(self.epoch + now);
        }
    }

    /// Records that a frame occupies the link that ends at `to`.
    pub fn sent(&mut self, to: Peer, start: Picos, length: Picos, frame: &[u8]) {
        let (link, start) = (self.link_name(to), self.epoch + start);
        let from = self.other_end(to);
        if let Some(timeline) = &mut self.timeline {
            timeline.link_busy(link, start, length, frame);
            if let Peer::Host(host) = from {
                timeline.host_sent(&self.topology.hosts()[host].name, start, frame);
            }
        }
    }

    pub fn arrived(&mut self, to: Peer, at: Picos, frame: &[u8]) {
        let (link, at) = (self.link_name(to), self.epoch + at);
        self.latest = self.latest.max(at);
        if let Some(capture) = &mut self.capture {
            capture.add(link, at, frame);
        }
        if let (Some(timeline), Peer::Host(host)) = (&mut self.timeline, to) {
            timeline.host_received(&self.topology.hosts()[host].name, at, frame);
        }
    }

    /// Records CPU time that a host spent on sending `frames` frames, or on receiving if `frames` is 0.
    pub fn host_busy(&mut self, host: usize, start: Picos, length: Picos, frames: usize) {
        if let Some(timeline) = self.timeline.as_mut().filter(|_| length > 0) {
            let call = if frames > 0 { "send" } else { "receive" };
            let name = &self.topology.hosts()[host].name;
            timeline.host_busy(name, self.epoch + start, length, call);
        }
    }

    /// Records a card's stored inputs and waveform since the last poll. Does nothing if `node` is a switch.
    pub fn poll_card(&mut self, node: usize) {
        let Some((card, origin)) = self.cards.get(node) else {
            return;
        };
        let mut card = card.lock();
        while let Some(stored) = card.poll_stored() {
            if let Some(timeline) = &mut self.timeline {
                let at = self.epoch + (stored.cycle - origin) * self.period;
                timeline.stored(self.topology.name(node), at, stored);
            }
        }
        if let Some((_, output)) = &mut self.waveform {
            output.put(card.poll_waveform());
        }
    }

    fn other_end(&self, end: Peer) -> Peer {
        match end {
            Peer::Host(host) => Peer::Port(self.topology.hosts()[host].port),
            Peer::Port(port) => self.topology.peer(port).expect("a frame came by its cable"),
        }
    }

    fn link_name(&self, to: Peer) -> String {
        let from = self.other_end(to);
        format!("{} > {}", self.topology.end(from), self.topology.end(to))
    }

    fn finish(mut self) -> io::Result<()> {
        (0..self.cards.len()).for_each(|card| self.poll_card(card));
        let outputs = [
            self.capture.map(Capture::finish),
            self.timeline.map(Timeline::finish),
            self.waveform.map(|(_, output)| output),
        ];
        outputs
            .into_iter()
            .flatten()
            .map(Output::close)
            .fold(Ok(()), Result::and)
    }
}
