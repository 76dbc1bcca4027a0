// Multiplies two words as one unsigned number each, or as two halves, or as four quarters.
//
// The products lie side by side, each twice as wide as its factors, and the top 16 bits are left
// out. Three stages, enabled as in netfold_float_add; the controls belong to the pair that enters
// stage 0.
module netfold_product (
    input  logic         clk_i,
    input  logic [  2:0] stage_i,
    // Factors have 32 bits or more; and 64.
    input  logic         halves_i,
    input  logic         whole_i,
    input  logic [ 63:0] a_i,
    input  logic [ 63:0] b_i,
    output logic [111:0] product_o
);
  // Of each quarter of `a` with each of `b`, which is what a DSP takes; and then of each half.
  logic [16*32-1:0] quarters_q;
  logic [ 4*64-1:0] halves_q;
  logic halves1_q, whole1_q, whole2_q;

  // `at` counts products of quarters, and names that of the two halves' low ones.
  function automatic logic [63:0] of_halves(input int at);
    of_halves = {quarters_q[(at+5)*32+:32], quarters_q[at*32+:32]}
        + {16'b0, quarters_q[(at+1)*32+:32] & {32{halves1_q}}, 16'b0}
        + {16'b0, quarters_q[(at+4)*32+:32] & {32{halves1_q}}, 16'b0};
  endfunction

  always_ff @(posedge clk_i) begin
    if (stage_i[2]) begin
      product_o <= {
        {halves_q[3*64+:48], halves_q[32+:32]} + {16'b0, halves_q[64+:64] & {64{whole2_q}}}
            + {16'b0, halves_q[2*64+:64] & {64{whole2_q}}},
        halves_q[31:0]
      };
    end

    if (stage_i[1]) begin
      halves_q <= {of_halves(10), of_halves(8), of_halves(2), of_halves(0)};
      whole2_q <= whole1_q;
    end

    if (stage_i[0]) begin
      for (int i = 0; i < 16; i++) quarters_q[i*32+:32] <= a_i[i/4*16+:16] * b_i[i%4*16+:16];
      halves1_q <= halves_i;
      whole1_q  <= whole_i;
    end
  end

  logic unused_top;
  assign unused_top = ^halves_q[4*64-1-:16];
endmodule
