// Folds two beats, element by element.
//
// It takes a pair every cycle and never stalls. `result_o` follows by ALU_STAGES cycles. If only one
// beat is valid it passes unchanged, and if neither is, nothing happens.
module netfold_alu (
    input  logic         clk_i,
    input  logic [  3:0] op_i,
    input  logic [  3:0] element_i,
    input  logic         a_valid_i,
    input  logic [255:0] a_i,
    input  logic         b_valid_i,
    input  logic [255:0] b_i,
    output logic [255:0] result_o
);
  logic both, is_float, is_signed, is_wide, rounds;

  assign both = a_valid_i && b_valid_i;
  assign is_float = element_i == netfold_map_pkg::ELEMENT_F32
      || element_i == netfold_map_pkg::ELEMENT_F64;
  assign is_signed = element_i == netfold_map_pkg::ELEMENT_I32
      || element_i == netfold_map_pkg::ELEMENT_I64;
  assign is_wide = element_i == netfold_map_pkg::ELEMENT_I64
      || element_i == netfold_map_pkg::ELEMENT_U64 || element_i == netfold_map_pkg::ELEMENT_F64;
  assign rounds = both && is_float && op_i == netfold_map_pkg::OP_SUM;

  // Bit n of each is high while a beat is about to enter stage n of that path.
  logic [6:0] add32, add64;
  logic [2:0] exact32, exact64;
  logic [5:0] unrounded;
  logic [5:0] add32_q, add64_q;
  logic [1:0] exact32_q, exact64_q;
  logic [4:0] unrounded_q;

  assign add32 = {add32_q, rounds && !is_wide};
  assign add64 = {add64_q, rounds && is_wide};
  assign exact32 = {exact32_q, both && !rounds && !is_wide};
  assign exact64 = {exact64_q, both && !rounds && is_wide};
  assign unrounded = {unrounded_q, (a_valid_i || b_valid_i) && !rounds};

  logic [255:0] sums32, sums64, results32, results64;

  for (genvar i = 0; i < 8; i++) begin : gen_narrow
    netfold_float_add u_add (
        .clk_i,
        .stage_i(add32[5:0]),
        .a_i    (a_i[i*32+:32]),
        .b_i    (b_i[i*32+:32]),
        .sum_o  (sums32[i*32+:32])
    );
    netfold_exact u_exact (
        .clk_i,
        .stage_i (exact32[1:0]),
        .op_i,
        .signed_i(is_signed),
        .float_i (is_float),
        .a_i     (a_i[i*32+:32]),
        .b_i     (b_i[i*32+:32]),
        .result_o(results32[i*32+:32])
    );
  end

  for (genvar i = 0; i < 4; i++) begin : gen_wide
    netfold_float_add #(
        .EXPONENT(11),
        .FRACTION(52)
    ) u_add (
        .clk_i,
        .stage_i(add64[5:0]),
        .a_i    (a_i[i*64+:64]),
        .b_i    (b_i[i*64+:64]),
        .sum_o  (sums64[i*64+:64])
    );
    netfold_exact #(
        .EXPONENT(11),
        .FRACTION(52)
    ) u_exact (
        .clk_i,
        .stage_i (exact64[1:0]),
        .op_i,
        .signed_i(is_signed),
        .float_i (is_float),
        .a_i     (a_i[i*64+:64]),
        .b_i     (b_i[i*64+:64]),
        .result_o(results64[i*64+:64])
    );
  end

  logic [255:0] beat1_q, beat2_q, beat3_q, beat4_q, beat5_q, beat6_q;

  always_ff @(posedge clk_i) begin
    if (unrounded[5]) beat6_q <= beat5_q;
    if (unrounded[4]) beat5_q <= beat4_q;
    if (unrounded[3]) beat4_q <= beat3_q;
    if (unrounded[2]) beat3_q <= exact32[2] ? results32 : exact64[2] ? results64 : beat2_q;
    if (unrounded[1]) beat2_q <= beat1_q;
    if (unrounded[0]) beat1_q <= a_valid_i ? a_i : b_i;
    add32_q <= add32[5:0];
    add64_q <= add64[5:0];
    exact32_q <= exact32[1:0];
    exact64_q <= exact64[1:0];
    unrounded_q <= unrounded[4:0];
  end

  assign result_o = add32[6] ? sums32 : add64[6] ? sums64 : beat6_q;
endmodule
