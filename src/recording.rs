//! The options that record what happens inside a simulation.

use std::path::PathBuf;

use anyhow::Result;
use netfold_launch::failure::mistake;
use netfold_network::{Output, Recorder};
use netfold_planning::Topology;
use netfold_study::report::OutputFile;

use crate::options::file_of;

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
    #[arg(long, value_name = "FILE", value_parser = file_of("vcd"))]
    waveform: Option<PathBuf>,
    /// The card of the waveform [default: the first]
    #[arg(long, value_name = "NAME", requires = "waveform")]
    waveform_card: Option<String>,
}

/// Files that can be written, and still hold what they held.
pub struct Opened {
    files: [Option<OutputFile>; 3],
    card: String,
}

impl Recording {
    pub fn has_waveform(&self) -> bool {
        self.waveform.is_some()
    }

    pub fn open(&self, topology: &Topology) -> Result<Opened> {
        let card = self.card(topology)?;
        let paths = [
            ("--pcap", &self.pcap),
            ("--timeline", &self.timeline),
            ("--waveform", &self.waveform),
        ];
        let [pcap, timeline, waveform] = paths.map(|(option, path)| {
            path.as_deref()
                .map(|path| OutputFile::open(option, path))
                .transpose()
        });
        let files = [pcap?, timeline?, waveform?];
        OutputFile::check_distinct(files.iter().flatten())?;
        Ok(Opened { files, card })
    }

    fn card(&self, topology: &Topology) -> Result<String> {
        let mut names = topology.cards().iter().map(|card| &card.name);
        let Some(wanted) = self.waveform_card.as_deref().map(str::trim) else {
            return Ok(topology.name(0).into());
        };
        let alike = Vec::from_iter(
            names
                .clone()
                .filter(|name| name.to_lowercase() == wanted.to_lowercase()),
        );
        let found = names
            .find(|name| *name == wanted)
            .or(alike.first().copied().filter(|_| alike.len() == 1));
        found.cloned().ok_or_else(|| {
            mistake(format!(
                "--waveform-card: the topology has no card {wanted:?}: give one such as `{}`",
                topology.name(0)
            ))
        })
    }
}

impl Opened {
    pub fn start(self) -> Result<Recorder> {
        let begin = |file: OutputFile| {
            let name = file.path().display().to_string();
            file.begin().map(|file| Output::new(name, file))
        };
        let [pcap, timeline, waveform] = self.files.map(|file| file.map(begin).transpose());
        Ok(Recorder::new(
            pcap?,
            timeline?,
            waveform?.map(|output| (self.card, output)),
        ))
    }
}
