// Makes an IEEE 754 product from that of the significands: round to nearest even, subnormals, and
// one canonical NaN.
//
// Six stages, enabled as in netfold_float_add. The factors enter stage 0, and the product of their
// significands stage 4.
module netfold_float_multiply #(
    parameter int EXPONENT = 8,
    parameter int FRACTION = 23
) (
    input  logic                       clk_i,
    input  logic [                5:0] stage_i,
    input  logic [EXPONENT+FRACTION:0] a_i,
    input  logic [EXPONENT+FRACTION:0] b_i,
    input  logic [     2*FRACTION+1:0] significands_i,
    output logic [EXPONENT+FRACTION:0] product_o
);
  localparam int SIGN = EXPONENT + FRACTION;
  // Exponents on the way are signed, and this wide.
  localparam int SCALE = EXPONENT + 2;
  localparam logic [SCALE-1:0] BIAS = SCALE'(2 ** (EXPONENT - 1) - 1);
  localparam logic [SCALE-1:0] TOP = SCALE'(2 ** EXPONENT - 1);
  localparam int LONG = 2 * FRACTION + 3;
  localparam int SHIFT = $clog2(LONG);
  localparam int ZEROS = $clog2(FRACTION + 1);

  // A subnormal has the scale of exponent 1.
  function automatic logic [SCALE-1:0] scale(input logic [EXPONENT-1:0] exponent);
    scale = {2'b0, exponent[EXPONENT-1:1], exponent[0] || exponent == '0};
  endfunction

  function automatic logic is_special(input logic [EXPONENT-1:0] exponent);
    is_special = &exponent;
  endfunction

  function automatic logic gives_nan(input logic [SIGN-1:0] one, input logic [SIGN-1:0] other);
    gives_nan = is_special(one[SIGN-1:FRACTION]) && (one[FRACTION-1:0] != '0 || other == '0);
  endfunction

  // Shifts the product to a carry, the hidden bit, the fraction and a guard bit, and then takes
  // the carry into the exponent. Gives whether it overflows, the magnitude, and a guard and a
  // sticky bit.
  function automatic logic [SIGN+2:0] normalise(
      input logic [LONG-1:0] exact_bits, input logic [SHIFT-1:0] by, input logic [EXPONENT-1:0] exponent,
      input logic [EXPONENT-1:0] above, input logic [1:0] overflows);
    logic [FRACTION+2:0] kept;
    logic sticky;
    kept   = (FRACTION + 3)'(exact_bits >> by);
    sticky = (exact_bits & ~({LONG{1'b1}} << by)) != '0;
    if (kept[FRACTION+2]) normalise = {overflows[1], above, kept[FRACTION+1:1], sticky || kept[0]};
    else
      normalise = {
        overflows[0], exponent & {EXPONENT{kept[FRACTION+1]}}, kept[FRACTION:0], sticky
      };
  endfunction

  // Pick the subnormal factor, if there is one. With two, the product is zero at any shift.
  logic [FRACTION:1] least1_q;
  logic [SCALE-1:0] a_scale1_q, b_scale1_q;
  // Count its leading zeros. `scale2_q` is the product's exponent were there none, less one.
  logic [ZEROS-1:0] zeros2_q;
  logic [SCALE-1:0] scale2_q;
  // Work out the exponent, and the shift both for a normal and for a subnormal product.
  logic [SCALE-1:0] scale3_q, subnormal_by3_q;
  logic [SHIFT-1:0] normal_by3_q;
  // Choose.
  logic [SHIFT-1:0] by4_q;
  logic [EXPONENT-1:0] exponent4_q, above4_q;
  logic [1:0] overflows4_q;
  // Normalise.
  logic [SIGN-1:0] magnitude5_q;
  logic overflow5_q, guard5_q, sticky5_q;
  // Bit n belongs to the pair that is about to enter stage n.
  logic [5:1] sign_q, infinite_q, nan_q;

  always_ff @(posedge clk_i) begin
    if (stage_i[5]) begin
      if (nan_q[5]) product_o <= {1'b0, {(EXPONENT + 1) {1'b1}}, {(FRACTION - 1) {1'b0}}};
      else if (infinite_q[5] || overflow5_q)
        product_o <= {sign_q[5], {EXPONENT{1'b1}}, {FRACTION{1'b0}}};
      else product_o <= {sign_q[5], magnitude5_q + SIGN'(guard5_q && (sticky5_q || magnitude5_q[0]))};
    end

    if (stage_i[4]) begin
      {overflow5_q, magnitude5_q, guard5_q, sticky5_q} <=
          normalise({significands_i, 1'b0}, by4_q, exponent4_q, above4_q, overflows4_q);
    end

    if (stage_i[3]) begin
      if (scale3_q[SCALE-1]) begin
        by4_q <= subnormal_by3_q[SCALE-1:SHIFT] != '0 ? '1 : subnormal_by3_q[SHIFT-1:0];
        exponent4_q <= EXPONENT'(1);
        above4_q <= EXPONENT'(2);
        overflows4_q <= '0;
      end else begin
        by4_q <= normal_by3_q;
        exponent4_q <= scale3_q[EXPONENT-1:0] + EXPONENT'(1);
        above4_q <= scale3_q[EXPONENT-1:0] + EXPONENT'(2);
        overflows4_q <= {scale3_q >= TOP - SCALE'(2), scale3_q >= TOP - SCALE'(1)};
      end
    end

    if (stage_i[2]) begin
      scale3_q <= scale2_q - SCALE'(zeros2_q);
      normal_by3_q <= SHIFT'(FRACTION) - SHIFT'(zeros2_q);
      subnormal_by3_q <= SCALE'(FRACTION) - scale2_q;
    end

    if (stage_i[1]) begin
      zeros2_q <= ZEROS'(netfold_pkg::leading_zeros({least1_q[FRACTION:1], 1'b1, (63 - FRACTION)'(0)}));
      scale2_q <= a_scale1_q + b_scale1_q - BIAS - SCALE'(1);
    end

    if (stage_i[0]) begin
      least1_q <= a_i[SIGN-1:FRACTION] == '0 ? {1'b0, a_i[FRACTION-1:1]}
          : {b_i[SIGN-1:FRACTION] != '0, b_i[FRACTION-1:1]};
      a_scale1_q <= scale(a_i[SIGN-1:FRACTION]);
      b_scale1_q <= scale(b_i[SIGN-1:FRACTION]);
    end

    if (stage_i[4:0] != '0) begin
      sign_q <= {sign_q[4:1], a_i[SIGN] != b_i[SIGN]};
      infinite_q <= {
        infinite_q[4:1], is_special(a_i[SIGN-1:FRACTION]) || is_special(b_i[SIGN-1:FRACTION])
      };
      nan_q <= {
        nan_q[4:1],
        gives_nan(a_i[SIGN-1:0], b_i[SIGN-1:0]) || gives_nan(b_i[SIGN-1:0], a_i[SIGN-1:0])
      };
    end
  end
endmodule
