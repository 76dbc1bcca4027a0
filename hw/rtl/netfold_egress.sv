// One port's output: a queue for netfold's frames and one for other traffic, which share the link equally. Frames start
// no faster than the link can send them.
//
// `room_o` follows `source_i` by one cycle. `grant_i` announces a frame from that source, of `bytes_i` bytes, whose beats
// follow. Grant only after a cycle with `room_o` high. The output is AXI-Stream, with the frame's length on `bytes_o` beside
// every beat, and a cycle's gap after each frame. A beat takes three cycles to cross an empty queue.
module netfold_egress (
    input logic clk_i,
    input logic rst_ni,

    // The link's rate, in 1/256 bytes a cycle. All ones turns pacing off.
    input logic [15:0] pace_i,
    // Cycles that a simulator has left out, during which the link went on sending.
    input logic [31:0] skipped_i,

    input  logic [2:0] source_i,
    input  logic       other_traffic_i,
    output logic       room_o,
    // The port has refused a beat for 2^STALL_BITS cycles in a row.
    output logic       stalled_o,

    input logic                   grant_i,
    input logic [10:0]            bytes_i,
    input netfold_pkg::beat_tag_t tag_i,
    input logic [255:0]           data_i,

    output logic         valid_o,
    input  logic         ready_i,
    output logic [255:0] data_o,
    output logic [ 31:0] keep_o,
    output logic         last_o,
    output logic [ 10:0] bytes_o,

    output logic idle_o
);
  localparam int STALL_BITS = 14;
  // Preamble, FCS and gap.
  localparam logic [12:0] OVERHEAD_BYTES = 13'd24;

  // The granted frame.
  logic [10:0] bytes_q;
  logic [2:0] source_q;
  logic other_traffic_q;
  logic sends_other, sent, sending_q, gap_q, unused_index;
  logic [STALL_BITS:0] refused_q;
  // What the link has yet to send, in 1/256 bytes. A frame may start only while this debt is negative.
  logic [20:0] debt_q;
  // A frame's cost is added to the debt in its second cycle. No other frame can start before then.
  logic charge_q;
  logic [12:0] cost_q;
  // A pipeline that computes how much debt the skipped cycles paid off. No debt outlasts 2^19 cycles.
  logic [3:0] skip_q;
  logic [19:0] skipped_q, skip_credit_q;
  logic [35:0] product_q, delayed_product_q;

  // Queue 0 is netfold's. Its limit keeps room for results, whatever is forwarded.
  for (genvar q = 0; q < 2; q++) begin : gen_queue
    logic room, valid, empty;
    logic [267:0] head;

    netfold_queue #(
        .DEPTH(q == 0 ? 1024 : 512),
        .LIMIT(q == 0 ? 800 : 448)
    ) u_queue (
`ifdef FORMAL
        .granted_i    (grant_i && other_traffic_i == 1'(q)),
`endif
        .clk_i,
        .rst_ni,
        .source_i,
        .room_o       (room),
        .push_i       (tag_i.valid && other_traffic_q == 1'(q)),
        .push_source_i(source_q),
        .data_i       ({tag_i.last, bytes_q, data_i}),
        .valid_o      (valid),
        .pop_i        (sent && sends_other == 1'(q)),
        .data_o       (head),
        .empty_o      (empty)
    );
  end

  netfold_scheduler u_scheduler (
      .clk_i,
      .rst_ni,
      .netfold_waiting_i(gen_queue[0].valid),
      .other_waiting_i  (gen_queue[1].valid),
      .between_frames_i (!sending_q && !valid_o),
      .sent_i           (sent),
      .other_o          (sends_other)
  );

  assign unused_index = ^tag_i.index;
  assign room_o = other_traffic_i ? gen_queue[1].room : gen_queue[0].room;
  assign stalled_o = refused_q[STALL_BITS];
  assign {last_o, bytes_o, data_o} = sends_other ? gen_queue[1].head : gen_queue[0].head;
  assign valid_o = (sends_other ? gen_queue[1].valid : gen_queue[0].valid)
      && (sending_q || (debt_q[20] && !gap_q));
  assign sent = valid_o && ready_i;
  assign keep_o = last_o && bytes_o[4:0] != '0 ? ~(32'hffffffff << bytes_o[4:0]) : '1;
  assign idle_o = !tag_i.valid && gen_queue[0].empty && gen_queue[1].empty && !charge_q;

  always_ff @(posedge clk_i) begin
    if (grant_i) {bytes_q, source_q, other_traffic_q} <= {bytes_i, source_i, other_traffic_i};
    cost_q   <= {2'b0, bytes_o} + OVERHEAD_BYTES;
    charge_q <= rst_ni && sent && !sending_q && pace_i != '1;
    gap_q    <= sent && last_o;
    if (!rst_ni || !valid_o || ready_i) refused_q <= '0;
    else if (!stalled_o) refused_q <= refused_q + 1'b1;

    if (skip_q[2]) skip_credit_q <= delayed_product_q[35:19] != '0 ? 20'h80000 : delayed_product_q[19:0];
    if (skip_q[1]) delayed_product_q <= product_q;
    if (skip_q[0]) product_q <= skipped_q * pace_i;
    if (skipped_i != '0) skipped_q <= {skipped_i[31:19] != '0, skipped_i[18:0]};
    skip_q <= {skip_q[2:0], skipped_i != '0};
    if (!rst_ni) begin
      sending_q <= 1'b0;
      debt_q <= '1;
    end else begin
      if (sent) sending_q <= !last_o;
      if (charge_q) debt_q <= debt_q + {cost_q, 8'b0} - {4'b0, pace_i, 1'b0};
      else if (!debt_q[20] && skip_q[3])
        debt_q <= debt_q[19:0] < skip_credit_q ? '1 : debt_q - {1'b0, skip_credit_q} - {5'b0, pace_i};
      else if (!debt_q[20]) debt_q <= debt_q - {5'b0, pace_i};
    end
  end

`ifdef FORMAL
  always_comb begin
    if (rst_ni) begin
      // No frame of one beat passes the ingress, and a queue keeps beats in order.
      if (valid_o && !sending_q) assume (!last_o);
      if (charge_q) assert (sending_q);
    end
  end
`endif
endmodule
