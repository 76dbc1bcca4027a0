//! Scan and Exscan where hosts have several ranks, which follow each other in rank order. The cards
//! give each leader the fold of all earlier hosts, and it adds that of each rank's earlier neighbours.

use netfold_wire::control::FoldScope;

use super::{Leader, link, read, write};
use crate::{Call, CallData, CallError, CallSpec, WaitPolicy, fold};

impl Leader {
    pub(super) fn scan(
        &mut self,
        call: &mut Call,
        patience: &mut WaitPolicy,
    ) -> Result<(), CallError> {
        let (mine, is_first) = (call.share.clone(), self.number == 0);
        let CallSpec {
            op, element, bytes, ..
        } = mine;
        let followers = self.followers.iter();
        let links = Vec::from_iter(
            followers.flat_map(|(ranks, pipes)| (0..ranks.len()).map(|n| link(pipes, n))),
        );
        // Of this host's first rank, of its first two, and so on.
        let mut partials = vec![call.given().to_vec()];
        for (up, _) in &links {
            let mut next = partials[partials.len() - 1].clone();
            read(up, &mine, patience, |span, piece| {
                fold(op, element, &mut next[span], piece)
            })?;
            partials.push(next);
        }
        let mut before = partials[links.len()].clone();
        let share = CallSpec::prefix(op, element, bytes, FoldScope::Exclusive, is_first);
        self.member.run(
            &mut Call::new(share, CallData::InPlace(&mut before)),
            patience,
        )?;

        let result = |rank: usize| {
            let last = rank.checked_sub(usize::from(mine.fold == FoldScope::Exclusive));
            match (is_first, last.map(|last| &partials[last])) {
                (true, local) => local.cloned().unwrap_or_default(),
                (false, local) => {
                    let mut result = before.clone();
                    local.inspect(|local| fold(op, element, &mut result, local));
                    result
                }
            }
        };
        for ((_, down), rank) in links.iter().zip(1..) {
            write(down, &mine, &result(rank), patience)?;
        }
        call.deliver(mine.takes, &result(0));
        Ok(())
    }
}
