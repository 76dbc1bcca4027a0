// An IEEE 754 adder: round to nearest even, subnormals, and one canonical NaN.
//
// Seven stages, with no stall. `stage_i[n]` is high while a pair is about to enter stage n, so
// `sum_o` is valid in the cycle after `stage_i[6]`.
module netfold_float_add #(
    parameter int EXPONENT = 8,
    parameter int FRACTION = 23
) (
    input  logic                       clk_i,
    input  logic [                6:0] stage_i,
    input  logic [EXPONENT+FRACTION:0] a_i,
    input  logic [EXPONENT+FRACTION:0] b_i,
    output logic [EXPONENT+FRACTION:0] sum_o
);
  localparam int SIGN = EXPONENT + FRACTION;
  // A carry, the hidden bit, the fraction, and the guard, round and sticky bits.
  localparam int SUM_BITS = FRACTION + 5;
  localparam int SHIFT_BITS = $clog2(SUM_BITS);

  // A subnormal, whose exponent field is 0, is scaled as if the field were 1.
  function automatic logic [EXPONENT-1:0] effective_exponent(input logic [EXPONENT-1:0] exponent);
    effective_exponent = {exponent[EXPONENT-1:1], exponent[0] || exponent == '0};
  endfunction

  function automatic logic [SUM_BITS-1:0] significand(input logic [SIGN-1:0] magnitude);
    significand = {1'b0, magnitude[SIGN-1:FRACTION] != '0, magnitude[FRACTION-1:0], 3'b0};
  endfunction

  function automatic logic [SHIFT_BITS-1:0] align_shift(input logic [EXPONENT-1:0] gap);
    align_shift = gap[EXPONENT-1:SHIFT_BITS] != '0 ? '1 : gap[SHIFT_BITS-1:0];
  endfunction

  function automatic logic [SUM_BITS-1:0] align(input logic [SUM_BITS-1:0] value,
                                                input logic [SHIFT_BITS-1:0] shift);
    align = (value >> shift)
        | {{(SUM_BITS - 1) {1'b0}}, (value & ~({SUM_BITS{1'b1}} << shift)) != '0};
  endfunction

  // Returns {the hidden bit, the fraction, whether to round up}.
  function automatic logic [FRACTION+1:0] cut(input logic [SUM_BITS-1:0] normalised);
    cut = {normalised[SUM_BITS-1:4], normalised[3] && (normalised[4] || normalised[2:0] != '0)};
  endfunction

  // Stage 0: compare the magnitudes, and find how far either would have to shift.
  logic [SIGN:0] a1_q, b1_q;
  logic [EXPONENT-1:0] a_gap1_q, b_gap1_q;
  logic swap1_q;
  // Stage 1: order the operands by magnitude.
  logic [SIGN-1:0] large2_q, small2_q;
  logic [SHIFT_BITS-1:0] shift2_q;
  logic sign2_q, subtract2_q;
  // Stage 2: align the smaller significand with the larger.
  logic [SUM_BITS-1:0] large3_q, small3_q;
  logic [EXPONENT-1:0] exponent3_q;
  logic sign3_q, subtract3_q, nan3_q;
  // Stage 3: add. `shift_limit4_q` has a one where normalising must stop, at the least exponent.
  logic [SUM_BITS-1:0] sum4_q, shift_limit4_q;
  logic [EXPONENT-1:0] exponent4_q;
  logic sign4_q, subtract4_q, nan4_q;
  // Stage 4: count leading zeros.
  logic [SUM_BITS-1:0] sum5_q;
  logic [SHIFT_BITS-1:0] zeros5_q;
  logic [EXPONENT-1:0] exponent5_q;
  logic sign5_q, zero5_q, infinite5_q, nan5_q;
  // Stage 5: normalise. The exponent is one too low until stage 6 adds the hidden bit to it and rounds.
  logic [FRACTION-1:0] fraction6_q;
  logic [EXPONENT-1:0] exponent6_q;
  logic hidden6_q, round_up6_q, sign6_q, infinite6_q, nan6_q;

  always_ff @(posedge clk_i) begin
    if (stage_i[6]) begin
      if (nan6_q) sum_o <= {1'b0, {(EXPONENT + 1) {1'b1}}, {(FRACTION - 1) {1'b0}}};
      else if (infinite6_q) sum_o <= {sign6_q, {EXPONENT{1'b1}}, {FRACTION{1'b0}}};
      else
        sum_o <= {
          sign6_q,
          exponent6_q + EXPONENT'(hidden6_q) + EXPONENT'(round_up6_q && &fraction6_q),
          fraction6_q + FRACTION'(round_up6_q)
        };
    end

    if (stage_i[5]) begin
      {hidden6_q, fraction6_q, round_up6_q} <= cut(sum5_q << zeros5_q);
      exponent6_q <= zero5_q ? '0 : exponent5_q - EXPONENT'(zeros5_q);
      sign6_q <= sign5_q;
      infinite6_q <= infinite5_q;
      nan6_q <= nan5_q;
    end

    if (stage_i[4]) begin
      sum5_q <= sum4_q;
      zeros5_q <= SHIFT_BITS'(netfold_pkg::leading_zeros(
          {sum4_q | shift_limit4_q | SUM_BITS'(1), (63 - SUM_BITS)'(0)}));
      exponent5_q <= exponent4_q;
      zero5_q <= sum4_q == '0;
      sign5_q <= sign4_q && !(subtract4_q && sum4_q == '0);
      infinite5_q <= &exponent4_q[EXPONENT-1:1] && (exponent4_q[0] || sum4_q[SUM_BITS-1]);
      nan5_q <= nan4_q;
    end

    if (stage_i[3]) begin
      sum4_q <= large3_q + (small3_q ^ {SUM_BITS{subtract3_q}}) + SUM_BITS'(subtract3_q);
      shift_limit4_q <= {1'b1, {(SUM_BITS - 1) {1'b0}}} >> exponent3_q;
      exponent4_q <= exponent3_q;
      sign4_q <= sign3_q;
      subtract4_q <= subtract3_q;
      nan4_q <= nan3_q;
    end

    if (stage_i[2]) begin
      large3_q <= significand(large2_q);
      small3_q <= align(significand(small2_q), shift2_q);
      exponent3_q <= effective_exponent(large2_q[SIGN-1:FRACTION]);
      sign3_q <= sign2_q;
      subtract3_q <= subtract2_q;
      nan3_q <= &large2_q[SIGN-1:FRACTION]
          && (large2_q[FRACTION-1:0] != '0 || (subtract2_q && &small2_q[SIGN-1:FRACTION]));
    end

    if (stage_i[1]) begin
      {sign2_q, large2_q} <= swap1_q ? b1_q : a1_q;
      small2_q <= swap1_q ? a1_q[SIGN-1:0] : b1_q[SIGN-1:0];
      shift2_q <= align_shift(swap1_q ? a_gap1_q : b_gap1_q);
      subtract2_q <= a1_q[SIGN] != b1_q[SIGN];
    end

    if (stage_i[0]) begin
      a1_q <= a_i;
      b1_q <= b_i;
      swap1_q <= a_i[SIGN-1:0] < b_i[SIGN-1:0];
      a_gap1_q <= effective_exponent(b_i[SIGN-1:FRACTION]) - effective_exponent(a_i[SIGN-1:FRACTION]);
      b_gap1_q <= effective_exponent(a_i[SIGN-1:FRACTION]) - effective_exponent(b_i[SIGN-1:FRACTION]);
    end
  end
endmodule
