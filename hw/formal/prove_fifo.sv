// A small queue, pushed and popped in any way that the header comment of `netfold_fifo` allows.
//
// The assertions that follow one entry through the queue are in `netfold_fifo`.
module prove_fifo (
    input logic       clk_i,
    input logic       reset_i,
    input logic       push_i,
    input logic [7:0] data_i,
    input logic       pop_i
);
  localparam int DEPTH = 4;

  logic rst_n, valid;
  logic [7:0] data;
  logic [2:0] level;

  power_on u_power (.clk_i, .reset_i(reset_i), .rst_no(rst_n));

  netfold_fifo #(
      .DEPTH(DEPTH)
  ) u_fifo (
      .rst_ni (rst_n),
      .valid_o(valid),
      .data_o (data),
      .level_o(level),
      .*
  );

  always_comb begin
    if (push_i) assume (level < 3'(DEPTH));
    if (pop_i) assume (valid);
  end

  always_ff @(posedge clk_i) begin
    if (rst_n && $past(rst_n)) begin
      if ($past(valid && !pop_i)) assert (valid && $stable(data));
      // The oldest entry comes out within two cycles, and entries that wait follow it with no gap.
      if ($past(rst_n, 2) && $past(level != '0 && !pop_i, 2) && !$past(pop_i)) assert (valid);
      if ($past(rst_n, 2) && $past(level > 3'd2, 2) && $past(valid)) assert (valid);

      cover ($past(level == 3'(DEPTH)) && push_i && pop_i);
    end
  end
endmodule
