//! Reads from the cards' slots why a round has no result.

use std::collections::HashSet;
use std::io;

use netfold_wire::control::Finding;
use netfold_wire::tables::Slot;

use crate::schedule::{Schedule, Sender};
use crate::topology::Peer;
use crate::{Placement, Topology};

/// Follows missing inputs down from the result that `asker` awaits. `read` takes a card and a slot.
pub fn explain(
    topology: &Topology,
    (schedule, placement): (&Schedule, &Placement),
    asker: usize,
    round: u32,
    mut read: impl FnMut(usize, u16) -> io::Result<Slot>,
) -> io::Result<Vec<Finding>> {
    let card = |cell: usize| &topology.cards()[schedule.cells[cell].card].name;
    let about = |member: usize, what: String| {
        let host = &topology.hosts()[schedule.members[member].host];
        let (name, port) = (&host.name, topology.end(Peer::Port(host.port)));
        Finding {
            member: Some(member as u32),
            message: format!("host {name} {what} (its link is to {port})"),
        }
    };

    let (mut findings, mut seen) = (Vec::new(), HashSet::new());
    let mut wanted = vec![(schedule.members[asker].result, None)];
    while let Some((cell, wanted_by)) = wanted.pop() {
        let (on_card, index) = placement.slot(cell, round);
        let slot = read(on_card, index)?;
        let has = |input: usize| slot.round == round && slot.present >> input & 1 == 1;
        let inputs = schedule.cells[cell].inputs.iter().enumerate();
        let missing = Vec::from_iter(inputs.filter(|input| !has(input.0)));
        let here = card(cell);
        if missing.is_empty() {
            findings.push(match wanted_by {
                None => about(asker, format!("gets no result, though card {here} has it")),
                Some(next) => Finding {
                    member: None,
                    message: format!("frames of card {here} do not reach card {}", card(next)),
                },
            });
        }
        for (_, input) in missing {
            match input.sender {
                Sender::Cell(source) => {
                    wanted.extend(seen.insert(source).then_some((source, Some(cell))))
                }
                Sender::Member(member) if member == asker => {
                    findings.push(about(
                        member,
                        format!("is sending, but its frames do not reach card {here}"),
                    ));
                }
                Sender::Member(member) => {
                    findings.push(about(
                        member,
                        format!("is late, or cannot reach card {here}"),
                    ));
                }
            }
        }
    }
    Ok(findings)
}
