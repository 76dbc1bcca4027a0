// An IEEE 754 adder: round to nearest even, subnormals, and one canonical NaN.
//
// Six stages, with no stall. `stage_i[n]` is high while a pair is about to enter stage n, so
// `sum_o` is valid in the cycle after `stage_i[5]`.
module netfold_float_add #(
    parameter int EXPONENT = 8,
    parameter int FRACTION = 23
) (
    input  logic                       clk_i,
    input  logic [                5:0] stage_i,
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

  function automatic logic [SHIFT_BITS-1:0] align_shift(input logic [EXPONENT-1:0] high,
                                                        input logic [EXPONENT-1:0] low);
    logic [EXPONENT-1:0] gap;
    gap = effective_exponent(high) - effective_exponent(low);
    align_shift = gap[EXPONENT-1:SHIFT_BITS] != '0 ? '1 : gap[SHIFT_BITS-1:0];
  endfunction

  function automatic logic [SUM_BITS-1:0] align(input logic [SUM_BITS-1:0] value,
                                                input logic [SHIFT_BITS-1:0] shift);
    align = (value >> shift)
        | {{(SUM_BITS - 1) {1'b0}}, (value & ~({SUM_BITS{1'b1}} << shift)) != '0};
  endfunction

  // Stage 0: order the operands by magnitude.
  logic [SIGN-1:0] large_q, small_q;
  logic [SHIFT_BITS-1:0] align_shift_q;
  logic sign1_q, subtract1_q;
  // Stage 1: align the smaller significand with the larger.
  logic [SUM_BITS-1:0] large2_q, small2_q;
  logic [EXPONENT-1:0] exponent2_q;
  logic sign2_q, subtract2_q, nan2_q;
  // Stage 2: add. `shift_limit3_q` has a one where normalising must stop, at the least exponent.
  logic [SUM_BITS-1:0] sum3_q, shift_limit3_q;
  logic [EXPONENT-1:0] exponent3_q;
  logic sign3_q, subtract3_q, nan3_q;
  // Stage 3: count leading zeros.
  logic [SUM_BITS-1:0] sum4_q;
  logic [SHIFT_BITS-1:0] zeros4_q;
  logic [EXPONENT-1:0] exponent4_q;
  logic sign4_q, zero4_q, infinite4_q, nan4_q;
  // Stage 4: normalise. The exponent is one too low until stage 5 adds the hidden bit to it and rounds.
  logic [SUM_BITS-1:0] sum5_q;
  logic [EXPONENT-1:0] exponent5_q;
  logic sign5_q, infinite5_q, nan5_q;

  always_ff @(posedge clk_i) begin
    if (stage_i[5]) begin
      if (nan5_q) sum_o <= {1'b0, {(EXPONENT + 1) {1'b1}}, {(FRACTION - 1) {1'b0}}};
      else if (infinite5_q) sum_o <= {sign5_q, {EXPONENT{1'b1}}, {FRACTION{1'b0}}};
      else
        sum_o <= {
          sign5_q,
          {exponent5_q + EXPONENT'(sum5_q[SUM_BITS-1]), sum5_q[SUM_BITS-2:4]}
              + SIGN'(sum5_q[3] && (sum5_q[4] || sum5_q[2:0] != '0))
        };
    end

    if (stage_i[4]) begin
      sum5_q <= sum4_q << zeros4_q;
      exponent5_q <= zero4_q ? '0 : exponent4_q - EXPONENT'(zeros4_q);
      sign5_q <= sign4_q;
      infinite5_q <= infinite4_q;
      nan5_q <= nan4_q;
    end

    if (stage_i[3]) begin
      sum4_q <= sum3_q;
      zeros4_q <= SHIFT_BITS'(netfold_pkg::leading_zeros(
          {sum3_q | shift_limit3_q | SUM_BITS'(1), (64 - SUM_BITS)'(0)}));
      exponent4_q <= exponent3_q;
      zero4_q <= sum3_q == '0;
      sign4_q <= sign3_q && !(subtract3_q && sum3_q == '0);
      infinite4_q <= &exponent3_q[EXPONENT-1:1] && (exponent3_q[0] || sum3_q[SUM_BITS-1]);
      nan4_q <= nan3_q;
    end

    if (stage_i[2]) begin
      sum3_q <= large2_q + (small2_q ^ {SUM_BITS{subtract2_q}}) + SUM_BITS'(subtract2_q);
      shift_limit3_q <= {1'b1, {(SUM_BITS - 1) {1'b0}}} >> exponent2_q;
      exponent3_q <= exponent2_q;
      sign3_q <= sign2_q;
      subtract3_q <= subtract2_q;
      nan3_q <= nan2_q;
    end

    if (stage_i[1]) begin
      large2_q <= significand(large_q);
      small2_q <= align(significand(small_q), align_shift_q);
      exponent2_q <= effective_exponent(large_q[SIGN-1:FRACTION]);
      sign2_q <= sign1_q;
      subtract2_q <= subtract1_q;
      nan2_q <= &large_q[SIGN-1:FRACTION]
          && (large_q[FRACTION-1:0] != '0 || (subtract1_q && &small_q[SIGN-1:FRACTION]));
    end

    if (stage_i[0]) begin
      if (a_i[SIGN-1:0] < b_i[SIGN-1:0]) begin
        {sign1_q, large_q} <= b_i;
        small_q <= a_i[SIGN-1:0];
        align_shift_q <= align_shift(b_i[SIGN-1:FRACTION], a_i[SIGN-1:FRACTION]);
      end else begin
        {sign1_q, large_q} <= a_i;
        small_q <= b_i[SIGN-1:0];
        align_shift_q <= align_shift(a_i[SIGN-1:FRACTION], b_i[SIGN-1:FRACTION]);
      end
      subtract1_q <= a_i[SIGN] != b_i[SIGN];
    end
  end
endmodule
