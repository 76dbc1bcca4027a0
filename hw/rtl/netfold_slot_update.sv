// Computes a slot's next state from an arriving frame. Combinational.
//
// A frame of a later round resets the slot. A stale frame (of an earlier round) or a duplicate leaves the
// stored inputs unchanged. Payloads that cannot be folded together set `mismatch`. With `ask_i` the frame
// is never stored, but if it is a retransmission it makes a complete slot emit again.
module netfold_slot_update (
    input netfold_map_pkg::slot_t slot_i,
    // Whether the frame's round is the slot's, and whether it is before the slot's, modulo 2^32.
    input logic                   same_round_i,
    input logic                   earlier_round_i,
    input logic [31:0]            now_i,
    input logic [15:0]            ticket_i,
    // Do not emit again: the slot emitted within the hold-off time, or its last result is still queued.
    input logic                   no_repeat_i,

    input logic [ 3:0] inputs_i,
    input logic [ 1:0] position_i,
    input logic        fold_i,
    input logic        ask_i,
    input logic [ 2:0] port_i,
    input logic [31:0] round_i,
    input logic [10:0] length_i,
    input logic [ 3:0] op_i,
    input logic [ 3:0] element_i,
    input logic        retransmitted_i,
    input logic        mismatch_i,

    output netfold_map_pkg::slot_t slot_o,
    output logic                   stale_o,
    output logic                   duplicate_o,
    output logic                   store_o,
    // The payload goes into bank `position_i`.
    output logic                   load_o,
    output logic                   emit_o
);
  logic [3:0] input_mask;
  logic same_round, foldable;

  assign input_mask = 4'b1 << position_i;
  assign same_round = slot_i.present != '0 && same_round_i;
  assign stale_o = !ask_i && slot_i.present != '0 && earlier_round_i;
  assign duplicate_o = !ask_i && same_round && (slot_i.present & input_mask) != '0;
  assign store_o = !ask_i && !stale_o && !duplicate_o;
  assign load_o = store_o && fold_i && length_i != '0;
  assign foldable = op_i != netfold_map_pkg::OP_COPY && op_i == slot_i.op
      && element_i == slot_i.element && length_i == slot_i.length;

  always_comb begin
    slot_o = slot_i;
    if (store_o) begin
      if (!same_round) slot_o = '0;
      slot_o.round   = round_i;
      slot_o.port    = port_i;
      slot_o.present = slot_o.present | input_mask;
      if (mismatch_i) slot_o.mismatch = 1'b1;
    end
    if (load_o) begin
      if (slot_o.loaded != '0 && !foldable) slot_o.mismatch = 1'b1;
      slot_o.loaded  = slot_o.loaded | input_mask;
      slot_o.length  = length_i;
      slot_o.op      = op_i;
      slot_o.element = element_i;
    end
    emit_o = slot_o.present == inputs_i
        && (store_o || (same_round && retransmitted_i && !no_repeat_i));
    if (emit_o) begin
      if (!ask_i) slot_o.emitted_at = now_i;
      slot_o.ticket = ticket_i;
    end
  end
endmodule
