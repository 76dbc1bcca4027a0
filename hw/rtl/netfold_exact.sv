// The ops that need no rounding, on a beat of elements of one width: wrapping sums, minima and
// maxima with or without their indices, the logical ops, and products of bytes.
//
// Float minima and maxima order -0 below +0, and any NaN gives the canonical NaN. MINLOC and MAXLOC keep
// the lower index of equal values; in choosing the index, a NaN beats any number and the zeros are equal.
// Two stages, enabled as in netfold_float_add. The control inputs apply to the pair that enters stage 0.
module netfold_exact #(
    parameter int WIDTH = 32
) (
    input  logic         clk_i,
    input  logic [  1:0] stage_i,
    input  logic [  3:0] op_i,
    input  logic         signed_i,
    input  logic         float_i,
    // Floats of 16 bits are bfloat16, and not IEEE 754's.
    input  logic         bfloat_i,
    input  logic [255:0] a_i,
    input  logic [255:0] b_i,
    output logic [255:0] result_o
);
  localparam int LANES = 256 / WIDTH;
  localparam int SIGN = WIDTH - 1;
  localparam logic HAS_FLOATS = WIDTH >= 16;
  localparam int FRACTION = WIDTH == 64 ? 52 : WIDTH == 32 ? 23 : WIDTH == 16 ? 10 : 2;
  localparam int BFLOAT_FRACTION = WIDTH == 16 ? 7 : FRACTION;
  // A sum of 64 bits is made in halves, with the carry between them worked out a stage earlier.
  localparam int HALF = WIDTH / 2;

  function automatic logic is_nan(input logic [SIGN-1:0] magnitude);
    is_nan = bfloat_i ? &magnitude[SIGN-1:BFLOAT_FRACTION] && magnitude[BFLOAT_FRACTION-1:0] != '0
        : &magnitude[SIGN-1:FRACTION] && magnitude[FRACTION-1:0] != '0;
  endfunction

  function automatic logic [SIGN:0] canonical_nan(input int fraction);
    canonical_nan = {1'b0, {SIGN{1'b1}} << (fraction - 1)};
  endfunction

  function automatic logic is_indexed(input logic [3:0] op);
    is_indexed = op == netfold_map_pkg::OP_MINLOC || op == netfold_map_pkg::OP_MAXLOC;
  endfunction

  logic [255:0] a_q, b_q;
  logic sum_q, prod_q, logical_q, max_q, indexed_q, bfloat_q;
  // A logical op's result where one element is true, and where both are.
  logic one_true_q, both_true_q;
  // `reversed_q` is set where the order of the bit patterns is the reverse of the numbers'.
  logic [LANES-1:0] less_q, reversed_q, equal_q, a_nan_q, b_nan_q, carry_q;

  function automatic logic keeps_a(input int lane);
    int value_lane;
    value_lane = lane - lane % 2;
    if (!indexed_q || lane == value_lane) keeps_a = less_q[lane] ^ reversed_q[lane] ^ max_q;
    else if (a_nan_q[value_lane] != b_nan_q[value_lane]) keeps_a = a_nan_q[value_lane];
    else if (a_nan_q[value_lane] || equal_q[value_lane]) keeps_a = less_q[lane] ^ reversed_q[lane];
    else keeps_a = less_q[value_lane] ^ reversed_q[value_lane] ^ max_q;
  endfunction

  function automatic logic [SIGN:0] fold(input logic [SIGN:0] a, input logic [SIGN:0] b,
                                         input logic carry, input logic nan, input logic keep_a);
    if (sum_q && WIDTH == 64)
      fold = {a[HALF+:HALF] + b[HALF+:HALF] + HALF'(carry), a[0+:HALF] + b[0+:HALF]};
    else if (sum_q) fold = a + b;
    else if (WIDTH == 8 && prod_q) fold = a * b;
    else if (logical_q)
      fold = {{SIGN{1'b0}}, a != '0 && b != '0 ? both_true_q : (a | b) != '0 && one_true_q};
    else if (nan) fold = bfloat_q ? canonical_nan(BFLOAT_FRACTION) : canonical_nan(FRACTION);
    else fold = keep_a ? a : b;
  endfunction

  // Returns one lane's flags: {less, reversed, equal, a_nan, b_nan}.
  function automatic logic [4:0] compare(input logic [SIGN:0] a, input logic [SIGN:0] b,
                                         input logic is_index);
    logic floats;
    floats = HAS_FLOATS && float_i && !is_index;
    compare = {
      a < b,
      floats ? a[SIGN] || b[SIGN] : (signed_i || is_index) && a[SIGN] != b[SIGN],
      a == b || (floats && (a[SIGN-1:0] | b[SIGN-1:0]) == '0),
      floats && is_nan(a[SIGN-1:0]),
      floats && is_nan(b[SIGN-1:0])
    };
  endfunction

  always_ff @(posedge clk_i) begin
    if (stage_i[1]) begin
      for (int i = 0; i < LANES; i++) begin
        result_o[i*WIDTH+:WIDTH] <= fold(
            a_q[i*WIDTH+:WIDTH], b_q[i*WIDTH+:WIDTH], carry_q[i], a_nan_q[i] || b_nan_q[i], keeps_a(i));
      end
    end

    if (stage_i[0]) begin
      a_q <= a_i;
      b_q <= b_i;
      sum_q <= op_i == netfold_map_pkg::OP_SUM;
      prod_q <= op_i == netfold_map_pkg::OP_PROD;
      logical_q <= op_i == netfold_map_pkg::OP_LAND || op_i == netfold_map_pkg::OP_LOR
          || op_i == netfold_map_pkg::OP_LXOR;
      one_true_q <= op_i != netfold_map_pkg::OP_LAND;
      both_true_q <= op_i != netfold_map_pkg::OP_LXOR;
      max_q <= op_i == netfold_map_pkg::OP_MAX || op_i == netfold_map_pkg::OP_MAXLOC;
      indexed_q <= is_indexed(op_i);
      bfloat_q <= bfloat_i;
      for (int i = 0; i < LANES; i++) begin
        carry_q[i] <= WIDTH == 64 && ~a_i[i*WIDTH+:HALF] < b_i[i*WIDTH+:HALF];
        {less_q[i], reversed_q[i], equal_q[i], a_nan_q[i], b_nan_q[i]} <=
            compare(a_i[i*WIDTH+:WIDTH], b_i[i*WIDTH+:WIDTH], i % 2 == 1 && is_indexed(op_i));
      end
    end
  end
endmodule
