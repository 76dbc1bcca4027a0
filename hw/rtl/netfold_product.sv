// Multiplies two words as one unsigned number each, or as two halves, or as four quarters.
//
// The products lie side by side, each twice as wide as its factors, and the top 16 bits are left
// out. Three stages, enabled as in netfold_float_add; the control inputs apply to the pair that
// enters stage 0.
module netfold_product (
    input  logic         clk_i,
    input  logic [  2:0] stage_i,
    // The factors' width: 16 bits with neither set, 32 with only `at_least_32_i`, and 64 with both.
    input  logic         at_least_32_i,
    input  logic         is_64_i,
    input  logic [ 63:0] a_i,
    input  logic [ 63:0] b_i,
    output logic [111:0] product_o
);
  // Partial products: each 16-bit quarter of `a_i` times each of `b_i`, which fits one DSP block, and then
  // each 32-bit half times each half.
  logic [16*32-1:0] quarters_q;
  logic [ 4*64-1:0] halves_q;
  logic at_least_32_q, is_64_1_q, is_64_2_q;

  // The product of two halves. `base` is the index in `quarters_q` of the product of their low quarters.
  function automatic logic [63:0] half_product(input int base);
    half_product = {quarters_q[(base+5)*32+:32], quarters_q[base*32+:32]}
        + {16'b0, quarters_q[(base+1)*32+:32] & {32{at_least_32_q}}, 16'b0}
        + {16'b0, quarters_q[(base+4)*32+:32] & {32{at_least_32_q}}, 16'b0};
  endfunction

  always_ff @(posedge clk_i) begin
    if (stage_i[2]) begin
      product_o <= {
        {halves_q[3*64+:48], halves_q[32+:32]} + {16'b0, halves_q[64+:64] & {64{is_64_2_q}}}
            + {16'b0, halves_q[2*64+:64] & {64{is_64_2_q}}},
        halves_q[31:0]
      };
    end

    if (stage_i[1]) begin
      halves_q <= {half_product(10), half_product(8), half_product(2), half_product(0)};
      is_64_2_q <= is_64_1_q;
    end

    if (stage_i[0]) begin
      for (int i = 0; i < 16; i++) quarters_q[i*32+:32] <= a_i[i/4*16+:16] * b_i[i%4*16+:16];
      at_least_32_q <= at_least_32_i;
      is_64_1_q <= is_64_i;
    end
  end

  logic unused_top;
  assign unused_top = ^halves_q[4*64-1-:16];
endmodule
