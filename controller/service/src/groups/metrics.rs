//! The controller's totals, and their form for Prometheus.

use std::collections::{BTreeMap, HashMap};

use netfold_planning::topology::Peer;
use netfold_wire::registers::Registers;
use prometheus::{IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder};

use super::Controller;

const REFUSAL_REASONS: [&str; 5] = ["slots", "rules", "links_down", "switch_full", "unreachable"];

#[derive(Default)]
pub struct Totals {
    pub refusals: BTreeMap<&'static str, u64>,
    pub evictions: u64,
    pub recalls: u64,
    /// Why each card that cannot be used cannot.
    pub card_errors: HashMap<usize, String>,
    /// By card and name: the latest reading of a counter, and its total.
    counters: BTreeMap<(usize, String), (u32, u64)>,
}

impl Totals {
    /// Must be called before any counter has grown by 2^32.
    pub fn note_counters(&mut self, card: usize, readings: &BTreeMap<String, u32>) {
        for (name, &reading) in readings {
            let (last, total) = self.counters.entry((card, name.clone())).or_default();
            *total += u64::from(reading.wrapping_sub(std::mem::replace(last, reading)));
        }
    }

    /// The card's counters have started from zero again.
    pub fn note_reset(&mut self, card: usize) {
        (self.counters.iter_mut().filter(|entry| entry.0.0 == card))
            .for_each(|(_, (last, _))| *last = 0);
    }
}

impl<R: Registers> Controller<R> {
    /// The metrics in Prometheus's text format.
    pub fn metrics(&mut self) -> String {
        self.gather()
            .expect("the metrics' names are valid and distinct")
    }

    fn gather(&mut self) -> prometheus::Result<String> {
        let registry = Registry::new_custom(Some("netfold".into()), None)?;
        let gauge = |name: &str, help: &str, labels: &[&str]| {
            let gauge = IntGaugeVec::new(Opts::new(name, help), labels)?;
            registry.register(Box::new(gauge.clone())).map(|()| gauge)
        };
        let counter = |name: &str, help: &str, labels: &[&str]| {
            let counter = IntCounterVec::new(Opts::new(name, help), labels)?;
            registry
                .register(Box::new(counter.clone()))
                .map(|()| counter)
        };
        // A card that has been reloaded must be noticed before its counters are read, or they would seem to have wrapped.
        (0..self.fabric.topology.cards().len()).for_each(|card| drop(self.fabric.prepare(card)));
        self.note_emptied_cards();
        let (survey, totals, topology) = (self.survey(), &self.totals, &self.fabric.topology);

        let is_up = gauge("card_up", "Whether the card can be read", &["card"])?;
        let slots = gauge(
            "card_free_slots",
            "Slots that a new group can have",
            &["card"],
        )?;
        let rules = gauge(
            "card_free_rules",
            "Rules that a new group can have",
            &["card"],
        )?;
        for card in &survey.status.cards {
            is_up
                .with_label_values(&[&card.name])
                .set(card.error.is_none().into());
            slots
                .with_label_values(&[&card.name])
                .set(card.free_slots as i64);
            rules
                .with_label_values(&[&card.name])
                .set(card.free_rules as i64);
        }
        let events = counter(
            "card_events_total",
            "The card's counters, 64 bits wide",
            &["card", "counter"],
        )?;
        for ((card, name), (_, total)) in &totals.counters {
            events
                .with_label_values(&[topology.name(*card), name])
                .inc_by(*total);
        }
        let links = gauge("link_up", "Whether new groups may use the link", &["link"])?;
        for (_, port) in topology
            .cable_ends()
            .filter(|(end, _)| matches!(end, Peer::Port(_)))
        {
            links
                .with_label_values(&[topology.link(port)])
                .set(self.fabric.allocator.is_up(port).into());
        }
        let refusals = counter(
            "refusals_total",
            "Groups that could not be set up",
            &["reason"],
        )?;
        for reason in REFUSAL_REASONS {
            refusals
                .with_label_values(&[reason])
                .inc_by(totals.refusals.get(reason).copied().unwrap_or(0));
        }
        let none: &[&str] = &[];
        gauge("groups", "Groups that exist", none)?
            .with_label_values(none)
            .set(survey.accounts.len() as i64);
        gauge("simulated", "Whether the cards are simulated", none)?
            .with_label_values(none)
            .set(self.simulated.into());
        for (name, help, count) in [
            (
                "groups_set_up_total",
                "Groups that have been set up",
                self.planned.values().sum(),
            ),
            (
                "groups_evicted_total",
                "Idle groups that have made room",
                totals.evictions,
            ),
            (
                "groups_recalled_total",
                "Busy groups that have been asked back",
                totals.recalls,
            ),
            (
                "groups_rerouted_total",
                "Groups that have gone round a link",
                self.moved,
            ),
        ] {
            counter(name, help, none)?
                .with_label_values(none)
                .inc_by(count);
        }
        TextEncoder::new().encode_to_string(&registry.gather())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_total_outlasts_a_wrap_and_a_reset() {
        let mut totals = Totals::default();
        let note = |totals: &mut Totals, reading| {
            totals.note_counters(0, &[("folds".into(), reading)].into())
        };
        note(&mut totals, u32::MAX);
        note(&mut totals, 9);
        totals.note_reset(0);
        note(&mut totals, 2);
        assert_eq!(totals.counters[&(0, "folds".into())].1, (1 << 32) + 11);
    }
}
