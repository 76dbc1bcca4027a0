//! Keeps empty frames off the link that a root's data takes to the card.
//!
//! On a plain switch, members share a card's ports. In a large Bcast or Scatter, those on the root's port send their empty
//! frames to the card's other ports.

use netfold_wire::Label;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Detour {
    /// The members on this member's port.
    sharers: Vec<usize>,
    /// This member's label for another port.
    label: Label,
}

impl Detour {
    /// `senders` has each member's label. `None` unless the group uses another port of the same card.
    pub fn new(own: Label, senders: &[Label]) -> Option<Self> {
        let port = own.attached_port()?;
        let mut others = Vec::from_iter(senders.iter().filter_map(|label| label.attached_port()));
        others.retain(|other| other.card() == port.card() && *other != port);
        others.sort_unstable();
        others.dedup();
        let shares = |&member: &usize| senders[member].attached_port() == Some(port);
        let sharers = Vec::from_iter((0..senders.len()).filter(shares));
        let position = sharers.iter().position(|&member| senders[member] == own)?;
        let label = own.by_port(others[position.checked_rem(others.len())?]);
        Some(Self { sharers, label })
    }

    /// The label to send with while member `root` sends its data, if that is not the member's own.
    pub fn label(&self, root: usize) -> Option<Label> {
        self.sharers.binary_search(&root).ok().map(|_| self.label)
    }
}
