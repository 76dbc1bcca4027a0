// Makes an IEEE 754 product from the integer product of the significands: round to nearest even,
// subnormals, and one canonical NaN.
//
// Seven stages, enabled as in netfold_float_add. The factors enter stage 0, and the product of their
// significands enters stage 5.
module netfold_float_multiply #(
    parameter int EXPONENT = 8,
    parameter int FRACTION = 23
) (
    input  logic                       clk_i,
    input  logic [                6:0] stage_i,
    input  logic [EXPONENT+FRACTION:0] a_i,
    input  logic [EXPONENT+FRACTION:0] b_i,
    input  logic [     2*FRACTION+1:0] significands_i,
    output logic [EXPONENT+FRACTION:0] product_o
);
  localparam int SIGN = EXPONENT + FRACTION;
  // The width of intermediate exponents, which are signed.
  localparam int EXP_BITS = EXPONENT + 2;
  localparam logic [EXP_BITS-1:0] BIAS = EXP_BITS'(2 ** (EXPONENT - 1) - 1);
  localparam logic [EXP_BITS-1:0] INF_EXPONENT = EXP_BITS'(2 ** EXPONENT - 1);
  localparam int PRODUCT_BITS = 2 * FRACTION + 3;
  localparam int SHIFT_BITS = $clog2(PRODUCT_BITS);
  localparam int ZEROS_BITS = $clog2(FRACTION + 1);

  // A subnormal, whose exponent field is 0, is scaled as if the field were 1.
  function automatic logic [EXP_BITS-1:0] effective_exponent(input logic [EXPONENT-1:0] exponent);
    effective_exponent = {2'b0, exponent[EXPONENT-1:1], exponent[0] || exponent == '0};
  endfunction

  function automatic logic is_inf_or_nan(input logic [EXPONENT-1:0] exponent);
    is_inf_or_nan = &exponent;
  endfunction

  function automatic logic gives_nan(input logic [SIGN-1:0] one, input logic [SIGN-1:0] other);
    gives_nan = is_inf_or_nan(one[SIGN-1:FRACTION]) && (one[FRACTION-1:0] != '0 || other == '0);
  endfunction

  // Shifts the product down to a carry, the hidden bit, the fraction and a guard bit. If the carry is set,
  // shifts once more and uses `carry_exponent`. Returns {overflow, magnitude, guard, sticky}.
  function automatic logic [SIGN+2:0] normalise(
      input logic [PRODUCT_BITS-1:0] exact_bits, input logic [SHIFT_BITS-1:0] shift,
      input logic [PRODUCT_BITS-1:0] lost, input logic [EXPONENT-1:0] exponent,
      input logic [EXPONENT-1:0] carry_exponent, input logic [1:0] overflows);
    logic [FRACTION+2:0] kept;
    logic sticky;
    kept   = (FRACTION + 3)'(exact_bits >> shift);
    sticky = (exact_bits & lost) != '0;
    if (kept[FRACTION+2])
      normalise = {overflows[1], carry_exponent, kept[FRACTION+1:1], sticky || kept[0]};
    else
      normalise = {
        overflows[0], exponent & {EXPONENT{kept[FRACTION+1]}}, kept[FRACTION:0], sticky
      };
  endfunction

  // The fraction's carry into the exponent is worked out apart, which shortens the carry chain.
  function automatic logic [SIGN-1:0] round(input logic [SIGN-1:0] magnitude, input logic up);
    round = {
      magnitude[SIGN-1:FRACTION] + EXPONENT'(up && &magnitude[FRACTION-1:0]),
      magnitude[FRACTION-1:0] + FRACTION'(up)
    };
  endfunction

  // Stage 0: pick the subnormal factor, if any. If both are subnormal, the product is zero at any shift.
  logic [FRACTION:1] subnormal1_q;
  logic [EXP_BITS-1:0] a_exponent1_q, b_exponent1_q;
  // Stage 1: count the picked factor's leading zeros. `exponent2_q` is one below the product's exponent,
  // before those zeros are subtracted.
  logic [ZEROS_BITS-1:0] zeros2_q;
  logic [EXP_BITS-1:0] exponent2_q;
  // Stage 2: compute the exponent, and the shifts for a normal and for a subnormal product.
  logic [EXP_BITS-1:0] exponent3_q, subnormal_shift3_q;
  logic [SHIFT_BITS-1:0] normal_shift3_q;
  // Stage 3: choose between the normal and the subnormal case.
  logic [SHIFT_BITS-1:0] shift4_q;
  logic [EXPONENT-1:0] exponent4_q, carry_exponent4_q;
  logic [1:0] overflows4_q;
  // Stage 4: make a mask of the bits that the shift loses.
  logic [PRODUCT_BITS-1:0] lost5_q;
  logic [SHIFT_BITS-1:0] shift5_q;
  logic [EXPONENT-1:0] exponent5_q, carry_exponent5_q;
  logic [1:0] overflows5_q;
  // Stage 5: normalise. Stage 6 then rounds.
  logic [SIGN-1:0] magnitude6_q;
  logic overflow6_q, guard6_q, sticky6_q;
  // Bit n belongs to the pair that is about to enter stage n.
  logic [6:1] sign_q, infinite_q, nan_q;

  always_ff @(posedge clk_i) begin
    if (stage_i[6]) begin
      if (nan_q[6]) product_o <= {1'b0, {(EXPONENT + 1) {1'b1}}, {(FRACTION - 1) {1'b0}}};
      else if (infinite_q[6] || overflow6_q)
        product_o <= {sign_q[6], {EXPONENT{1'b1}}, {FRACTION{1'b0}}};
      else product_o <= {sign_q[6], round(magnitude6_q, guard6_q && (sticky6_q || magnitude6_q[0]))};
    end

    if (stage_i[5]) begin
      {overflow6_q, magnitude6_q, guard6_q, sticky6_q} <= normalise(
          {significands_i, 1'b0}, shift5_q, lost5_q, exponent5_q, carry_exponent5_q, overflows5_q);
    end

    if (stage_i[4]) begin
      lost5_q <= ~({PRODUCT_BITS{1'b1}} << shift4_q);
      shift5_q <= shift4_q;
      exponent5_q <= exponent4_q;
      carry_exponent5_q <= carry_exponent4_q;
      overflows5_q <= overflows4_q;
    end

    if (stage_i[3]) begin
      if (exponent3_q[EXP_BITS-1]) begin
        shift4_q <= subnormal_shift3_q[EXP_BITS-1:SHIFT_BITS] != '0 ? '1
            : subnormal_shift3_q[SHIFT_BITS-1:0];
        exponent4_q <= EXPONENT'(1);
        carry_exponent4_q <= EXPONENT'(2);
        overflows4_q <= '0;
      end else begin
        shift4_q <= normal_shift3_q;
        exponent4_q <= exponent3_q[EXPONENT-1:0] + EXPONENT'(1);
        carry_exponent4_q <= exponent3_q[EXPONENT-1:0] + EXPONENT'(2);
        overflows4_q <= {
          exponent3_q >= INF_EXPONENT - EXP_BITS'(2), exponent3_q >= INF_EXPONENT - EXP_BITS'(1)
        };
      end
    end

    if (stage_i[2]) begin
      exponent3_q <= exponent2_q - EXP_BITS'(zeros2_q);
      normal_shift3_q <= SHIFT_BITS'(FRACTION) - SHIFT_BITS'(zeros2_q);
      subnormal_shift3_q <= EXP_BITS'(FRACTION) - exponent2_q;
    end

    if (stage_i[1]) begin
      zeros2_q <= ZEROS_BITS'(netfold_pkg::leading_zeros(
          {subnormal1_q[FRACTION:1], 1'b1, (62 - FRACTION)'(0)}));
      exponent2_q <= a_exponent1_q + b_exponent1_q - BIAS - EXP_BITS'(1);
    end

    if (stage_i[0]) begin
      subnormal1_q <= a_i[SIGN-1:FRACTION] == '0 ? {1'b0, a_i[FRACTION-1:1]}
          : {b_i[SIGN-1:FRACTION] != '0, b_i[FRACTION-1:1]};
      a_exponent1_q <= effective_exponent(a_i[SIGN-1:FRACTION]);
      b_exponent1_q <= effective_exponent(b_i[SIGN-1:FRACTION]);
    end

    if (stage_i[5:0] != '0) begin
      sign_q <= {sign_q[5:1], a_i[SIGN] != b_i[SIGN]};
      infinite_q <= {
        infinite_q[5:1], is_inf_or_nan(a_i[SIGN-1:FRACTION]) || is_inf_or_nan(b_i[SIGN-1:FRACTION])
      };
      nan_q <= {
        nan_q[5:1],
        gives_nan(a_i[SIGN-1:0], b_i[SIGN-1:0]) || gives_nan(b_i[SIGN-1:0], a_i[SIGN-1:0])
      };
    end
  end
endmodule
