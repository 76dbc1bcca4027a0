//! Scan and Exscan where a host has several consecutive ranks. The cards give each leader the fold of all
//! earlier hosts. For each rank of its host, the leader then folds in the prefix of the host's own ranks.

use netfold_wire::control::FoldScope;

use super::{Leader, pipe_pair, read, write};
use crate::{Call, CallData, CallError, CallSpec, WaitPolicy, fold};

impl Leader {
    pub(super) fn scan(
        &mut self,
        call: &mut Call,
        policy: &mut WaitPolicy,
    ) -> Result<(), CallError> {
        let (own, is_first) = (call.spec.clone(), self.number == 0);
        let CallSpec { op, element, .. } = own;
        let followers = self.followers.iter();
        let links = Vec::from_iter(
            followers.flat_map(|(ranks, pipes)| (0..ranks.len()).map(|n| pipe_pair(pipes, n))),
        );
        // `partials[n]` is the fold of this host's ranks 0 to `n`.
        let mut partials = vec![call.input().to_vec()];
        for (up, _) in &links {
            let mut next = partials[partials.len() - 1].clone();
            let fold_in = |span, chunk: &[u8]| fold(op, element, &mut next[span], chunk);
            (self.member).while_repairing(policy, |policy| read(up, &own, policy, fold_in))?;
            partials.push(next);
        }
        let mut before = partials[links.len()].clone();
        let spec = CallSpec::prefix(op, element, own.bytes, FoldScope::Exclusive, is_first);
        self.member
            .run(&mut Call::new(spec, CallData::InPlace(&mut before)), policy)?;

        let result = |rank: usize| {
            let last = rank.checked_sub(usize::from(own.fold == FoldScope::Exclusive));
            let local = last.map(|last| &partials[last]);
            if is_first {
                return local.cloned().unwrap_or_default();
            }
            let mut result = before.clone();
            local.inspect(|local| fold(op, element, &mut result, local));
            result
        };
        for ((_, down), rank) in links.iter().zip(1..) {
            write(down, &own, &result(rank), policy)?;
        }
        call.deliver(own.takes, &result(0));
        Ok(())
    }
}
