//! Scan and Exscan: totals go up a tree of segments of consecutive members, and prefixes come down the tree.

use std::collections::HashMap;

use netfold_wire::tables::INPUTS;

use super::ScheduleBuilder;
use crate::schedule::{Input, Sender};

/// Consecutive members. All of a segment's cells are on one card, so a total reaches all of them or none.
struct Segment {
    card: usize,
    total: Sender,
    /// Empty in a segment of one member.
    parts: Vec<Segment>,
    first: Sender,
}

pub fn add_cells(builder: &mut ScheduleBuilder, inclusive: bool) {
    let mut level = Vec::new();
    for first in (0..builder.schedule.members.len()).map(Sender::Member) {
        let (card, parts) = (builder.card(first), Vec::new());
        let total = builder.cell(card, [first]);
        level.push(Segment {
            card,
            total,
            parts,
            first,
        });
    }
    let mut segments_on = HashMap::new();
    let mut choose_card = |parts: &[Segment]| {
        let cards = parts.iter().map(|part| part.card);
        let card = cards
            .min_by_key(|card| segments_on.get(card).copied())
            .expect("a run has a part");
        *segments_on.entry(card).or_insert(0) += 1;
        card
    };
    // At first only the members of one card are joined.
    let mut across_cards = false;
    while level.len() > INPUTS {
        let mut rest = std::mem::take(&mut level).into_iter().peekable();
        while let Some(head) = rest.next() {
            let (head_card, first) = (head.card, head.first);
            let more = std::iter::from_fn(|| {
                rest.next_if(|segment| across_cards || segment.card == head_card)
            });
            // A prefix cell needs one more input, for the prefix before the segment.
            let mut parts = Vec::from_iter(std::iter::once(head).chain(more).take(INPUTS - 1));
            if parts.len() > 1 {
                let card = choose_card(&parts);
                let total = builder.cell(card, parts.iter().map(|part| part.total));
                parts = vec![Segment {
                    card,
                    total,
                    parts,
                    first,
                }];
            }
            level.extend(parts);
        }
        across_cards = true;
    }

    // Each prefix at the top waits for the later totals too, so every result depends on every member.
    let card = choose_card(&level);
    for (index, segment) in level.iter().enumerate() {
        let input = |(at, other): (usize, &Segment)| Input {
            fold: at < index + segment.own_totals(inclusive),
            ..other.total.into()
        };
        let prefix = builder.cell(card, level.iter().enumerate().map(input));
        segment.descend(builder, prefix, inclusive);
    }
}

impl Segment {
    /// 1 if the segment's prefix includes the segment's own total, and otherwise 0.
    fn own_totals(&self, inclusive: bool) -> usize {
        usize::from(inclusive && self.parts.is_empty())
    }

    fn descend(&self, builder: &mut ScheduleBuilder, prefix: Sender, inclusive: bool) {
        if self.parts.is_empty() {
            builder.set_result(self.first, prefix);
        }
        for (index, part) in self.parts.iter().enumerate() {
            let earlier = self.parts[..index + part.own_totals(inclusive)]
                .iter()
                .map(|part| part.total);
            let prefix = builder.fold(self.card, std::iter::once(prefix).chain(earlier).collect());
            part.descend(builder, prefix, inclusive);
        }
    }
}
