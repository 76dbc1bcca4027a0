// Folds two beats, element by element.
//
// The ALU takes a pair of beats every cycle and never stalls. `result_o` follows by ALU_STAGES cycles.
// If only one beat is valid it passes through unchanged, and if neither is, nothing happens.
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
  // An element has 2^`size` bytes.
  logic [1:0] size;
  logic is_float, is_signed;

  always_comb begin
    case (element_i)
      netfold_map_pkg::ELEMENT_I8:  {size, is_float, is_signed} = {2'd0, 2'b01};
      netfold_map_pkg::ELEMENT_U8:  {size, is_float, is_signed} = {2'd0, 2'b00};
      netfold_map_pkg::ELEMENT_I16: {size, is_float, is_signed} = {2'd1, 2'b01};
      netfold_map_pkg::ELEMENT_U16: {size, is_float, is_signed} = {2'd1, 2'b00};
      netfold_map_pkg::ELEMENT_I32: {size, is_float, is_signed} = {2'd2, 2'b01};
      netfold_map_pkg::ELEMENT_U32: {size, is_float, is_signed} = {2'd2, 2'b00};
      netfold_map_pkg::ELEMENT_F32: {size, is_float, is_signed} = {2'd2, 2'b10};
      netfold_map_pkg::ELEMENT_I64: {size, is_float, is_signed} = {2'd3, 2'b01};
      netfold_map_pkg::ELEMENT_F64: {size, is_float, is_signed} = {2'd3, 2'b10};
      default:                      {size, is_float, is_signed} = {2'd3, 2'b00};
    endcase
  end

  // Which pipeline a pair of beats takes. A lone valid beat takes the path of the bitwise ops.
  logic both_valid, bitwise, adds, multiplies;

  assign both_valid = a_valid_i && b_valid_i;
  assign bitwise = !both_valid || op_i == netfold_map_pkg::OP_BAND || op_i == netfold_map_pkg::OP_BOR
      || op_i == netfold_map_pkg::OP_BXOR;
  assign adds = both_valid && is_float && op_i == netfold_map_pkg::OP_SUM;
  assign multiplies = both_valid && size != 2'd0 && op_i == netfold_map_pkg::OP_PROD;

  // One valid vector for each pipeline: bit n is high while a beat is about to enter stage n. `unrounded`
  // carries the bitwise ops and the ops of netfold_exact.
  logic [6:0] add32, add64, multiply;
  logic [5:0] unrounded;
  logic [5:0] add32_q, add64_q, multiply_q;
  logic [4:0] unrounded_q;
  // The valid bits of netfold_exact for stages 0, 1 and 2, each with a bit for each element size.
  logic [3:0] exact, exact1_q, exact2_q;

  assign add32 = {add32_q, adds && !size[0]};
  assign add64 = {add64_q, adds && size[0]};
  assign multiply = {multiply_q, multiplies};
  assign unrounded = {unrounded_q, (a_valid_i || b_valid_i) && !adds && !multiplies};
  assign exact = {3'b0, unrounded[0] && !bitwise} << size;

  logic [255:0] sums32, sums64, products;

  for (genvar i = 0; i < 8; i++) begin : gen_lane32
    netfold_float_add u_add (
        .clk_i,
        .stage_i(add32[5:0]),
        .a_i    (a_i[i*32+:32]),
        .b_i    (b_i[i*32+:32]),
        .sum_o  (sums32[i*32+:32])
    );
  end

  for (genvar i = 0; i < 4; i++) begin : gen_lane64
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
    netfold_multiply u_multiply (
        .clk_i,
        .stage_i  (multiply[5:0]),
        .size_i   (size),
        .float_i  (is_float),
        .a_i      (a_i[i*64+:64]),
        .b_i      (b_i[i*64+:64]),
        .product_o(products[i*64+:64])
    );
  end

  for (genvar i = 0; i < 4; i++) begin : gen_size
    logic [255:0] result;

    netfold_exact #(
        .WIDTH(8 << i)
    ) u_exact (
        .clk_i,
        .stage_i ({exact1_q[i], exact[i]}),
        .op_i,
        .signed_i(is_signed),
        .float_i (is_float),
        .a_i,
        .b_i,
        .result_o(result)
    );
  end

  logic [255:0] beat1_q, beat2_q, beat3_q, beat4_q, beat5_q, beat6_q;

  always_ff @(posedge clk_i) begin
    if (unrounded[5]) beat6_q <= beat5_q;
    if (unrounded[4]) beat5_q <= beat4_q;
    if (unrounded[3]) beat4_q <= beat3_q;
    if (unrounded[2]) begin
      if (exact2_q[0]) beat3_q <= gen_size[0].result;
      else if (exact2_q[1]) beat3_q <= gen_size[1].result;
      else if (exact2_q[2]) beat3_q <= gen_size[2].result;
      else if (exact2_q[3]) beat3_q <= gen_size[3].result;
      else beat3_q <= beat2_q;
    end
    if (unrounded[1]) beat2_q <= beat1_q;
    if (unrounded[0]) begin
      if (!both_valid) beat1_q <= a_valid_i ? a_i : b_i;
      else if (op_i == netfold_map_pkg::OP_BAND) beat1_q <= a_i & b_i;
      else if (op_i == netfold_map_pkg::OP_BOR) beat1_q <= a_i | b_i;
      else beat1_q <= a_i ^ b_i;
    end
    add32_q <= add32[5:0];
    add64_q <= add64[5:0];
    multiply_q <= multiply[5:0];
    unrounded_q <= unrounded[4:0];
    exact2_q <= exact1_q;
    exact1_q <= exact;
  end

  assign result_o = add32[6] ? sums32 : add64[6] ? sums64 : multiply[6] ? products : beat6_q;
endmodule
