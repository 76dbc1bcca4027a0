//! Recursive doubling among the cards that have members.

use super::{Algorithm, ScheduleBuilder};
use crate::schedule::{Input, Sender};

pub struct Doubling;

impl Algorithm for Doubling {
    fn name(&self) -> &'static str {
        "doubling"
    }

    fn draft(&self, draft: &mut ScheduleBuilder) {
        exchange(draft, |_, _| Vec::new());
    }
}

/// In step `n`, each site trades its partial result with the one whose number differs in bit `n`.
/// `stand_ins` gives, for that peer and step, other sites whose frame will do in place of the peer's.
pub(super) fn exchange(draft: &mut ScheduleBuilder, stand_ins: impl Fn(usize, u32) -> Vec<usize>) {
    let sites = draft.member_cards();
    let steps = sites.len().ilog2();
    let (core, extras) = sites.split_at(1 << steps);

    // A site past the power of two is folded in first, by one that then sends it the result.
    let mut partials = Vec::new();
    for (number, site) in core.iter().enumerate() {
        let extra = extras
            .get(number)
            .map(|extra| draft.fold(extra.card, extra.members.clone()));
        partials.push(draft.cell(site.card, site.members.iter().copied().chain(extra)));
    }
    for step in 0..steps {
        let trade = |(number, &own): (usize, &Sender)| {
            let peer = number ^ 1 << step;
            // A peer that lost this site's partial gets it again by resending its own.
            let theirs = Input {
                or: Vec::from_iter(stand_ins(peer, step).iter().map(|&site| partials[site])),
                answer: Some(own),
                ..partials[peer].into()
            };
            // Both fold in one order, and so get the same bits.
            let inputs = if number < peer {
                [own.into(), theirs]
            } else {
                [theirs, own.into()]
            };
            draft.cell(core[number].card, inputs)
        };
        partials = partials.iter().enumerate().map(trade).collect();
    }
    for (site, &result) in sites.iter().zip(partials.iter().cycle()) {
        site.members
            .iter()
            .for_each(|&member| draft.set_result(member, result));
    }
}
