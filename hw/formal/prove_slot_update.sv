// One slot, fed any frames in any order, checked against a reference model in which rounds never wrap.
//
// Assumes that a frame is under 2^31 rounds from its slot, and that the cell's rules agree on its
// inputs and store only at those positions. A reset stands for the command that clears the slot.
module prove_slot_update (
    input logic clk_i,
    input logic reset_i,

    input logic [ 3:0] inputs_i,
    input logic [63:0] round_i,
    input logic [31:0] now_i,
    input logic [15:0] ticket_i,
    input logic        no_repeat_i,
    input logic [ 1:0] position_i,
    input logic        fold_i,
    input logic        ask_i,
    input logic [ 2:0] port_i,
    input logic [10:0] length_i,
    input logic [ 3:0] op_i,
    input logic [ 3:0] element_i,
    input logic        retransmitted_i,
    input logic        mismatch_i
);
  netfold_map_pkg::slot_t slot_q, slot_d, slot_after_ask;
  logic rst_n, stale, duplicate, store, load, emit;
  logic [3:0] inputs_q, input_mask;

  power_on u_power (.clk_i, .reset_i(reset_i), .rst_no(rst_n));

  netfold_slot_update u_update (
      .slot_i         (slot_q),
      .same_round_i   (round_i[31:0] == slot_q.round),
      .earlier_round_i(netfold_pkg::is_before(round_i[31:0], slot_q.round)),
      .inputs_i       (inputs_q),
      .round_i        (round_i[31:0]),
      .slot_o         (slot_d),
      .stale_o        (stale),
      .duplicate_o    (duplicate),
      .store_o        (store),
      .load_o         (load),
      .emit_o         (emit),
      .*
  );

  // Rounds here have 64 bits, of which the slot sees 32. The solver picks one round to watch.
  (* anyconst *) logic [63:0] watched;
  logic [63:0] latest_q;
  // The inputs that were ever stored in the watched round, and those of them with a payload.
  logic [3:0] stored_q, loaded_q, stored_d, loaded_d;
  // The length, op and element of the watched round's first payload, and whether a later payload differed.
  logic [18:0] format_q;
  logic differed_q, used_q, older, newer, watching;

  assign input_mask = 4'b1 << position_i;
  assign older = used_q && round_i < latest_q;
  assign newer = !used_q || round_i > latest_q;
  assign watching = round_i == watched;
  assign stored_d = stored_q | (watching && store ? input_mask : '0);
  assign loaded_d = loaded_q | (watching && load ? input_mask : '0);

  always_ff @(posedge clk_i) begin
    {slot_q, stored_q, loaded_q} <= {slot_d, stored_d, loaded_d};
    if (store) {used_q, latest_q} <= {1'b1, round_i};
    if (watching && load) begin
      if (loaded_q == '0) format_q <= {length_i, op_i, element_i};
      else if (format_q != {length_i, op_i, element_i}) differed_q <= 1'b1;
    end
    if (!rst_n) begin
      {slot_q, stored_q, loaded_q, used_q, differed_q} <= '0;
      inputs_q <= inputs_i;
    end
  end

  always_comb begin
    slot_after_ask = slot_q;
    slot_after_ask.ticket = slot_d.ticket;

    assume (inputs_i != '0);
    if (rst_n && !ask_i) assume ((inputs_q & input_mask) != '0);
    if (rst_n && used_q) assume (33'((round_i - latest_q) >> 31) == {33{older}});

    if (rst_n) begin
      if (watching) begin
        // Each input is stored once: the first time that it comes, unless its round has passed.
        assert (store == (!ask_i && !older && (stored_q & input_mask) == '0));
        // The last input emits, and so does a later retransmission. Nothing else does.
        assert (emit == (!older && stored_d == inputs_q
            && (store || (retransmitted_i && !no_repeat_i))));
        // A fold reads exactly the banks that were loaded in its own round.
        if (emit) assert (slot_d.loaded == loaded_d && slot_d.round == round_i[31:0]);
      end
      assert (load == (store && fold_i && length_i != '0));
      assert (stale == (!ask_i && older));
      assert (duplicate == (!ask_i && !older && !store));
      if (older) assert (slot_d == slot_q && !store && !emit);
      if (newer && !ask_i) assert (slot_d.present == input_mask && slot_d.mismatch == mismatch_i);
      if (ask_i) assert (slot_d == slot_after_ask && !store);

      if (used_q && latest_q == watched) begin
        assert (slot_q.present == stored_q && slot_q.loaded == loaded_q);
        if (differed_q) assert (slot_q.mismatch);
        if (!differed_q && loaded_q != '0)
          assert (format_q == {slot_q.length, slot_q.op, slot_q.element});
      end
      if (!used_q || latest_q < watched) assert ({stored_q, loaded_q, differed_q} == '0);
      if (used_q) assert (slot_q.round == latest_q[31:0]);
      assert (used_q == (slot_q.present != '0) && inputs_q != '0);

      cover (watching && emit && store && slot_d.loaded == '1 && !slot_d.mismatch);
      cover (watching && emit && duplicate);
      cover (watching && emit && ask_i);
      cover (used_q && newer && store && round_i[31:0] < slot_q.round);
      cover (stale && round_i[31:0] > slot_q.round);
    end
  end
endmodule
