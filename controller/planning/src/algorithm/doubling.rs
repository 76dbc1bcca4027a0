//! Recursive doubling among the cards that have members.

use super::{Algorithm, ScheduleBuilder};
use crate::schedule::{Input, Sender};

pub struct Doubling;

impl Algorithm for Doubling {
    fn name(&self) -> &'static str {
        "doubling"
    }

    fn draft(&self, builder: &mut ScheduleBuilder) {
        exchange(builder, |_, _| Vec::new());
    }
}

/// In step `n`, each card exchanges its partial result with the card whose number differs in bit `n`. `alternates`
/// gives, for that peer and step, other cards whose frame can replace the peer's.
pub(super) fn exchange(
    builder: &mut ScheduleBuilder,
    alternates: impl Fn(usize, u32) -> Vec<usize>,
) {
    let cards = builder.member_cards();
    let steps = cards.len().ilog2();
    let (core, extras) = cards.split_at(1 << steps);

    // A card beyond the power of two is folded in first, by a card that later sends it the result.
    let mut partials = Vec::new();
    for (number, card) in core.iter().enumerate() {
        let extra = extras.get(number);
        let extra = extra.map(|extra| builder.fold(extra.card, extra.members.clone()));
        partials.push(builder.cell(card.card, card.members.iter().copied().chain(extra)));
    }
    for step in 0..steps {
        let step_cell = |(number, &own): (usize, &Sender)| {
            let peer = number ^ 1 << step;
            // A peer that lost this card's partial result gets it again by resending its own.
            let theirs = Input {
                or: Vec::from_iter(alternates(peer, step).iter().map(|&card| partials[card])),
                answer: Some(own),
                ..partials[peer].into()
            };
            // Both cards fold in the same order, and so get the same bits.
            let inputs = if number < peer {
                [own.into(), theirs]
            } else {
                [theirs, own.into()]
            };
            builder.cell(core[number].card, inputs)
        };
        partials = partials.iter().enumerate().map(step_cell).collect();
    }
    for (card, &result) in cards.iter().zip(partials.iter().cycle()) {
        for &member in &card.members {
            builder.set_result(member, result);
        }
    }
}
