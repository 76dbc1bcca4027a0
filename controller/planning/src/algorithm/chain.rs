//! A chain: each card that has members folds their inputs into the previous card's partial result.

use super::{Algorithm, ScheduleBuilder};

pub struct Chain;

impl Algorithm for Chain {
    fn name(&self) -> &'static str {
        "chain"
    }

    fn draft(&self, builder: &mut ScheduleBuilder) {
        let mut cards = builder.member_cards();
        let last = cards.pop().expect("a group has a member");
        let mut partial = Vec::new();
        for card in cards {
            partial = vec![builder.fold(card.card, [partial, card.members].concat())];
        }
        let root = builder.cell(last.card, [partial, last.members].concat());
        builder.broadcast(root);
    }
}
