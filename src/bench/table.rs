//! The text table of `netfold bench`. A setting that all rows share is in the heading, and any other has a column.

use netfold_lab::{Breakdown, OverlapRatio, Row};
use netfold_network::CardEngine;
use netfold_planning::conditions::micros;

use super::sweep::{ChosenRow, Experiment, Setting};

const COLUMNS: usize = 5;

pub struct Table {
    /// The column width of each setting, or `None` if the setting is the same in all rows.
    widths: [Option<usize>; COLUMNS],
    engine: CardEngine,
}

fn column_texts(setting: &Setting) -> [String; COLUMNS] {
    [
        setting.topology.clone(),
        setting.algorithm.clone(),
        format!("multicast {}", if setting.multicast { "on" } else { "off" }),
        if setting.late_us > 0.0 {
            format!("{} µs late", setting.late_us)
        } else {
            "in time".into()
        },
        format!("seed {}", setting.seed),
    ]
}

impl Table {
    pub fn new(experiments: &[Experiment]) -> Self {
        let all = Vec::from_iter(experiments.iter().map(|e| column_texts(&e.setting)));
        let widths = std::array::from_fn(|column| {
            let varies = all.iter().any(|words| words[column] != all[0][column]);
            all.iter()
                .map(|words| words[column].chars().count())
                .max()
                .filter(|_| varies)
        });
        let engine = experiments[0].simulator.engine;
        Self { widths, engine }
    }

    pub fn title(&self, setting: &Setting, row: &Row) -> String {
        let [topology, algorithm, multicast, late, _] = column_texts(setting);
        let parts = [
            Some(format!(" on {topology}, {} ranks", row.ranks)),
            Some(format!(", by {algorithm}")),
            (!setting.multicast).then(|| format!(", {multicast}")),
            (setting.late_us > 0.0).then(|| format!(", the last rank {late}")),
        ];
        let parts = parts.into_iter().zip(self.widths);
        let shared =
            String::from_iter(parts.filter_map(|(part, width)| part.filter(|_| width.is_none())));
        let label = match self.engine {
            CardEngine::Rtl => "",
            CardEngine::Model => ", on a model of the cards",
        };
        format!("{}{shared}: simulated µs a call{label}", row.collective)
    }

    /// A plot's label: the settings that vary, except the seed. The baseline's omits the algorithm and multicast too.
    pub fn label(&self, setting: &Setting, is_baseline: bool) -> String {
        let applies = [true, !is_baseline, !is_baseline, true];
        let words = column_texts(setting)
            .into_iter()
            .zip(self.widths)
            .zip(applies);
        let words =
            words.filter_map(|((word, width), applies)| width.filter(|_| applies).map(|_| word));
        let baseline = is_baseline.then(|| "host MPI".into());
        let words = Vec::from_iter(baseline.into_iter().chain(words));
        if words.is_empty() {
            "netfold".into()
        } else {
            words.join(", ")
        }
    }

    fn columns(&self, words: [String; COLUMNS]) -> String {
        let columns = words.into_iter().zip(self.widths);
        columns
            .filter_map(|(word, width)| Some(format!("{word:0$}  ", width?)))
            .collect()
    }

    pub fn heading(&self, setting: &Setting, row: &Row) -> String {
        format!(
            "{}\n{}    bytes   offload (     host      wire     MAC    card)     floor  host MPI  speed-up  chosen   host algorithm",
            self.title(setting, row),
            self.columns(Default::default())
        )
    }

    pub fn line(&self, setting: &Setting, ChosenRow { row, chosen }: &ChosenRow) -> String {
        let Breakdown {
            host,
            wire,
            mac,
            card,
        } = row.breakdown;
        let [offload, floor, baseline] = [row.offload, row.floor, row.host].map(micros);
        let hidden = row.hidden.map(|OverlapRatio { spare_core, one_core }| {
            let [spare, one] = [spare_core, one_core].map(|ratio| 100.0 * ratio);
            format!("\n{:9} computing hides {spare:.1}% with a spare core, and {one:.1}% on one core", "")
        });
        format!(
            "{}{:9} {offload:9.2} ({host:9.2} {wire:9.2} {mac:7.2} {card:7.2}) {floor:9.2} \
             {baseline:9.2} {:8.2}x  {chosen:7}  {}{}",
            self.columns(column_texts(setting)),
            row.bytes,
            row.speed_up(),
            row.host_algorithm,
            hidden.unwrap_or_default(),
        )
    }
}
