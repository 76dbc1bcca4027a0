//! Generates `hw/rtl/netfold_map_pkg.sv`, the RTL's copy of this crate's numbers.

use crate::frame::{self, Element, Label, Op, field};
use crate::registers::{self as reg, Command, Counter};
use crate::tables;

pub fn package() -> String {
    let mut lines = vec![
        "// The frame layout, register map and table entries. Generated from the `wire` crate by"
            .into(),
        "// `UPDATE_EXPECT=1 cargo test -p netfold-wire`: do not edit.".into(),
        "package netfold_map_pkg;".into(),
        "  // Every code is listed, though the RTL need not name each.".into(),
        "  /* verilator lint_off UNUSEDPARAM */".into(),
    ];
    lines.extend(sizes());
    lines.extend(header());
    lines.extend(registers());
    lines.extend(codes("OP", 4, Op::ALL.iter().map(|op| op.name())));
    lines.extend(codes("ELEMENT", 4, Element::ALL.iter().map(|e| e.name())));
    lines.extend(codes("COMMAND", 3, Command::ALL.iter().map(|c| c.name())));
    lines.extend(codes("COUNT", 5, Counter::ALL.iter().map(|c| c.name())));
    lines.push("  /* verilator lint_on UNUSEDPARAM */".into());
    lines.extend(entry("rule", &tables::RULE_FIELDS));
    lines.extend(entry("slot", &tables::SLOT_FIELDS));
    lines.push("endpackage\n".into());
    lines.join("\n")
}

fn int(name: &str, value: usize) -> String {
    format!("  localparam int {name} = {value};")
}

fn bits(name: &str, width: usize, value: u32) -> String {
    let top = width - 1;
    format!("  localparam logic [{top}:0] {name} = {width}'h{value:x};")
}

fn sizes() -> Vec<String> {
    vec![
        int("PORTS", reg::PORTS),
        int("RULES", tables::RULES),
        int("SLOTS", tables::SLOTS),
        int("INPUTS", tables::INPUTS),
        int("LABEL_BITS", Label::BITS),
        int("OPS", Op::ALL.len()),
        int("ELEMENTS", Element::ALL.len()),
        int("COUNTERS", Counter::ALL.len() + reg::PORTS),
        int("COUNT_HEARD", Counter::ALL.len()),
        int("DATA_WORDS", reg::DATA_WORDS),
        int("MAX_PAYLOAD", frame::MAX_PAYLOAD),
        int("MIN_FRAME", frame::MIN_FRAME),
        int("MAX_FRAME", frame::MAX_FRAME),
        int("TRAILER_BYTES", frame::TRAILER_LEN),
    ]
}

fn header() -> Vec<String> {
    let at = |byte: usize| 8 * (frame::HEADER_AT + byte - frame::BEAT);
    vec![
        bits("FRAME_VERSION", 8, frame::VERSION.into()),
        bits("UDP_PORT", 16, frame::UDP_PORT.into()),
        bits("TTL", 8, frame::TTL.into()),
        "  // Each field's lowest bit in a frame's second beat.".into(),
        int("VERSION_AT", at(field::VERSION.start)),
        int("MARKED_AT", at(field::FLAGS.start) + field::MARKED_BIT),
        int("MISMATCH_AT", at(field::FLAGS.start) + field::MISMATCH_BIT),
        int("OP_AT", at(field::OP.start)),
        int("ELEMENT_AT", at(field::ELEMENT.start)),
        int("LENGTH_AT", at(field::LENGTH.start)),
        int("GROUP_AT", at(field::GROUP.start)),
        int("ROUND_AT", at(field::ROUND.start)),
        int("SENDER_AT", at(field::SENDER.start)),
    ]
}

fn registers() -> Vec<String> {
    let addresses = [
        ("ID", reg::ID),
        ("VERSION", reg::VERSION),
        ("CLOCK", reg::CLOCK),
        ("HOLD_OFF", reg::HOLD_OFF),
        ("MAC_LOW", reg::MAC_LOW),
        ("MAC_HIGH", reg::MAC_HIGH),
        ("IP", reg::IP),
        ("FLOOD", reg::FLOOD),
        ("PACE", reg::PACE),
        ("COMMAND", reg::COMMAND),
        ("DATA", reg::DATA),
        ("COUNTERS", reg::COUNTERS),
    ];
    let values = [
        bits("ID_VALUE", 32, reg::ID_VALUE),
        bits("VERSION_VALUE", 32, reg::VERSION_VALUE),
        bits("DEFAULT_HOLD_OFF", 32, reg::DEFAULT_HOLD_OFF),
        bits("DEFAULT_PACE", 16, reg::DEFAULT_PACE),
    ];
    let addresses = addresses.map(|(name, at)| bits(&format!("REG_{name}"), 12, at.into()));
    addresses.into_iter().chain(values).collect()
}

fn codes<'a>(prefix: &str, width: usize, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    (names.zip(0..))
        .map(|(name, code)| bits(&format!("{prefix}_{}", name.to_uppercase()), width, code))
        .collect()
}

fn entry(name: &str, fields: &[(&str, usize)]) -> Vec<String> {
    let total = fields.iter().map(|(_, width)| width).sum();
    let mut lines = vec![
        int(&format!("{}_BITS", name.to_uppercase()), total),
        "  typedef struct packed {".into(),
    ];
    lines.extend(fields.iter().rev().map(|(field, width)| match width {
        1 => format!("    logic {field};"),
        _ => format!("    logic [{}:0] {field};", width - 1),
    }));
    lines.push(format!("  }} {name}_t;"));
    lines
}
