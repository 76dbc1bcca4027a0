// One port's input, given frames of any length and content, with gaps anywhere.
//
// Assumes only that the last beat keeps its first 1 to 32 bytes. The CRC may have any value.
module prove_ingress (
    input logic         clk_i,
    input logic         reset_i,
    input logic         valid_i,
    input logic [255:0] data_i,
    input logic [  4:0] spare_bytes_i,
    input logic         last_i,
    input logic         room_i,

    input logic                                     attached_i,
    input logic [netfold_map_pkg::ADDRESS_BITS-1:0] address_i
);
  logic rst_n, ready, reserve, push, accept, unused_summary;
  netfold_pkg::beat_tag_t tag;
  netfold_pkg::summary_t summary;
  logic [255:0] data;
  // The beats of this frame so far, up to 63, and its length if it ends here.
  logic [5:0] beats_q;
  logic [11:0] bytes;

  power_on u_power (.clk_i, .reset_i(reset_i), .rst_no(rst_n));

  netfold_ingress u_ingress (
      .rst_ni   (rst_n),
      .ready_o  (ready),
      .keep_i   (32'hffffffff >> spare_bytes_i),
      .reserve_o(reserve),
      .tag_o    (tag),
      .data_o   (data),
      .push_o   (push),
      .summary_o(summary),
      .*
  );

  assign unused_summary = ^summary;
  assign accept = rst_n && valid_i && ready;
  assign bytes = {1'b0, beats_q, 5'b0} + 12'd32 - {7'b0, spare_bytes_i};

  always_ff @(posedge clk_i) begin
    if (!rst_n || (accept && last_i)) beats_q <= '0;
    else if (accept && beats_q != '1) beats_q <= beats_q + 6'd1;

    if (rst_n) begin
      // A frame starts only when a buffer entry is free, and then never stalls.
      assert (ready == (beats_q != '0 || room_i));
      assert (reserve == (accept && beats_q == '0));

      // Each beat is written once, at its own index.
      assert (tag.valid == $past(accept));
      if (tag.valid) assert (data == $past(data_i) && tag.last == $past(last_i));
      if ($past(rst_n)) assert (tag.index == $past(beats_q));

      // Each frame has one summary. A summary with no fault has the frame's true length, which is legal.
      assert (push == ($past(rst_n) && $past(accept && last_i, 2)));
      if (push && summary.fault == netfold_pkg::FAULT_NONE) begin
        assert ({1'b0, summary.bytes} == $past(bytes, 2));
        assert (summary.bytes >= 11'(netfold_map_pkg::MIN_FRAME));
        assert (summary.bytes <= 11'(netfold_map_pkg::MAX_FRAME));
      end

      cover (valid_i && !ready);
      cover (push && summary.fault == netfold_pkg::FAULT_NONE && summary.plain);
      cover (push && summary.fault == netfold_pkg::FAULT_NONE && !summary.plain && tag.valid);
    end
  end
endmodule
