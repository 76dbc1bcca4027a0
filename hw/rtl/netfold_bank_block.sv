// Part of a bank: WIDTH bits of the beats FIRST to FIRST + BEATS - 1, for every slot.
//
// The block has its own address registers, so that no net reaches the RAM tiles of a whole bank. `write_data_i` comes
// one cycle after its address. `valid_o` follows `read_i` by three cycles, if the beat is in this block.
module netfold_bank_block #(
    parameter int WIDTH = 252,
    // A multiple of the power of two that holds BEATS.
    parameter int FIRST = 0,
    parameter int BEATS = 8,
    parameter     STYLE = "block"
) (
    input logic clk_i,

    input logic             write_i,
    input logic [      5:0] write_beat_i,
    input logic [      8:0] write_slot_i,
    input logic [WIDTH-1:0] write_data_i,

    input  logic             read_i,
    input  logic [      5:0] read_beat_i,
    input  logic [      8:0] read_slot_i,
    output logic             valid_o,
    output logic [WIDTH-1:0] read_data_o
);
  localparam int DEPTH = BEATS * netfold_map_pkg::SLOTS;
  localparam int ADDRESS_BITS = $clog2(DEPTH);
  // A mask of the beats in this block.
  localparam logic [63:0] HOLDS = ((64'd1 << BEATS) - 64'd1) << FIRST;

  logic writes, reads, write_q, read_q, fetched_q;
  logic [ADDRESS_BITS-1:0] write_address_q, read_address_q;
  logic [WIDTH-1:0] fetched;

  assign writes = write_i && HOLDS[write_beat_i];
  assign reads  = read_i && HOLDS[read_beat_i];

  always_ff @(posedge clk_i) begin
    if (fetched_q) read_data_o <= fetched;
    if (writes) write_address_q <= ADDRESS_BITS'({write_beat_i, write_slot_i});
    if (reads) read_address_q <= ADDRESS_BITS'({read_beat_i, read_slot_i});
    valid_o <= fetched_q;
    fetched_q <= read_q;
    read_q <= reads;
    write_q <= writes;
  end

  netfold_ram #(
      .WIDTH(WIDTH),
      .DEPTH(DEPTH),
      .STYLE(STYLE)
  ) u_ram (
      .clk_i,
      .write_i        (write_q),
      .write_address_i(write_address_q),
      .write_data_i,
      .read_i         (read_q),
      .read_address_i (read_address_q),
      .read_data_o    (fetched)
  );
endmodule
