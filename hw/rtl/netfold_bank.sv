// Stores the payloads of one input position, for every slot.
//
// With `grant_i`, `slot_i` names the slot of the frame whose beats follow. A beat can be read in the
// cycle after it is written, and `read_data_o` follows `read_i` by BANK_STAGES cycles.
//
// The blocks are shaped to fill their tiles. A tile's widths are multiples of 9, so 252 bits of each beat are in blocks
// of 8, 8, 8, 8, 8, 4 and 1 beats, and the other 4 bits are in a block of their own.
module netfold_bank #(
    // The style of the blocks of 8 beats, which are as deep as a URAM.
    parameter STYLE = "block"
) (
    input logic clk_i,

    input logic                   grant_i,
    input logic [8:0]             slot_i,
    input netfold_pkg::beat_tag_t tag_i,
    input logic [255:0]           data_i,

    input  logic         read_i,
    input  logic [  8:0] read_slot_i,
    input  logic [  5:0] read_beat_i,
    output logic [255:0] read_data_o
);
  localparam int BEATS = netfold_map_pkg::MAX_PAYLOAD / 32;
  localparam int BLOCKS = 7;
  localparam int WIDE = 252;

  if (BEATS != 45) begin : gen_bad_payload
    $error("the blocks must add up to a payload");
  end

  logic [8:0] slot_q;
  logic [255:0] data_q;
  logic [5:0] write_beat;
  logic write, rest_valid;
  logic [255-WIDE:0] rest;

  // Two beats of headers come before the payload, and no block holds those. The trailer has the last beat to itself.
  assign write_beat = tag_i.index - 6'd2;
  assign write = tag_i.valid && !tag_i.last;

  for (genvar b = 0; b < BLOCKS; b++) begin : gen_block
    logic valid;
    logic [WIDE-1:0] data;

    netfold_bank_block #(
        .WIDTH(WIDE),
        .FIRST(b < 6 ? 8 * b : 44),
        .BEATS(b < 5 ? 8 : b == 5 ? 4 : 1),
        .STYLE(b < 5 ? STYLE : "block")
    ) u_block (
        .clk_i,
        .write_i     (write),
        .write_beat_i(write_beat),
        .write_slot_i(slot_q),
        .write_data_i(data_q[WIDE-1:0]),
        .read_i,
        .read_beat_i,
        .read_slot_i,
        .valid_o     (valid),
        .read_data_o (data)
    );
  end

  netfold_bank_block #(
      .WIDTH(256 - WIDE),
      .BEATS(BEATS)
  ) u_rest (
      .clk_i,
      .write_i     (write),
      .write_beat_i(write_beat),
      .write_slot_i(slot_q),
      .write_data_i(data_q[255:WIDE]),
      .read_i,
      .read_beat_i,
      .read_slot_i,
      .valid_o     (rest_valid),
      .read_data_o (rest)
  );

  always_ff @(posedge clk_i) begin
    if (rest_valid) begin
      if (gen_block[0].valid) read_data_o <= {rest, gen_block[0].data};
      else if (gen_block[1].valid) read_data_o <= {rest, gen_block[1].data};
      else if (gen_block[2].valid) read_data_o <= {rest, gen_block[2].data};
      else if (gen_block[3].valid) read_data_o <= {rest, gen_block[3].data};
      else if (gen_block[4].valid) read_data_o <= {rest, gen_block[4].data};
      else if (gen_block[5].valid) read_data_o <= {rest, gen_block[5].data};
      else if (gen_block[6].valid) read_data_o <= {rest, gen_block[6].data};
    end
    if (write) data_q <= data_i;
    if (grant_i) slot_q <= slot_i;
  end
endmodule
