// Stores the payloads of one input position, for every slot.
//
// With `grant_i`, `slot_i` names the slot of the frame whose beats follow. A beat can be read in the
// cycle after it is written, and `read_data_o` follows `read_i` by two cycles.
module netfold_bank (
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
  logic [8:0] slot_q;
  logic [255:0] read_data;
  logic read_q;

  // The read data is registered again, because the multiplexer between RAM blocks fills the first cycle.
  always_ff @(posedge clk_i) begin
    if (grant_i) slot_q <= slot_i;
    if (read_q) read_data_o <= read_data;
    read_q <= read_i;
  end

  // Two beats of headers come before the payload, and the trailer has the last beat to itself.
  netfold_ram #(
      .DEPTH(netfold_map_pkg::MAX_PAYLOAD / 32 * netfold_map_pkg::SLOTS)
  ) u_ram (
      .clk_i,
      .write_i        (tag_i.valid && tag_i.index >= 6'd2 && !tag_i.last),
      .write_address_i({tag_i.index - 6'd2, slot_q}),
      .write_data_i   (data_i),
      .read_i,
      .read_address_i ({read_beat_i, read_slot_i}),
      .read_data_o    (read_data)
  );
endmodule
