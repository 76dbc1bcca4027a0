//! Generates `hw/rtl/netfold_map_pkg.sv`, the RTL's copy of this crate's numbers.

use crate::codec::Element;
use crate::frame::{self, Label, Op, field};
use crate::registers::{self as reg, Command, Counter};
use crate::{AttachedPort, tables};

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
    lines.push(logic_param(
        "COMMAND_WRITE_SLOT",
        3,
        reg::write_slot(0) >> 16,
    ));
    lines.extend(codes("COUNT", 5, Counter::ALL.iter().map(|c| c.name())));
    lines.push("  /* verilator lint_on UNUSEDPARAM */".into());
    lines.extend(entry_struct(
        "rule",
        tables::RULE_BITS,
        &tables::RULE_FIELDS,
    ));
    lines.extend(entry_struct(
        "slot",
        tables::SLOT_BITS,
        &tables::SLOT_FIELDS,
    ));
    lines.push("endpackage\n".into());
    lines.join("\n")
}

fn int_param(name: &str, value: usize) -> String {
    format!("  localparam int {name} = {value};")
}

fn logic_param(name: &str, width: usize, value: impl Into<u64>) -> String {
    let (top, value) = (width - 1, value.into());
    format!("  localparam logic [{top}:0] {name} = {width}'h{value:x};")
}

fn sizes() -> Vec<String> {
    vec![
        int_param("PORTS", reg::PORTS),
        int_param("RULES", tables::RULES),
        int_param("SLOTS", tables::SLOTS),
        int_param("INPUTS", tables::INPUTS),
        int_param("LABEL_BITS", Label::FIELD_BITS),
        int_param("LABEL_INDEX_BITS", Label::INDEX_BITS),
        int_param("ADDRESS_BITS", AttachedPort::BITS),
        int_param("OPS", Op::ALL.len()),
        int_param("ELEMENTS", Element::ALL.len()),
        int_param(
            "COUNTERS",
            Counter::ALL.len() + reg::PORTS + usize::from(reg::DMA_PORT),
        ),
        int_param("COUNT_HEARD", Counter::ALL.len()),
        int_param("COUNT_OVERRUN", Counter::ALL.len() + reg::PORTS),
        int_param("DATA_WORDS", reg::DATA_WORDS),
        int_param("MAX_PAYLOAD", frame::MAX_PAYLOAD),
        int_param("MIN_FRAME", frame::MIN_FRAME),
        int_param("MAX_FRAME", frame::MAX_FRAME),
        int_param("MAX_BEATS", frame::MAX_FRAME.div_ceil(frame::BEAT)),
        int_param("TRAILER_BYTES", frame::TRAILER_LEN),
    ]
}

fn header() -> Vec<String> {
    let at = |byte: usize| 8 * (frame::HEADER_AT + byte - frame::BEAT);
    vec![
        logic_param("FRAME_VERSION", 8, frame::VERSION),
        logic_param("UDP_PORT", 16, frame::UDP_PORT),
        logic_param("TTL", 8, frame::TTL),
        logic_param("FIRST_PORT_MAC", 48, AttachedPort::FIRST_MAC),
        logic_param("FIRST_PORT_IP", 32, AttachedPort::FIRST_IP.to_bits()),
        "  // Each field's lowest bit in a frame's second beat.".into(),
        int_param("VERSION_AT", at(field::VERSION.start)),
        int_param("MARKED_AT", at(field::FLAGS.start) + field::MARKED_BIT),
        int_param("MISMATCH_AT", at(field::FLAGS.start) + field::MISMATCH_BIT),
        int_param("OP_AT", at(field::OP.start)),
        int_param("ELEMENT_AT", at(field::ELEMENT.start)),
        int_param("LENGTH_AT", at(field::LENGTH.start)),
        int_param("GROUP_AT", at(field::GROUP.start)),
        int_param("ROUND_AT", at(field::ROUND.start)),
        int_param("SENDER_AT", at(field::SENDER.start)),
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
        ("ATTACHED", reg::ATTACHED),
        ("SELF_TEST", reg::SELF_TEST),
        ("STALLED", reg::STALLED),
        ("COMMAND", reg::COMMAND),
        ("DATA", reg::DATA),
        ("BOARD", reg::BOARD),
        ("SOURCE", reg::SOURCE),
        ("COMMIT", reg::COMMIT),
        ("INTERVAL", reg::INTERVAL),
        ("COUNTERS", reg::COUNTERS),
    ];
    let values = [
        logic_param("ID_VALUE", 32, reg::ID_VALUE),
        logic_param("VERSION_VALUE", 32, reg::VERSION_VALUE),
        logic_param("DEFAULT_HOLD_OFF", 32, reg::DEFAULT_HOLD_OFF),
        logic_param("DEFAULT_PACE", 16, reg::DEFAULT_PACE),
    ];
    let addresses = addresses.map(|(name, at)| logic_param(&format!("REG_{name}"), 12, at));
    addresses.into_iter().chain(values).collect()
}

fn codes<'a>(prefix: &str, width: usize, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    (names.zip(0u32..))
        .map(|(name, code)| logic_param(&format!("{prefix}_{}", name.to_uppercase()), width, code))
        .collect()
}

fn entry_struct(name: &str, total: usize, fields: &[(&str, usize)]) -> Vec<String> {
    let mut lines = vec![
        int_param(&format!("{}_BITS", name.to_uppercase()), total),
        "  typedef struct packed {".into(),
    ];
    lines.extend(fields.iter().rev().map(|(field, width)| match width {
        1 => format!("    logic {field};"),
        _ => format!("    logic [{}:0] {field};", width - 1),
    }));
    lines.push(format!("  }} {name}_t;"));
    lines
}
