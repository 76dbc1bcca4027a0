//! The options that record what happens inside a simulation.

use std::path::PathBuf;

use anyhow::Result;
use netfold_launch::failure::usage_error;
use netfold_network::{CardEngine, Output, Recorder};
use netfold_planning::Topology;
use netfold_study::report::OutputFile;

use crate::options::path_with_extension;

#[derive(clap::Args)]
#[command(next_help_heading = "Seeing inside")]
pub struct Recording {
    /// Write every frame on every link, for Wireshark and `netfold dissector`
    #[arg(long, value_name = "FILE")]
    pcap: Option<PathBuf>,
    /// Write a timeline of hosts, links and cells, as JSON for Perfetto
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
    /// Write one card's signals, as VCD for GTKWave or Surfer
    #[arg(long, value_name = "FILE", value_parser = path_with_extension("vcd"))]
    waveform: Option<PathBuf>,
    /// The card of the waveform [default: the first]
    #[arg(long, value_name = "NAME", requires = "waveform")]
    waveform_card: Option<String>,
}

/// The recording's output files, opened for writing but not yet truncated.
pub struct RecordingFiles {
    files: [Option<OutputFile>; 3],
    card: String,
}

impl Recording {
    pub fn is_wanted(&self) -> bool {
        self.pcap.is_some() || self.timeline.is_some() || self.has_waveform()
    }

    pub fn has_waveform(&self) -> bool {
        self.waveform.is_some()
    }

    pub fn open(&self, topology: &Topology, engine: CardEngine) -> Result<RecordingFiles> {
        if self.has_waveform() && engine == CardEngine::Model {
            return Err(usage_error(
                "--waveform needs the RTL's signals: leave out --engine model",
            ));
        }
        let card = self.card(topology)?;
        let pcap = OutputFile::open_optional("--pcap", self.pcap.as_deref());
        let timeline = OutputFile::open_optional("--timeline", self.timeline.as_deref());
        let waveform = OutputFile::open_optional("--waveform", self.waveform.as_deref());
        let files = [pcap?, timeline?, waveform?];
        OutputFile::check_distinct(files.iter().flatten())?;
        Ok(RecordingFiles { files, card })
    }

    /// The name of the card for `--waveform`. Case is ignored if only one card then matches.
    fn card(&self, topology: &Topology) -> Result<String> {
        let mut names = topology.cards().iter().map(|card| &card.name);
        let Some(wanted) = self.waveform_card.as_deref().map(str::trim) else {
            return Ok(topology.name(0).into());
        };
        let mut alike = Vec::from_iter(names.clone());
        alike.retain(|name| name.to_lowercase() == wanted.to_lowercase());
        let found = names
            .find(|name| *name == wanted)
            .or(alike.first().copied().filter(|_| alike.len() == 1));
        found.cloned().ok_or_else(|| {
            usage_error(format!(
                "--waveform-card: the topology has no card {wanted:?}: give one such as `{}`",
                topology.name(0)
            ))
        })
    }
}

impl RecordingFiles {
    pub fn start(self) -> Result<Recorder> {
        let begin = |file: OutputFile| {
            let name = file.path().display().to_string();
            file.begin().map(|file| Output::new(name, file))
        };
        let [pcap, timeline, waveform] = self.files.map(|file| file.map(begin).transpose());
        let waveform = waveform.map(|output| output.map(|output| (self.card, output)));
        Ok(Recorder::new(pcap?, timeline?, waveform?))
    }
}
