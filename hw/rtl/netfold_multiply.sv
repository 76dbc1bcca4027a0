// Multiplies the elements of two words: integers of 16, 32 or 64 bits, which wrap, or floats.
//
// Seven stages, enabled as in netfold_float_add. `product_o` is valid in the cycle after
// `stage_i[6]`; the control inputs apply to the pair that enters stage 0.
module netfold_multiply (
    input  logic        clk_i,
    input  logic [ 6:0] stage_i,
    // An element has 2^`size_i` bytes.
    input  logic [ 1:0] size_i,
    input  logic        float_i,
    input  logic [63:0] a_i,
    input  logic [63:0] b_i,
    output logic [63:0] product_o
);
  function automatic logic [31:0] significand32(input logic [30:0] magnitude);
    significand32 = {8'b0, magnitude[30:23] != '0, magnitude[22:0]};
  endfunction

  function automatic logic [63:0] factor(input logic [63:0] word);
    if (!float_i) factor = word;
    else if (size_i[0]) factor = {11'b0, word[62:52] != '0, word[51:0]};
    else factor = {significand32(word[62:32]), significand32(word[30:0])};
  endfunction

  logic [111:0] raw;
  logic [63:0] a1_q, b1_q, floats32, floats64, integers6_q, integers7_q;
  // Bit n belongs to the pair that is about to enter stage n. An odd size is 16 or 64 bits.
  logic [6:1] float_q, odd_size_q;
  logic [5:1] at_least_32_q;
  logic float7_q, double7_q;

  netfold_product u_product (
      .clk_i,
      .stage_i      (stage_i[4:1]),
      .at_least_32_i(at_least_32_q[1]),
      .is_64_i      (at_least_32_q[1] && odd_size_q[1]),
      .a_i          (a1_q),
      .b_i          (b1_q),
      .product_o    (raw)
  );

  for (genvar i = 0; i < 2; i++) begin : gen_lane32
    netfold_float_multiply u_float (
        .clk_i,
        .stage_i,
        .a_i           (a_i[i*32+:32]),
        .b_i           (b_i[i*32+:32]),
        .significands_i(raw[i*64+:48]),
        .product_o     (floats32[i*32+:32])
    );
  end

  netfold_float_multiply #(
      .EXPONENT(11),
      .FRACTION(52)
  ) u_float (
      .clk_i,
      .stage_i,
      .a_i,
      .b_i,
      .significands_i(raw[105:0]),
      .product_o     (floats64)
  );

  always_ff @(posedge clk_i) begin
    if (stage_i[6]) begin
      integers7_q <= integers6_q;
      float7_q <= float_q[6];
      double7_q <= odd_size_q[6];
    end
    if (stage_i[5]) begin
      if (!at_least_32_q[5]) integers6_q <= {raw[96+:16], raw[64+:16], raw[32+:16], raw[15:0]};
      else if (!odd_size_q[5]) integers6_q <= {raw[64+:32], raw[31:0]};
      else integers6_q <= raw[63:0];
    end
    if (stage_i[0]) begin
      a1_q <= factor(a_i);
      b1_q <= factor(b_i);
    end
    if (stage_i[5:0] != '0) begin
      float_q <= {float_q[5:1], float_i};
      odd_size_q <= {odd_size_q[5:1], size_i[0]};
      at_least_32_q <= {at_least_32_q[4:1], size_i[1]};
    end
  end

  assign product_o = !float7_q ? integers7_q : double7_q ? floats64 : floats32;
endmodule
