// The lookup, with any frames, commands and contents of its table, and a dispatcher that takes any time.
//
// A head stays until it is taken and a command until it is done, as the proofs of the frame buffer and the
// registers show. The sweep that clears the rules may write anywhere and end at any time.
// The assertions about rules are in `netfold_lookup`.
module prove_lookup (
    input logic clk_i,
    input logic reset_i,

    input logic [                          netfold_pkg::SOURCES-1:0] arrive_i,
    input logic [netfold_pkg::SOURCES*netfold_pkg::SUMMARY_BITS-1:0] arrivals_i,

    input logic                                  command_i,
    input logic [                           2:0] code_i,
    input logic [                          10:0] index_i,
    input logic [netfold_map_pkg::RULE_BITS-1:0] data_i,

    input logic       finish_i,
    input logic       defer_i,
    input logic       retain_i,
    input logic [9:0] next_rule_i
);
  localparam int SOURCES = netfold_pkg::SOURCES;
  localparam int SUMMARY_BITS = netfold_pkg::SUMMARY_BITS;

  logic rst_n, valid, ready, chained, command_q, unused_idle, unused_fields;
  logic [SOURCES-1:0] head_valid_q, take;
  logic [SOURCES*SUMMARY_BITS-1:0] heads_q;
  // The source that the dispatcher serves, and the one that it has finished with, as masks.
  logic [SOURCES:0] serving_q, done_q;
  logic [2:0] source, code_q;
  logic [10:0] index_q;
  logic [netfold_map_pkg::RULE_BITS-1:0] data_q;
  netfold_pkg::summary_t frame;
  netfold_map_pkg::rule_t rule;

  power_on u_power (.clk_i, .reset_i(reset_i), .rst_no(rst_n));

  netfold_lookup u_lookup (
      .rst_ni         (rst_n),
      .head_valid_i   (head_valid_q),
      .heads_i        (heads_q),
      .command_i      (command_q),
      .command_code_i (code_q),
      .command_index_i(index_q),
      .command_data_i (data_q),
      .valid_o        (valid),
      .ready_i        (ready),
      .source_o       (source),
      .frame_o        (frame),
      .rule_o         (rule),
      .chained_o      (chained),
      .done_i         (done_q),
      .take_i         (take),
      .idle_o         (unused_idle),
      .dispatching_i  (serving_q | done_q),
      .*
  );

  assign ready = serving_q == '0;
  assign take = defer_i ? '0 : done_q[SOURCES-1:0];
  assign unused_fields = ^{frame, rule};

  always_ff @(posedge clk_i) begin
    for (int s = 0; s < SOURCES; s++) begin
      if (!head_valid_q[s] || take[s]) begin
        head_valid_q[s] <= arrive_i[s];
        heads_q[s*SUMMARY_BITS+:SUMMARY_BITS] <= arrivals_i[s*SUMMARY_BITS+:SUMMARY_BITS];
      end
    end
    if (!command_q) {command_q, code_q, index_q, data_q} <= {command_i, code_i, index_i, data_i};
    if (done_q[SOURCES]) command_q <= 1'b0;
    done_q <= rst_n && finish_i ? serving_q : '0;
    if (!rst_n || finish_i) serving_q <= '0;
    if (rst_n && valid && ready) serving_q <= {{SOURCES{1'b0}}, 1'b1} << source;

    if (rst_n && $past(rst_n)) begin
      if ($past(valid && !ready)) assert (valid && $stable({source, frame, rule, chained}));
      cover (valid && !ready && source == netfold_pkg::REGISTERS);
      cover (valid && chained);
    end
  end
endmodule
