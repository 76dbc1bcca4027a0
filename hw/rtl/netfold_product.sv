// Multiplies two words as one unsigned number each, or as two halves, or as four quarters.
//
// The products lie side by side, each twice as wide as its factors, and the top 16 bits are left
// out. Four stages, enabled as in netfold_float_add; the control inputs apply to the pair that
// enters stage 0.
module netfold_product (
    input  logic         clk_i,
    input  logic [  3:0] stage_i,
    // The factors' width: 16 bits with neither set, 32 with only `at_least_32_i`, and 64 with both.
    input  logic         at_least_32_i,
    input  logic         is_64_i,
    input  logic [ 63:0] a_i,
    input  logic [ 63:0] b_i,
    output logic [111:0] product_o
);
  localparam int BITS = 112;
  localparam int HALF = BITS / 2;

  // Stage 0: each 16-bit quarter of `a_i` times each of `b_i`, which fits one DSP block.
  logic [16*32-1:0] quarters_q;
  logic at_least_32_q, is_64_q;
  // Stage 1: carry-save adders bring the seven rows of those partial products down to four.
  logic [2*BITS-1:0] inner_rows_q, outer_rows_q;
  // Stage 2: two rows are left, whose low halves are added. Stage 3 adds the high halves.
  logic [HALF-1:0] high_sum_q, high_carries_q;
  logic [HALF:0] low_q;

  function automatic logic [31:0] quarter(input int a, input int b, input logic used);
    quarter = quarters_q[(4*a+b)*32+:32] & {32{used}};
  endfunction

  // Returns two rows with the same sum as the three.
  function automatic logic [2*BITS-1:0] carry_save(input logic [2*BITS-1:0] two, input logic [BITS-1:0] z);
    logic [BITS-1:0] x, y;
    {x, y} = two;
    carry_save = {x ^ y ^ z, ((x & y) | (x & z) | (y & z)) << 1};
  endfunction

  // Returns {the high halves of two rows with the same sum as the four, the sum of their low halves}.
  function automatic logic [3*HALF:0] add_low(input logic [2*BITS-1:0] two, input logic [2*BITS-1:0] more);
    logic [BITS-1:0] x, y;
    {x, y}  = carry_save(carry_save(two, more[BITS+:BITS]), more[0+:BITS]);
    add_low = {x[HALF+:HALF], y[HALF+:HALF], {1'b0, x[0+:HALF]} + {1'b0, y[0+:HALF]}};
  endfunction

  always_ff @(posedge clk_i) begin
    if (stage_i[3]) product_o <= {high_sum_q + high_carries_q + HALF'(low_q[HALF]), low_q[HALF-1:0]};

    if (stage_i[2]) {high_sum_q, high_carries_q, low_q} <= add_low(inner_rows_q, outer_rows_q);

    if (stage_i[1]) begin
      inner_rows_q <= carry_save(
          {
            {quarter(3, 2, at_least_32_q), quarter(2, 1, is_64_q), quarter(1, 0, at_least_32_q), 16'b0},
            {quarter(2, 3, at_least_32_q), quarter(1, 2, is_64_q), quarter(0, 1, at_least_32_q), 16'b0}
          },
          BITS'({quarter(3, 3, 1'b1), quarter(2, 2, 1'b1), quarter(1, 1, 1'b1), quarter(0, 0, 1'b1)})
      );
      outer_rows_q <= carry_save(
          carry_save(
              {
                {16'b0, quarter(3, 1, is_64_q), quarter(2, 0, is_64_q), 32'b0},
                {16'b0, quarter(1, 3, is_64_q), quarter(0, 2, is_64_q), 32'b0}
              },
              {32'b0, quarter(3, 0, is_64_q), 48'b0}
          ),
          {32'b0, quarter(0, 3, is_64_q), 48'b0}
      );
    end

    if (stage_i[0]) begin
      for (int i = 0; i < 16; i++) quarters_q[i*32+:32] <= a_i[i/4*16+:16] * b_i[i%4*16+:16];
      at_least_32_q <= at_least_32_i;
      is_64_q <= is_64_i;
    end
  end
endmodule
