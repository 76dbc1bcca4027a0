//! A binomial tree over the cards that have members, whatever the cables.

use super::{Algorithm, ScheduleBuilder};

pub struct Binomial;

impl Algorithm for Binomial {
    fn name(&self) -> &'static str {
        "binomial"
    }

    fn draft(&self, builder: &mut ScheduleBuilder) {
        let cards = builder.member_cards();
        let mut inputs = Vec::from_iter(cards.iter().map(|card| card.members.clone()));
        for child in (1..cards.len()).rev() {
            let partial = builder.fold(cards[child].card, std::mem::take(&mut inputs[child]));
            let parent = child & (child - 1);
            // The largest subtree is the last to be ready, and stays last.
            inputs[parent].insert(cards[parent].members.len(), partial);
        }
        let root = builder.cell(cards[0].card, inputs.swap_remove(0));
        builder.broadcast(root);
    }
}
