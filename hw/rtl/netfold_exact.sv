// The ops that need no rounding, on one element: wrapping sums, minima and maxima.
//
// Floats order -0 below +0, and any NaN gives the canonical NaN. Two stages, enabled as in
// netfold_float_add; the controls belong to the pair that enters stage 0.
module netfold_exact #(
    parameter int EXPONENT = 8,
    parameter int FRACTION = 23
) (
    input  logic                       clk_i,
    input  logic [                1:0] stage_i,
    input  logic [                3:0] op_i,
    input  logic                       signed_i,
    input  logic                       float_i,
    input  logic [EXPONENT+FRACTION:0] a_i,
    input  logic [EXPONENT+FRACTION:0] b_i,
    output logic [EXPONENT+FRACTION:0] result_o
);
  localparam int SIGN = EXPONENT + FRACTION;

  function automatic logic is_nan(input logic [SIGN-1:0] magnitude);
    is_nan = &magnitude[SIGN-1:FRACTION] && magnitude[FRACTION-1:0] != '0;
  endfunction

  logic [SIGN:0] a_q, b_q;
  logic sum_q, max_q, nan_q, below_q, reversed_q;

  always_ff @(posedge clk_i) begin
    if (stage_i[1]) begin
      if (sum_q) result_o <= a_q + b_q;
      else if (nan_q) result_o <= {1'b0, {(EXPONENT + 1) {1'b1}}, {(FRACTION - 1) {1'b0}}};
      else result_o <= below_q ^ reversed_q ^ max_q ? a_q : b_q;
    end

    if (stage_i[0]) begin
      a_q <= a_i;
      b_q <= b_i;
      sum_q <= op_i == netfold_map_pkg::OP_SUM;
      max_q <= op_i == netfold_map_pkg::OP_MAX;
      nan_q <= float_i && (is_nan(a_i[SIGN-1:0]) || is_nan(b_i[SIGN-1:0]));
      below_q <= a_i < b_i;
      // Where the order of the bit patterns is the reverse of the order of the numbers.
      reversed_q <= float_i ? a_i[SIGN] || b_i[SIGN] : signed_i && a_i[SIGN] != b_i[SIGN];
    end
  end
endmodule
