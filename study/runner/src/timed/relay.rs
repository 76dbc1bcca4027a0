//! Holds the blocks of collectives that fall back, until every rank has taken its own.
//!
//! A rank completes a collective only after the messages of the ranks that it takes from, so their blocks are here.

use std::ops::Range;

use netfold_trace::action::{ByteBuf, Completion, RequestId};
use netfold_trace::timer::{Exchange, ExchangeId};
use rustc_hash::FxHashMap;

struct OpenExchange {
    /// By rank of the communicator, as in [`Exchange::gives`].
    blocks: Vec<Vec<ByteBuf>>,
    folded: Option<ByteBuf>,
    yet_to_take: u32,
}

#[derive(Default)]
pub struct Relay {
    open: FxHashMap<ExchangeId, OpenExchange>,
    /// By rank of the world and request: the exchange, the rank's number in it, and its sources.
    takers: FxHashMap<(usize, RequestId), (ExchangeId, u32, Range<u32>)>,
}

impl Relay {
    pub fn add(&mut self, world_rank: usize, exchange: Exchange) {
        let open = self
            .open
            .entry(exchange.id)
            .or_insert_with(|| OpenExchange {
                blocks: vec![Vec::new(); exchange.ranks as usize],
                folded: None,
                yet_to_take: exchange.ranks,
            });
        open.blocks[exchange.rank as usize] = exchange.gives;
        let taker = (exchange.id, exchange.rank, exchange.sources);
        self.takers.insert((world_rank, exchange.request), taker);
    }

    pub fn share(&mut self, id: ExchangeId, result: ByteBuf) {
        if let Some(open) = self.open.get_mut(&id) {
            open.folded = Some(result);
        }
    }

    /// Gives a completion its blocks, if its request is that of an exchange.
    pub fn attach(&mut self, world_rank: usize, completion: &mut Completion) {
        let Some((id, rank, sources)) = self.takers.remove(&(world_rank, completion.request))
        else {
            return;
        };
        let open = self
            .open
            .get_mut(&id)
            .expect("this rank has yet to take from it");
        let block = |source: u32| match &mut open.blocks[source as usize][..] {
            [] => ByteBuf::new(),
            [for_all] => for_all.clone(),
            for_each => std::mem::take(&mut for_each[rank as usize]),
        };
        completion.data = match &open.folded {
            Some(result) => vec![result.clone()],
            None => sources.map(block).collect(),
        };
        open.yet_to_take -= 1;
        if open.yet_to_take == 0 {
            self.open.remove(&id);
        }
    }
}
