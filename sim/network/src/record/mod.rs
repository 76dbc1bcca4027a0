//! Writes down what happens in a simulation: its frames, a timeline, and one card's waveform.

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

/// Each simulation after the first starts at a multiple of this.
const GAP: Picos = 100_000_000;

/// A file to record into. The simulation goes on after a write has failed, and
/// [`Recorder::finish`] tells of that.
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

/// The default records nothing. Simulations may use one in turn, but only one may have the waveform.
#[derive(Clone, Default)]
pub struct Recorder(Option<Arc<Mutex<Record>>>);

impl Recorder {
    /// `waveform` has the name of its card.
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

    /// Has the timeline call that controller's cells by their names.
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

    /// A new card of the kind that the record needs.
    pub(crate) fn card(&self, name: &str) -> SharedCard {
        let mut traced = false;
        self.with(|record| {
            traced = record
                .waveform
                .as_ref()
                .is_some_and(|(card, _)| card == name)
        });
        if traced {
            Card::with_waveform()
        } else {
            Card::default()
        }
        .into()
    }

    /// A simulation's time 0 is now.
    pub(crate) fn begin(&self, topology: &Topology, cards: &[SharedCard], period: Picos) {
        self.with(|record| {
            let watch = |card: &SharedCard| {
                card.lock().watch(period);
                (card.clone(), card.lock().cycle())
            };
            record.cards = cards.iter().map(watch).collect();
            (record.topology, record.period) = (topology.clone(), period);
            record.epoch = record.latest.next_multiple_of(GAP);
            record.timeline.iter_mut().for_each(Timeline::forget_rounds);
        });
    }
}

/// It takes the times of the simulation that began last.
#[derive(Default)]
pub(crate) struct Record {
    capture: Option<Capture>,
    timeline: Option<Timeline>,
    waveform: Option<(String, Output)>,
    topology: Topology,
    /// Each with its cycle at time 0.
    cards: Vec<(SharedCard, u64)>,
    period: Picos,
    /// In the files' time: when this simulation began, and the latest event.
    epoch: Picos,
    latest: Picos,
}

impl Record {
    /// No frame will arrive before `now` any more.
    pub fn reach(&mut self, now: Picos) {
        self.latest = self.latest.max(self.epoch + now);
        if let Some(capture) = &mut self.capture {
            capture.write_until(self.epoch + now);
        }
    }

    /// A frame takes up the link that leads `to` there.
    pub fn sent(&mut self, to: Peer, start: Picos, length: Picos, frame: &[u8]) {
        let (link, start) = (self.link(to), self.epoch + start);
        let from = self.far(to);
        if let Some(timeline) = &mut self.timeline {
            timeline.carried(link, start, length, frame);
            if let Peer::Host(host) = from {
                timeline.host_sent(&self.topology.hosts()[host].name, start, frame);
            }
        }
    }

    pub fn arrived(&mut self, to: Peer, at: Picos, frame: &[u8]) {
        let (link, at) = (self.link(to), self.epoch + at);
        self.latest = self.latest.max(at);
        if let Some(capture) = &mut self.capture {
            capture.add(link, at, frame);
        }
        if let (Some(timeline), Peer::Host(host)) = (&mut self.timeline, to) {
            timeline.host_heard(&self.topology.hosts()[host].name, at, frame);
        }
    }

    /// A host's core pays for sending these frames, or with none for receiving.
    pub fn worked(&mut self, host: usize, start: Picos, length: Picos, frames: usize) {
        if let Some(timeline) = self.timeline.as_mut().filter(|_| length > 0) {
            let call = if frames > 0 { "send" } else { "receive" };
            timeline.host_worked(
                &self.topology.hosts()[host].name,
                self.epoch + start,
                length,
                call,
            );
        }
    }

    /// Takes what a card has done since the last look. A switch has nothing to show.
    pub fn look_into(&mut self, node: usize) {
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

    fn far(&self, end: Peer) -> Peer {
        match end {
            Peer::Host(host) => Peer::Port(self.topology.hosts()[host].port),
            Peer::Port(port) => self.topology.peer(port).expect("a frame came by its cable"),
        }
    }

    fn link(&self, to: Peer) -> String {
        format!(
            "{} > {}",
            self.topology.end(self.far(to)),
            self.topology.end(to)
        )
    }

    fn finish(mut self) -> io::Result<()> {
        (0..self.cards.len()).for_each(|card| self.look_into(card));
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
