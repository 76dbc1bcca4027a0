//! A binomial tree over the cards that have members, whatever the cables.

use super::{Algorithm, ScheduleBuilder};

pub struct Binomial;

impl Algorithm for Binomial {
    fn name(&self) -> &'static str {
        "binomial"
    }

    fn draft(&self, draft: &mut ScheduleBuilder) {
        let sites = draft.member_cards();
        let mut inputs = Vec::from_iter(sites.iter().map(|site| site.members.clone()));
        for child in (1..sites.len()).rev() {
            let partial = draft.fold(sites[child].card, std::mem::take(&mut inputs[child]));
            let parent = child & (child - 1);
            // The largest subtree is the last to be ready, and stays last.
            inputs[parent].insert(sites[parent].members.len(), partial);
        }
        let root = draft.cell(sites[0].card, inputs.swap_remove(0));
        draft.broadcast(root);
    }
}
