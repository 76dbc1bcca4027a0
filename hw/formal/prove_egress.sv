// One port's output at its real size, with any pace and any back-pressure.
//
// `netfold_queue` has the assumptions, and the assertion that a granted frame fits. Its FIFO's
// own assertions show that beats leave in order. `product_q` is cut, so it may have any value.
module prove_egress (
    input logic                   clk_i,
    input logic                   reset_i,
    input logic [15:0]            pace_i,
    input logic [31:0]            skipped_i,
    input logic [2:0]             source_i,
    input logic                   other_traffic_i,
    input logic                   grant_i,
    input logic [10:0]            bytes_i,
    input netfold_pkg::beat_tag_t tag_i,
    input logic [255:0]           data_i,
    input logic                   ready_i
);
  logic rst_n, unused_room, stalled, valid, last, idle;
  logic [255:0] data;
  logic [31:0] keep;
  logic [10:0] bytes;
  logic [4:0] spare_bytes;

  power_on u_power (.clk_i, .reset_i(reset_i), .rst_no(rst_n));

  netfold_egress u_egress (
      .rst_ni   (rst_n),
      .room_o   (unused_room),
      .stalled_o(stalled),
      .valid_o  (valid),
      .data_o   (data),
      .keep_o   (keep),
      .last_o   (last),
      .bytes_o  (bytes),
      .idle_o   (idle),
      .*
  );

  assign spare_bytes = last ? -bytes[4:0] : '0;

  always_ff @(posedge clk_i) begin
    if (rst_n && $past(rst_n)) begin
      // An offered beat stays until it is taken.
      if ($past(valid && !ready_i)) assert (valid && $stable({data, keep, last, bytes}));
      if (valid) assert (keep == 32'hffffffff >> spare_bytes);
      if ($past(tag_i.valid)) assert (!idle);
      if (idle) assert (!valid);
      if (stalled) assert ($past(valid && !ready_i));

      cover ($past(valid && !ready_i) && ready_i && last && keep != '1);
      cover ($past(valid && ready_i && last) && !valid && !idle);
    end
  end
endmodule
