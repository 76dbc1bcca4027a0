//! Each card that has members folds them into what the one before it sent.

use super::{Algorithm, ScheduleBuilder};

pub struct Chain;

impl Algorithm for Chain {
    fn name(&self) -> &'static str {
        "chain"
    }

    fn draft(&self, draft: &mut ScheduleBuilder) {
        let mut sites = draft.member_cards();
        let last = sites.pop().expect("a group has a member");
        let mut partial = Vec::new();
        for site in sites {
            partial = vec![draft.fold(site.card, [partial, site.members].concat())];
        }
        let root = draft.cell(last.card, [partial, last.members].concat());
        draft.broadcast(root);
    }
}
