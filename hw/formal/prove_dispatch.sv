// The dispatcher and its taps, with any frames, rules, commands and contents of the slot table.
//
// The attached ports may be any, but stay the same. The assertions about slots are in `netfold_dispatch`.
module prove_dispatch (
    input logic clk_i,
    input logic reset_i,

    input logic [31:0] now_i,
    input logic [31:0] hold_off_i,
    input logic [ 4:0] flood_i,
    input logic [ 4:0] port_room_i,
    input logic [ 4:0] port_stalled_i,
    input logic [ 9:0] jobs_i,

    input logic [netfold_map_pkg::ADDRESS_BITS-3:0] number_i,
    input logic                                     announce_i,

    input logic                   valid_i,
    input logic [2:0]             source_i,
    input netfold_pkg::summary_t  frame_i,
    input netfold_map_pkg::rule_t rule_i,
    input logic                   chained_i,

    input logic [netfold_pkg::SOURCES*netfold_pkg::BEAT_TAG_BITS-1:0] tags_i,

    input logic [                           2:0] command_code_i,
    input logic [                           8:0] command_slot_i,
    input logic [netfold_map_pkg::RULE_BITS-1:0] command_data_i
);
  localparam int SOURCES = netfold_pkg::SOURCES;

  logic rst_n, ready, move, retain, job, other_traffic, unused_idle, unused_fields;
  logic [SOURCES-1:0] take;
  logic [SOURCES:0] done;
  logic [2:0] source;
  logic [9:0] unused_next_rule;
  logic [10:0] bytes;
  logic [netfold_map_pkg::RULE_BITS-1:0] unused_answer;
  logic [netfold_map_pkg::COUNT_OVERRUN-1:0] unused_events;
  // One bit for each crossbar tap: the five ports, then the four banks.
  logic [8:0] grant, busy;
  netfold_pkg::operands_t operands;
  netfold_pkg::summary_t result, taken;
  (* anyconst *) logic [3:0] attached;
  (* anyconst *) logic isolated;

  power_on u_power (.clk_i, .reset_i(reset_i), .rst_no(rst_n));

  netfold_dispatch u_dispatch (
      .rst_ni         (rst_n),
      .attached_i     (attached),
      .isolated_i     (isolated),
      .ready_o        (ready),
      .source_o       (source),
      .other_traffic_o(other_traffic),
      .bytes_o        (bytes),
      .done_o         (done),
      .take_o         (take),
      .move_o         (move),
      .retain_o       (retain),
      .next_rule_o    (unused_next_rule),
      .port_busy_i    (busy[4:0]),
      .port_grant_o   (grant[4:0]),
      .bank_busy_i    (busy[8:5]),
      .bank_grant_o   (grant[8:5]),
      .operands_o     (operands),
      .job_o          (job),
      .result_o       (result),
      .command_data_o (unused_answer),
      .events_o       (unused_events),
      .idle_o         (unused_idle),
      .accepted_o     (taken),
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

  always_comb assume (source_i <= netfold_pkg::REGISTERS);

  always_ff @(posedge clk_i) begin
    if (rst_n) begin
      assert ((grant & busy) == '0);
      assert ((grant[4:0] & ~$past(port_room_i)) == '0);
      if (job) assert ($past(jobs_i) < 10'(netfold_map_pkg::SLOTS));
      if ($past(rst_n && valid_i && ready)) assert (taken == $past(frame_i) && source == $past(source_i));
      if ($past(rst_n && !ready)) assert ($stable({taken, source}));

      // Only a busy tap keeps a frame in the dispatcher, and only a port that is neither ready nor stalled keeps a result back.
      assert (done == ($past(rst_n && !ready) && ready ? {{SOURCES{1'b0}}, 1'b1} << source : '0));
      if (!ready && $past(!ready) && $past(!ready, 2) && $past(!ready, 3)) assert ($past(busy) != '0);
      if (take != done[SOURCES-1:0])
        assert (source == netfold_pkg::FOLDER && $past(port_room_i | port_stalled_i) != '1);

      if (take != '0) begin
        assert (take == SOURCES'(1) << source);
        assert (other_traffic == (taken.plain && source != netfold_pkg::FOLDER));
        assert (move == (grant != '0) && bytes == taken.bytes);
        if (taken.fault != netfold_pkg::FAULT_NONE) assert (grant == '0 && !job && !retain);
        if (taken.plain) assert (grant[8:5] == '0 && (grant[4:0] & take[4:0]) == '0);
        if (taken.plain && job) assert (taken.arp != netfold_pkg::ARP_NONE && operands.loaded == '0);
        // No frame is forwarded from an attached port, or to one.
        if ((take[3:0] & attached) != '0) assert (grant[4:0] == '0);
        if (take[4:0] != '0) assert ((grant[3:0] & attached) == '0);
        if (isolated && take[3:0] != '0) assert (grant[3:0] == '0);
        if (job) assert (result.group == taken.group && result.round == taken.round);
      end else begin
        // Only an announcement and the command to emit make a job without a frame, which reads no bank.
        assert (grant == '0);
        if (job) assert (operands.loaded == '0);
        if (job && result.arp != netfold_pkg::ARP_PROBE)
          assert (done[SOURCES] && $past(command_code_i) == netfold_map_pkg::COMMAND_EMIT);
      end

      cover (take != '0 && taken.fault == netfold_pkg::FAULT_CRC);
      cover (job && grant[8:5] != '0 && grant[4:0] != '0 && retain);
      cover (job && done[SOURCES]);
      cover ((take[3:0] & attached) != '0 && grant[8:5] != '0);
    end
  end
endmodule
