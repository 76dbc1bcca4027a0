// The dispatcher and its taps, with any frames, commands and contents of its tables.
//
// A head stays until it is taken and a command until it is done, as the proofs of the frame buffer
// and the registers show. The sweep that clears the rules may write anywhere and end at any time.
// The attached ports may be any, but stay the same.
// The assertions about rules and slots are in `netfold_dispatch`.
module prove_dispatch (
    input logic clk_i,
    input logic reset_i,

    input logic [31:0] now_i,
    input logic [31:0] hold_off_i,
    input logic [ 4:0] flood_i,
    input logic [ 4:0] port_room_i,
    input logic [ 4:0] port_almost_empty_i,
    input logic [ 9:0] jobs_i,

    input logic [netfold_map_pkg::ADDRESS_BITS-3:0] number_i,
    input logic                                     announce_i,

    input logic [                           netfold_pkg::SOURCES-1:0] arrive_i,
    input logic [ netfold_pkg::SOURCES*netfold_pkg::SUMMARY_BITS-1:0] arrivals_i,
    input logic [netfold_pkg::SOURCES*netfold_pkg::BEAT_TAG_BITS-1:0] tags_i,

    input logic                                  command_i,
    input logic [                           2:0] code_i,
    input logic [                          10:0] index_i,
    input logic [netfold_map_pkg::RULE_BITS-1:0] data_i
);
  localparam int SOURCES = netfold_pkg::SOURCES;
  localparam int SUMMARY_BITS = netfold_pkg::SUMMARY_BITS;

  logic rst_n, move, retain, job, command_q, done, unused_idle, unused_fields;
  logic [SOURCES-1:0] head_valid_q, take;
  logic [SOURCES*SUMMARY_BITS-1:0] heads_q;
  logic [2:0] source, code_q;
  logic [10:0] bytes, index_q;
  logic [netfold_map_pkg::RULE_BITS-1:0] data_q, unused_answer;
  logic [netfold_map_pkg::COUNTERS-1:0] unused_events;
  // One bit for each crossbar tap: the five ports, then the four banks.
  logic [8:0] grant, busy;
  netfold_pkg::operands_t operands;
  netfold_pkg::summary_t result, taken;
  (* anyconst *) logic [3:0] attached;

  power_on u_power (.clk_i, .reset_i(reset_i), .rst_no(rst_n));

  netfold_dispatch u_dispatch (
      .rst_ni         (rst_n),
      .attached_i     (attached),
      .head_valid_i   (head_valid_q),
      .heads_i        (heads_q),
      .take_o         (take),
      .move_o         (move),
      .retain_o       (retain),
      .source_o       (source),
      .port_busy_i    (busy[4:0]),
      .port_grant_o   (grant[4:0]),
      .bytes_o        (bytes),
      .bank_busy_i    (busy[8:5]),
      .bank_grant_o   (grant[8:5]),
      .operands_o     (operands),
      .job_o          (job),
      .result_o       (result),
      .command_i      (command_q),
      .command_code_i (code_q),
      .command_index_i(index_q),
      .command_data_i (data_q),
      .command_done_o (done),
      .command_data_o (unused_answer),
      .events_o       (unused_events),
      .idle_o         (unused_idle),
      .*
  );

  for (genvar t = 0; t < 9; t++) begin : gen_tap
    netfold_pkg::beat_tag_t unused_tag;
    logic [255:0] unused_data;

    netfold_tap u_tap (
        .clk_i,
        .rst_ni  (rst_n),
        .grant_i (grant[t]),
        .source_i(source),
        .busy_o  (busy[t]),
        .tags_i,
        .data_i  ({SOURCES{256'b0}}),
        .tag_o   (unused_tag),
        .data_o  (unused_data)
    );
  end

  assign unused_fields = ^{result, taken, operands};

  always_comb begin
    taken = '0;
    for (int s = 0; s < SOURCES; s++) begin
      if (source == 3'(s)) taken = heads_q[s*SUMMARY_BITS+:SUMMARY_BITS];
    end
  end

  always_ff @(posedge clk_i) begin
    for (int s = 0; s < SOURCES; s++) begin
      if (!head_valid_q[s] || take[s]) begin
        head_valid_q[s] <= arrive_i[s];
        heads_q[s*SUMMARY_BITS+:SUMMARY_BITS] <= arrivals_i[s*SUMMARY_BITS+:SUMMARY_BITS];
      end
    end
    if (!command_q) {command_q, code_q, index_q, data_q} <= {command_i, code_i, index_i, data_i};
    if (done) command_q <= 1'b0;

    if (rst_n) begin
      assert ((grant & busy) == '0);
      assert ((grant[4:0] & ~$past(port_room_i)) == '0);
      if (job) assert ($past(jobs_i) < 10'(netfold_map_pkg::SLOTS));
      if (done) assert (command_q);

      if (take != '0) begin
        assert (take == SOURCES'(1) << source && (take & head_valid_q) != '0);
        assert (move == (grant != '0) && bytes == taken.bytes);
        if (taken.fault != netfold_pkg::FAULT_NONE) assert (grant == '0 && !job && !retain);
        if (taken.plain) assert (grant[8:5] == '0 && (grant[4:0] & take[4:0]) == '0);
        if (taken.plain && job) assert (taken.arp != netfold_pkg::ARP_NONE && operands.loaded == '0);
        // No frame is forwarded from an attached port, or to one.
        if ((take[3:0] & attached) != '0) assert (grant[4:0] == '0);
        if (take[4:0] != '0) assert ((grant[3:0] & attached) == '0);
        if (job) assert (result.group == taken.group && result.round == taken.round);
      end else begin
        // Only an announcement and the command to emit make a job without a frame, which reads no bank.
        assert (grant == '0);
        if (job) assert (operands.loaded == '0);
        if (job && result.arp != netfold_pkg::ARP_PROBE)
          assert (done && code_q == netfold_map_pkg::COMMAND_EMIT);
      end

      cover (take != '0 && taken.fault == netfold_pkg::FAULT_CRC);
      cover (job && grant[8:5] != '0 && grant[4:0] != '0 && retain);
      cover (job && done);
      cover ((take[3:0] & attached) != '0 && grant[8:5] != '0);
    end
  end
endmodule
