// Folds two beats, element by element.
//
// The ALU takes a pair of beats every cycle and never stalls. `result_o` follows by ALU_STAGES cycles.
// If only one beat is valid it passes through unchanged, and if neither is, nothing happens.
// The op, the element and the valid bits come one cycle before their beats, so that every enable is a register.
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
      netfold_map_pkg::ELEMENT_I8:   {size, is_float, is_signed} = {2'd0, 2'b01};
      netfold_map_pkg::ELEMENT_U8:   {size, is_float, is_signed} = {2'd0, 2'b00};
      netfold_map_pkg::ELEMENT_I16:  {size, is_float, is_signed} = {2'd1, 2'b01};
      netfold_map_pkg::ELEMENT_U16:  {size, is_float, is_signed} = {2'd1, 2'b00};
      netfold_map_pkg::ELEMENT_F16:  {size, is_float, is_signed} = {2'd1, 2'b10};
      netfold_map_pkg::ELEMENT_BF16: {size, is_float, is_signed} = {2'd1, 2'b10};
      netfold_map_pkg::ELEMENT_I32:  {size, is_float, is_signed} = {2'd2, 2'b01};
      netfold_map_pkg::ELEMENT_U32:  {size, is_float, is_signed} = {2'd2, 2'b00};
      netfold_map_pkg::ELEMENT_F32:  {size, is_float, is_signed} = {2'd2, 2'b10};
      netfold_map_pkg::ELEMENT_I64:  {size, is_float, is_signed} = {2'd3, 2'b01};
      netfold_map_pkg::ELEMENT_F64:  {size, is_float, is_signed} = {2'd3, 2'b10};
      default:                       {size, is_float, is_signed} = {2'd3, 2'b00};
    endcase
  end

  // Which pipeline a pair of beats takes. A lone valid beat takes the path of the bitwise ops.
  logic is_bfloat, both_valid, bitwise, adds, multiplies, is_unrounded;

  assign is_bfloat = element_i == netfold_map_pkg::ELEMENT_BF16;
  assign both_valid = a_valid_i && b_valid_i;
  assign bitwise = !both_valid || op_i == netfold_map_pkg::OP_BAND || op_i == netfold_map_pkg::OP_BOR
      || op_i == netfold_map_pkg::OP_BXOR;
  assign adds = both_valid && is_float && op_i == netfold_map_pkg::OP_SUM;
  assign multiplies = both_valid && size != 2'd0 && op_i == netfold_map_pkg::OP_PROD;
  assign is_unrounded = (a_valid_i || b_valid_i) && !adds && !multiplies;

  // The controls of the pair that is about to enter stage 0.
  logic [3:0] op_q;
  logic [1:0] size_q;
  logic float_q, bfloat_q, signed_q;
  // A bitwise result where only `a_i` has a one, where only `b_i` has, and where both have.
  logic only_a_q, only_b_q, both_q;
  // One valid vector for each pipeline: bit n is high while a beat is about to enter stage n. `unrounded_q`
  // carries the bitwise ops and the ops of netfold_exact.
  logic [7:0] multiply_q, unrounded_q;
  // The valid bits of netfold_exact for stages 0, 1 and 2, each with a bit for each element size.
  logic [3:0] exact0_q, exact1_q, exact2_q;
  logic [255:0] products;

  // The adders for bfloat16, and then for IEEE 754's floats of 2^f bytes.
  for (genvar f = 0; f < 4; f++) begin : gen_format
    localparam int WIDTH = f == 0 ? 16 : 8 << f;
    localparam int EXPONENT = f == 1 ? 5 : f == 3 ? 11 : 8;
    logic [7:0] stage_q;
    logic [255:0] sums;

    always_ff @(posedge clk_i) stage_q <= {stage_q[6:0], adds && (is_bfloat ? 2'd0 : size) == 2'(f)};

    for (genvar i = 0; i < 256 / WIDTH; i++) begin : gen_lane
      netfold_float_add #(
          .EXPONENT(EXPONENT),
          .FRACTION(WIDTH - EXPONENT - 1)
      ) u_add (
          .clk_i,
          .stage_i(stage_q[6:0]),
          .a_i    (a_i[i*WIDTH+:WIDTH]),
          .b_i    (b_i[i*WIDTH+:WIDTH]),
          .sum_o  (sums[i*WIDTH+:WIDTH])
      );
    end
  end

  for (genvar i = 0; i < 4; i++) begin : gen_word
    netfold_multiply u_multiply (
        .clk_i,
        .stage_i  (multiply_q[6:0]),
        .size_i   (size_q),
        .float_i  (float_q),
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
        .stage_i ({exact1_q[i], exact0_q[i]}),
        .op_i    (op_q),
        .signed_i(signed_q),
        .float_i (float_q),
        .bfloat_i(bfloat_q),
        .a_i,
        .b_i,
        .result_o(result)
    );
  end

  logic [255:0] beat1_q, beat2_q, beat3_q, beat4_q, beat5_q, beat6_q, beat7_q;

  always_ff @(posedge clk_i) begin
    if (unrounded_q[7]) result_o <= beat7_q;
    else if (multiply_q[7]) result_o <= products;
    else if (gen_format[0].stage_q[7]) result_o <= gen_format[0].sums;
    else if (gen_format[1].stage_q[7]) result_o <= gen_format[1].sums;
    else if (gen_format[2].stage_q[7]) result_o <= gen_format[2].sums;
    else if (gen_format[3].stage_q[7]) result_o <= gen_format[3].sums;
    if (unrounded_q[6]) beat7_q <= beat6_q;
    if (unrounded_q[5]) beat6_q <= beat5_q;
    if (unrounded_q[4]) beat5_q <= beat4_q;
    if (unrounded_q[3]) beat4_q <= beat3_q;
    if (unrounded_q[2]) begin
      if (exact2_q[0]) beat3_q <= gen_size[0].result;
      else if (exact2_q[1]) beat3_q <= gen_size[1].result;
      else if (exact2_q[2]) beat3_q <= gen_size[2].result;
      else if (exact2_q[3]) beat3_q <= gen_size[3].result;
      else beat3_q <= beat2_q;
    end
    if (unrounded_q[1]) beat2_q <= beat1_q;
    if (unrounded_q[0]) begin
      beat1_q <= (a_i & ~b_i & {256{only_a_q}}) | (~a_i & b_i & {256{only_b_q}})
          | (a_i & b_i & {256{both_q}});
    end

    op_q <= op_i;
    {size_q, float_q, bfloat_q, signed_q} <= {size, is_float, is_bfloat, is_signed};
    only_a_q <= both_valid ? op_i != netfold_map_pkg::OP_BAND : a_valid_i;
    only_b_q <= both_valid ? op_i != netfold_map_pkg::OP_BAND : b_valid_i;
    both_q <= !both_valid || op_i != netfold_map_pkg::OP_BXOR;
    multiply_q <= {multiply_q[6:0], multiplies};
    unrounded_q <= {unrounded_q[6:0], is_unrounded};
    exact2_q <= exact1_q;
    exact1_q <= exact0_q;
    exact0_q <= {3'b0, is_unrounded && !bitwise} << size;
  end
endmodule
