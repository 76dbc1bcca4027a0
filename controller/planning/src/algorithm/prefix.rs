//! Scan and Exscan: totals go up a tree of runs of members, and prefixes come down it.

use std::collections::HashMap;

use netfold_wire::tables::INPUTS;

use super::ScheduleBuilder;
use crate::schedule::{Input, Sender};

/// A run of members. All of its cells are on one card, so a total reaches all of them or none.
struct Run {
    card: usize,
    total: Sender,
    /// None in a run of one member.
    parts: Vec<Run>,
    first: Sender,
}

pub fn draft(draft: &mut ScheduleBuilder, inclusive: bool) {
    let mut level = Vec::new();
    for first in (0..draft.schedule.members.len()).map(Sender::Member) {
        let (card, parts) = (draft.card(first), Vec::new());
        let total = draft.cell(card, [first]);
        level.push(Run {
            card,
            total,
            parts,
            first,
        });
    }
    let mut uses = HashMap::new();
    let mut place = |parts: &[Run]| {
        let cards = parts.iter().map(|part| part.card);
        let card = cards
            .min_by_key(|card| uses.get(card).copied())
            .expect("a run has a part");
        *uses.entry(card).or_insert(0) += 1;
        card
    };
    // At first only the members of one card are joined.
    let mut anywhere = false;
    while level.len() > INPUTS {
        let mut rest = std::mem::take(&mut level).into_iter().peekable();
        while let Some(head) = rest.next() {
            let (near, first) = (head.card, head.first);
            let more = std::iter::from_fn(|| rest.next_if(|run| anywhere || run.card == near));
            // A prefix cell needs one input more, for what came before the run.
            let mut parts = Vec::from_iter(std::iter::once(head).chain(more).take(INPUTS - 1));
            if parts.len() > 1 {
                let card = place(&parts);
                let total = draft.cell(card, parts.iter().map(|part| part.total));
                parts = vec![Run {
                    card,
                    total,
                    parts,
                    first,
                }];
            }
            level.extend(parts);
        }
        anywhere = true;
    }

    // Each prefix at the top waits for the later totals too, so every result depends on every member.
    let card = place(&level);
    for (index, run) in level.iter().enumerate() {
        let input = |(at, other): (usize, &Run)| Input {
            fold: at < index + run.own(inclusive),
            ..other.total.into()
        };
        let prefix = draft.cell(card, level.iter().enumerate().map(input));
        run.descend(draft, prefix, inclusive);
    }
}

impl Run {
    /// 1 if its prefix includes its own total.
    fn own(&self, inclusive: bool) -> usize {
        usize::from(inclusive && self.parts.is_empty())
    }

    fn descend(&self, draft: &mut ScheduleBuilder, prefix: Sender, inclusive: bool) {
        if self.parts.is_empty() {
            draft.set_result(self.first, prefix);
        }
        for (index, part) in self.parts.iter().enumerate() {
            let earlier = self.parts[..index + part.own(inclusive)]
                .iter()
                .map(|part| part.total);
            let prefix = draft.fold(self.card, std::iter::once(prefix).chain(earlier).collect());
            part.descend(draft, prefix, inclusive);
        }
    }
}
