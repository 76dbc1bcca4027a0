// One port's output queue, which starts frames no faster than the link can send them.
//
// `grant_i` announces a frame of `bytes_i` bytes, whose beats follow. Grant only while `room_o` is high.
// The output is AXI-Stream, with the frame's length on `bytes_o` beside every beat. A beat takes two
// cycles to cross an empty queue.
module netfold_egress (
    input logic clk_i,
    input logic rst_ni,

    // The link's rate, in 1/256 bytes a cycle. All ones turns pacing off.
    input logic [15:0] pace_i,
    // Cycles that a simulator has left out, during which the link went on sending.
    input logic [31:0] skipped_i,

    input logic                   grant_i,
    input logic [10:0]            bytes_i,
    input netfold_pkg::beat_tag_t tag_i,
    input logic [255:0]           data_i,

    // A frame of any length fits.
    output logic         room_o,
    // Less than two full frames are queued. Results are admitted only then, so that they never crowd out
    // forwarded frames, which have nowhere else to wait.
    output logic         almost_empty_o,

    output logic         valid_o,
    input  logic         ready_i,
    output logic [255:0] data_o,
    output logic [ 31:0] keep_o,
    output logic         last_o,
    output logic [ 10:0] bytes_o,

    output logic idle_o
);
  localparam int DEPTH = 512;
  // Preamble, FCS and gap.
  localparam logic [12:0] OVERHEAD_BYTES = 13'd24;

  logic [10:0] bytes_q;
  logic [$clog2(DEPTH):0] level;
  logic queue_valid, sent, sending_q, unused_index;
  // What the link has yet to send, in 1/256 bytes. A frame may start only while this debt is negative.
  logic [20:0] debt_q;
  // A frame's cost is added to the debt in its second cycle. No other frame can start before then.
  logic charge_q;
  logic [12:0] cost_q;
  // A pipeline that computes how much debt the skipped cycles paid off. No debt outlasts 2^19 cycles.
  logic [2:0] skip_q;
  logic [19:0] skipped_q, skip_credit_q;
  logic [35:0] product_q;

  netfold_fifo #(
      .WIDTH(268),
      .DEPTH(DEPTH)
  ) u_queue (
      .clk_i,
      .rst_ni,
      .push_i (tag_i.valid),
      .data_i ({tag_i.last, bytes_q, data_i}),
      .pop_i  (sent),
      .valid_o(queue_valid),
      .data_o ({last_o, bytes_o, data_o}),
      .level_o(level)
  );

  assign unused_index = ^tag_i.index;
  assign room_o = level < 10'(DEPTH - 64);
  assign almost_empty_o = level < 10'd96;
  assign valid_o = queue_valid && (sending_q || debt_q[20]);
  assign sent = valid_o && ready_i;
  assign keep_o = last_o && bytes_o[4:0] != '0 ? ~(32'hffffffff << bytes_o[4:0]) : '1;
  assign idle_o = !tag_i.valid && level == '0 && !queue_valid && !charge_q;

  always_ff @(posedge clk_i) begin
    if (grant_i) bytes_q <= bytes_i;
    cost_q   <= {2'b0, bytes_o} + OVERHEAD_BYTES;
    charge_q <= rst_ni && sent && !sending_q && pace_i != '1;
    if (skip_q[1]) skip_credit_q <= product_q[35:19] != '0 ? 20'h80000 : product_q[19:0];
    if (skip_q[0]) product_q <= skipped_q * pace_i;
    if (skipped_i != '0) skipped_q <= {skipped_i[31:19] != '0, skipped_i[18:0]};
    skip_q <= {skip_q[1:0], skipped_i != '0};
    if (!rst_ni) begin
      sending_q <= 1'b0;
      debt_q <= '1;
    end else begin
      if (sent) sending_q <= !last_o;
      if (charge_q) debt_q <= debt_q + {cost_q, 8'b0} - {4'b0, pace_i, 1'b0};
      else if (!debt_q[20] && skip_q[2])
        debt_q <= debt_q[19:0] < skip_credit_q ? '1 : debt_q - {1'b0, skip_credit_q} - {5'b0, pace_i};
      else if (!debt_q[20]) debt_q <= debt_q - {5'b0, pace_i};
    end
  end

`ifdef FORMAL
  // The remaining beats of the granted frame always fit in the queue. A grant comes one cycle after the
  // dispatcher saw room, and the previous frame's last beat may have arrived in that earlier cycle.
  logic [5:0] beats_due_q;
  logic had_room_q;

  always_ff @(posedge clk_i) begin
    had_room_q <= room_o && rst_ni;
    if (!rst_ni) beats_due_q <= '0;
    else if (grant_i) beats_due_q <= 6'((bytes_i + 11'd31) >> 5);
    else if (tag_i.valid) beats_due_q <= beats_due_q - 6'd1;
  end

  always_comb begin
    if (rst_ni) begin
      if (grant_i) assume (had_room_q && beats_due_q == '0);
      if (grant_i) assume (bytes_i <= 11'(netfold_map_pkg::MAX_FRAME));
      if (tag_i.valid) assume (beats_due_q != '0 && tag_i.last == (beats_due_q == 6'd1));
      // No frame of one beat passes the ingress, and the queue keeps beats in order.
      if (queue_valid && !sending_q) assume (!last_o);

      assert ({1'b0, level} + {5'b0, beats_due_q} <= 11'(DEPTH));
      if (charge_q) assert (sending_q);
    end
  end
`endif
endmodule
