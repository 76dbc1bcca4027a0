//! Generates Wireshark's dissector: a table of this crate's numbers, followed by `dissector.lua`.

use crate::codec::Element;
use crate::frame::{self, Op, field};

pub fn lua() -> String {
    let fields = [
        ("version", field::VERSION),
        ("flags", field::FLAGS),
        ("op", field::OP),
        ("element", field::ELEMENT),
        ("length", field::LENGTH),
        ("group", field::GROUP),
        ("round", field::ROUND),
        ("sender", field::SENDER),
    ];
    let numbers = [
        ("version", frame::VERSION.into()),
        ("port", frame::UDP_PORT.into()),
        ("beat", frame::BEAT),
        ("header", frame::HEADER_LEN),
        ("crc", frame::CRC_LEN),
        ("trailer", frame::TRAILER_LEN),
        ("marked", 1 << field::MARKED_BIT),
        ("mismatch", 1 << field::MISMATCH_BIT),
    ];
    let fields = fields.map(|(name, bytes)| {
        let (at, size) = (bytes.start, bytes.len());
        format!("    {{ name = {name:?}, at = {at}, size = {size} }},\n")
    });
    let numbers = numbers.map(|(name, value)| format!("  {name} = {value},\n"));
    format!(
        "-- Made by `netfold dissector`.\nlocal layout = {{\n{}  op = {},\n  element = {},\n  fields = {{\n{}  }},\n}}\n\n{}",
        numbers.concat(),
        names(Op::ALL.iter().map(|op| op.name())),
        names(Element::ALL.iter().map(|element| element.name())),
        fields.concat(),
        include_str!("dissector.lua").trim_end(),
    )
}

fn names(names: impl Iterator<Item = &'static str>) -> String {
    let entry = |(code, name): (usize, &str)| format!("    [{code}] = {name:?},\n");
    format!(
        "{{\n{}  }}",
        String::from_iter(names.enumerate().map(entry))
    )
}
