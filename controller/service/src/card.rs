//! Programs one card through its registers. Boards and simulated cards get the same accesses.

use std::collections::BTreeSet;
use std::io;

use netfold_wire::registers::{self as reg, Command, Counter, Registers};
use netfold_wire::tables::{RULES, Route, Rule, Slot, Words};
use netfold_wire::{Label, Station};

/// Checks that the card runs this version of netfold.
pub fn check(card: &mut impl Registers) -> io::Result<()> {
    let (id, version) = (card.read(reg::ID)?, card.read(reg::VERSION)?);
    if (id, version) != (reg::ID_VALUE, reg::VERSION_VALUE) {
        return Err(io::Error::other(format!(
            "wrong bitstream: its ID is {id:#x}, version {version}; load netfold's, version {}",
            reg::VERSION_VALUE
        )));
    }
    Ok(())
}

/// Checks the card, and says whether it has kept its state since it was given these addresses.
pub fn is_identified(card: &mut impl Registers, station: Station) -> io::Result<bool> {
    check(card)?;
    let found = [card.read(reg::MAC_LOW)?, card.read(reg::MAC_HIGH)?].map(u32::to_le_bytes);
    Ok(found.as_flattened()[..6] == station.mac
        && card.read(reg::IP)?.to_le_bytes() == station.ip.octets())
}

/// Checks the card, empties its rule table and gives it its addresses.
pub fn identify(card: &mut impl Registers, station: Station) -> io::Result<()> {
    check(card)?;
    card.write(reg::SELF_TEST, 0)?;
    card.write(reg::COMMAND, Command::ClearRules.word(0))?;
    // A command waits for the command before it, so this write returns once the rules are cleared.
    card.write(reg::COMMAND, Command::ClearSlot.word(0))?;
    let [a, b, c, d, e, f] = station.mac;
    card.write(reg::MAC_LOW, u32::from_le_bytes([a, b, c, d]))?;
    card.write(reg::MAC_HIGH, u32::from_le_bytes([e, f, 0, 0]))?;
    card.write(reg::IP, u32::from_le_bytes(station.ip.octets()))
}

/// Sets how frames that are not netfold's are switched. Of two routes with the same index in the table the later wins,
/// and frames for the other are flooded.
pub fn switch(card: &mut impl Registers, flood: u8, routes: &[Route]) -> io::Result<()> {
    card.write(reg::FLOOD, flood.into())?;
    (routes.iter()).try_for_each(|route| write_entry(card, route.index(), route.words()))
}

/// Makes `ports`, a mask, the [attached ports](netfold_wire::AttachedPort) of card number `number`, and has each
/// announce its address.
pub fn attach(card: &mut impl Registers, number: usize, ports: u8) -> io::Result<()> {
    card.write(reg::ATTACHED, reg::attached(number, ports))
}

/// Clears the slots that `rules` use, then writes the rules and reads them back.
pub fn install(card: &mut impl Registers, rules: &[Rule]) -> io::Result<()> {
    let cells = rules.iter().filter_map(|rule| Some(rule.store?.cell));
    let cells = cells.filter(|cell| cell.inputs > 0);
    let slots: BTreeSet<u16> = cells.flat_map(|c| c.base..c.base + c.slots).collect();
    for slot in slots {
        card.write(reg::COMMAND, Command::ClearSlot.word(slot.into()))?;
    }
    (rules.iter()).try_for_each(|rule| write_entry(card, rule.index(), rule.words()))
}

pub fn remove(card: &mut impl Registers, rules: &[Rule]) -> io::Result<()> {
    (rules.iter()).try_for_each(|rule| write_entry(card, rule.index(), Words::default()))
}

/// Has the card emit an empty frame, which goes where its rules say.
pub fn emit(card: &mut impl Registers, group: u64, sender: Label) -> io::Result<()> {
    let rule = Rule {
        group,
        sender,
        ..Rule::default()
    };
    write_data(card, rule.words())?;
    card.write(reg::COMMAND, Command::Emit.word(0))
}

pub fn rule(card: &mut impl Registers, index: usize) -> io::Result<Option<Rule>> {
    read_entry(card, Command::ReadRule, index).map(|words| Rule::from_words(index, &words))
}

/// All of the card's rules for netfold's frames.
pub fn rules(card: &mut impl Registers) -> io::Result<Vec<Rule>> {
    (0..RULES)
        .filter_map(|index| rule(card, index).transpose())
        .collect()
}

pub fn slot(card: &mut impl Registers, index: u16) -> io::Result<Slot> {
    read_entry(card, Command::ReadSlot, index.into()).map(|words| Slot::from_words(&words))
}

pub fn counters(card: &mut impl Registers) -> io::Result<Vec<(Counter, u32)>> {
    (Counter::ALL.iter())
        .map(|&counter| Ok((counter, card.read(counter.address())?)))
        .collect()
}

/// The frames that the receive buffers of all ports have dropped, modulo 2^32.
pub fn overruns(card: &mut impl Registers) -> io::Result<u32> {
    (0..reg::DMA_PORT).try_fold(0u32, |sum, port| {
        Ok(sum.wrapping_add(card.read(reg::overruns(port))?))
    })
}

pub(crate) fn write_data(card: &mut impl Registers, words: Words) -> io::Result<()> {
    (words.into_iter().enumerate())
        .try_for_each(|(i, word)| card.write(reg::word(reg::DATA, i), word))
}

pub(crate) fn write_entry(card: &mut impl Registers, index: usize, words: Words) -> io::Result<()> {
    write_data(card, words)?;
    card.write(reg::COMMAND, Command::WriteRule.word(index))?;
    // Overwrite the data first: if both commands were lost, the data registers would still hold the expected words.
    card.write(reg::DATA, !words[0])?;
    if read_entry(card, Command::ReadRule, index)? != words {
        return Err(io::Error::other(format!(
            "rule {index} did not read back as written"
        )));
    }
    Ok(())
}

pub(crate) fn read_entry(
    card: &mut impl Registers,
    command: Command,
    index: usize,
) -> io::Result<Words> {
    card.write(reg::COMMAND, command.word(index))?;
    let mut words = Words::default();
    for (i, word) in words.iter_mut().enumerate() {
        *word = card.read(reg::word(reg::DATA, i))?;
    }
    Ok(words)
}
