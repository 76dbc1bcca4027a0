//! The way of a root's direct copies: the tree of the group's results, taken in both directions.

use super::{Schedule, Sender};

impl Schedule {
    /// The cell whose route can carry direct copies: the result of every member, which feeds no other cell.
    pub fn direct_sender(&self) -> Option<Sender> {
        let result = self.members.get(1)?.result;
        let sender = Sender::Cell(result);
        let is_shared = self.members.iter().all(|member| member.result == result);
        let mut inputs = self.cells.iter().flat_map(|cell| cell.senders());
        (is_shared && inputs.all(|input| input != sender)).then_some(sender)
    }
}
