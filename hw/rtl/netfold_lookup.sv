// Chooses the next source in turn, and looks up the rule for its oldest frame. No other module accesses the rule table.
//
// The frame and its rule are offered to the dispatcher three cycles after the head became valid, and the next source is
// chosen as they are accepted. A source is not chosen again until `done_i`. A command takes its turn as the source
// REGISTERS; hold `command_i` until it is done. After reset, nothing is served until SWEEP has emptied the table.
//
// A rule may chain to another rule. Then `retain_i` leaves the frame at the head of its buffer, and the rule
// `next_rule_i` is applied when the frame's source is next served.
module netfold_lookup (
    input logic clk_i,
    input logic rst_ni,

    input logic [                          netfold_pkg::SOURCES-1:0] head_valid_i,
    input logic [netfold_pkg::SOURCES*netfold_pkg::SUMMARY_BITS-1:0] heads_i,

    input logic                                  command_i,
    input logic [                           2:0] command_code_i,
    input logic [                          10:0] command_index_i,
    input logic [netfold_map_pkg::RULE_BITS-1:0] command_data_i,

    output logic                   valid_o,
    input  logic                   ready_i,
    output logic [2:0]             source_o,
    output netfold_pkg::summary_t  frame_o,
    output netfold_map_pkg::rule_t rule_o,
    // The rule is not the frame's first.
    output logic                   chained_o,

    // Masks of the source that the dispatcher has finished with, and of the one whose frame it has decided on.
    input logic [  netfold_pkg::SOURCES:0] done_i,
    input logic [netfold_pkg::SOURCES-1:0] take_i,
    input logic                            retain_i,
    input logic [                     9:0] next_rule_i,

`ifdef FORMAL
    // The sources whose frames the dispatcher has accepted, until `done_i` has passed.
    input logic [netfold_pkg::SOURCES:0] dispatching_i,
`endif

    output logic idle_o
);
  localparam int SOURCES = netfold_pkg::SOURCES;
  localparam int SUMMARY_BITS = netfold_pkg::SUMMARY_BITS;

  typedef enum logic [2:0] {
    SWEEP,
    IDLE,
    READ,
    FETCH,
    OFFER
  } state_e;

  function automatic logic [SUMMARY_BITS-1:0] head_of(input logic [2:0] source);
    head_of = '0;
    for (int s = 0; s < SOURCES; s++) begin
      if (source == 3'(s)) head_of = heads_i[s*SUMMARY_BITS+:SUMMARY_BITS];
    end
  endfunction

  state_e state_q;
  logic [10:0] sweep_q;
  // The sources that have been chosen, and that the dispatcher has not finished with.
  logic [SOURCES:0] in_service_q, waiting;
  // For each source: whether its head frame is part-way through a rule chain, and the next rule's index.
  logic [SOURCES-1:0] chained_q;
  logic [SOURCES*10-1:0] next_rule_q;
  netfold_pkg::summary_t head;
  logic [10:0] index;
  logic [netfold_map_pkg::RULE_BITS-1:0] fetched;
  logic is_command, is_free, starts_sweep, unused_fields;

  assign is_command = source_o == netfold_pkg::REGISTERS;
  assign waiting = {command_i, head_valid_i} & ~in_service_q;
  assign valid_o = state_q == OFFER;
  assign is_free = state_q == IDLE || (valid_o && ready_i);
  assign starts_sweep = valid_o && is_command && command_code_i == netfold_map_pkg::COMMAND_CLEAR_RULES;
  assign idle_o = state_q == IDLE && in_service_q == '0;
  assign unused_fields = ^head;

  // The index of the rule to apply to the chosen source.
  always_comb begin
    index = command_index_i;
    for (int s = 0; s < SOURCES; s++) begin
      head = heads_i[s*SUMMARY_BITS+:SUMMARY_BITS];
      if (source_o == 3'(s)) index = {head.plain, chained_q[s] ? next_rule_q[s*10+:10] : head.sender[9:0]};
    end
  end

  netfold_arbiter #(
      .REQUESTERS(SOURCES + 1)
  ) u_arbiter (
      .clk_i,
      .rst_ni,
      .request_i(waiting),
      .choose_i (is_free && !starts_sweep && waiting != '0),
      .chosen_o (source_o)
  );

`ifdef FORMAL
  (* anyconst *) logic [10:0] watched;
  logic [netfold_map_pkg::RULE_BITS-1:0] watched_rule;
`endif

  netfold_ram #(
      .WIDTH(netfold_map_pkg::RULE_BITS),
      .DEPTH(2 * netfold_map_pkg::RULES)
  ) u_rules (
`ifdef FORMAL
      .watched_address_i(watched),
      .watched_data_o   (watched_rule),
`endif
      .clk_i,
      .write_i          (state_q == SWEEP
          || (state_q == FETCH && is_command && command_code_i == netfold_map_pkg::COMMAND_WRITE_RULE)),
      .write_address_i  (state_q == SWEEP ? sweep_q : command_index_i),
      .write_data_i     (state_q == SWEEP ? '0 : command_data_i),
      .read_i           (state_q == READ),
      .read_address_i   (index),
      .read_data_o      (fetched)
  );

  always_ff @(posedge clk_i) begin
    in_service_q <= (in_service_q & ~done_i) | ({{SOURCES{1'b0}}, state_q == READ} << source_o);
    case (state_q)
      SWEEP: begin
        sweep_q <= sweep_q + 11'd1;
        if (sweep_q == '1) state_q <= IDLE;
      end
      READ: begin
        frame_o   <= head_of(source_o);
        chained_o <= !is_command && chained_q[source_o];
        state_q   <= FETCH;
      end
      FETCH: begin
        rule_o  <= fetched;
        state_q <= OFFER;
      end
      default: if (is_free) state_q <= starts_sweep ? SWEEP : waiting != '0 ? READ : IDLE;
    endcase
    if (take_i != '0) begin
      for (int s = 0; s < SOURCES; s++) begin
        if (take_i[s]) {chained_q[s], next_rule_q[s*10+:10]} <= {retain_i, next_rule_i};
      end
    end
    if (!rst_ni) begin
      state_q <= SWEEP;
      sweep_q <= '0;
      in_service_q <= '0;
      chained_q <= '0;
    end
  end

`ifdef FORMAL
  // An offer has its source's head, and the rule that the table holds for that head.
  logic is_serving, sets_watched;

  assign is_serving = state_q == READ || state_q == FETCH || state_q == OFFER;
  assign sets_watched = is_command && command_code_i == netfold_map_pkg::COMMAND_WRITE_RULE
      && command_index_i == watched;

  always_comb begin
    if (rst_ni) begin
      assert (state_q <= OFFER && source_o <= netfold_pkg::REGISTERS);
      assert ((in_service_q & ~{command_i, head_valid_i}) == '0);
      // No frame is offered while the dispatcher still has it.
      if (is_serving) assert (!dispatching_i[source_o]);
      assert (in_service_q == (dispatching_i | {{SOURCES{1'b0}}, is_serving && state_q != READ} << source_o));
      if (state_q == READ) assert (waiting[source_o]);
      if (is_serving && state_q != READ) begin
        assert (in_service_q[source_o] && frame_o == head_of(source_o));
        if (!is_command) assert (chained_o == chained_q[source_o]);
        if (index == watched && !sets_watched)
          assert ((valid_o ? rule_o : fetched) == watched_rule);
      end
      if (valid_o && sets_watched) assert (watched_rule == command_data_i);
    end
  end

  always_ff @(posedge clk_i) begin
    if (rst_ni && $past(rst_ni) && !$past(state_q == SWEEP || (state_q == FETCH && sets_watched)))
      assert ($stable(watched_rule));
  end
`endif
endmodule
