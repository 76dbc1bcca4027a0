// Chooses which of a port's two queues sends the next frame. While both have beats waiting, they send equally many.
//
// `other_o` changes only after a cycle with `between_frames_i`, of which there is at least one before each frame. It rests
// on netfold's queue.
module netfold_scheduler (
    input logic clk_i,
    input logic rst_ni,

    input  logic netfold_waiting_i,
    input  logic other_waiting_i,
    input  logic between_frames_i,
    // A beat leaves the chosen queue.
    input  logic sent_i,
    output logic other_o
);
  // How many more beats netfold's queue has sent than the other, while both were waiting.
  logic signed [6:0] lead_q;
  logic both_waiting;

  assign both_waiting = netfold_waiting_i && other_waiting_i;

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      lead_q  <= '0;
      other_o <= 1'b0;
    end else if (between_frames_i) begin
      other_o <= both_waiting ? lead_q > 7'sd0 : other_waiting_i;
      // A queue that is behind keeps its claim only while it waits.
      if (!(lead_q > 7'sd0 ? other_waiting_i : netfold_waiting_i)) lead_q <= '0;
    end else if (sent_i && both_waiting) begin
      lead_q <= lead_q + (other_o ? -7'sd1 : 7'sd1);
    end
  end

`ifdef FORMAL
  // A queue waits until it sends, and a frame has at most MAX_BEATS beats, with no gap in its queue.
  localparam int MOST = netfold_map_pkg::MAX_BEATS;
  // The beats of this frame so far, and those that each queue has let pass since it last sent one or began to wait.
  logic [7:0] beats_q, netfold_passed_q, other_passed_q;
  logic netfold_waited_q, other_waited_q;
  int lead, beats;

  assign lead  = 32'(lead_q);
  assign beats = 32'(beats_q);

  always_ff @(posedge clk_i) begin
    beats_q <= !rst_ni || between_frames_i ? '0 : beats_q + 8'(sent_i);
    netfold_waited_q <= rst_ni && netfold_waiting_i && !(sent_i && !other_o);
    other_waited_q <= rst_ni && other_waiting_i && !(sent_i && other_o);
    netfold_passed_q <= rst_ni && netfold_waiting_i && !(sent_i && !other_o) ? netfold_passed_q + 8'(sent_i) : '0;
    other_passed_q <= rst_ni && other_waiting_i && !(sent_i && other_o) ? other_passed_q + 8'(sent_i) : '0;
  end

  always_comb begin
    if (rst_ni) begin
      if (netfold_waited_q) assume (netfold_waiting_i);
      if (other_waited_q) assume (other_waiting_i);
      if (sent_i) assume (!between_frames_i && beats < MOST && (other_o ? other_waiting_i : netfold_waiting_i));

      // Neither queue is ever more than a frame ahead, so neither waits for more than two frames' beats.
      assert (lead >= -MOST && lead <= MOST);
      assert (32'(netfold_passed_q) <= 2 * MOST && 32'(other_passed_q) <= 2 * MOST);

      assert (beats <= MOST && (other_o ? lead >= -beats : lead <= beats));
      if (!netfold_waited_q) assert (netfold_passed_q == '0);
      if (!other_waited_q) assert (other_passed_q == '0);
      assert (32'(netfold_passed_q) <= 32'(MOST - lead) && 32'(other_passed_q) <= 32'(MOST + lead));
      cover (other_o && other_waited_q && netfold_passed_q != '0 && lead < 0);
    end
  end
`endif
endmodule
