//! Stripes that each fold on another card, so that every card's link takes an equal part of the inputs.

use super::{Algorithm, ScheduleBuilder, Tree};
use crate::schedule::Sender;

/// The most cards whose inputs one card folds. Its cells then leave room for a wide window.
const MAX_BLOCK: usize = 12;

pub struct Striped;

impl Algorithm for Striped {
    fn name(&self) -> &'static str {
        "striped"
    }

    fn draft(&self, builder: &mut ScheduleBuilder) {
        let cards = builder.member_cards().len();
        if cards == 1 || !builder.multicast {
            return Tree.draft(builder);
        }
        builder.stripes(block_size(cards), |builder, stripe| {
            let cards = builder.member_cards().into_iter();
            let mut inputs = Vec::from_iter(cards.map(|card| card.members));
            // Blocks of cards fold on the card whose turn it is, and then so do blocks of those cards.
            while inputs.len() > 1 {
                let fold_block = |block: &[Vec<Sender>]| {
                    let card = builder.card(block[stripe % block.len()][0]);
                    vec![builder.fold(card, block.concat())]
                };
                inputs = inputs
                    .chunks(block_size(inputs.len()))
                    .map(fold_block)
                    .collect();
            }
            inputs[0][0]
        });
    }
}

/// The size of the fewest blocks that hold `cards` cards about equally.
fn block_size(cards: usize) -> usize {
    cards.div_ceil(cards.div_ceil(MAX_BLOCK))
}
