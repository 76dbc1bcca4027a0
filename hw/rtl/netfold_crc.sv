// The CRC-32C of a frame's netfold header and padded payload, one beat a cycle.
//
// Give the frame's second beat with `first_i`, then each beat of payload. Gaps are allowed.
// `crc_o` covers a beat two cycles after it was given.
module netfold_crc (
    input  logic         clk_i,
    input  logic         valid_i,
    input  logic         first_i,
    input  logic [255:0] data_i,
    output logic [ 31:0] crc_o
);
  localparam logic [31:0] POLYNOMIAL = 32'h82f63b78;
  // Zeros before the header leave a zero state alone, and inverting the header's first four bytes
  // is the same as starting from all ones.
  localparam logic [255:0] COVERED = {256{1'b1}} << netfold_map_pkg::VERSION_AT;
  localparam logic [255:0] PRESET = 256'hffffffff << netfold_map_pkg::VERSION_AT;

  // For each bit of the CRC, a mask of the bits of a beat that are XORed to give that bit.
  function automatic logic [32*256-1:0] all_taps(input logic [31:0] polynomial);
    logic [31:0] effect;
    effect = polynomial;
    for (int position = 255; position >= 0; position--) begin
      for (int i = 0; i < 32; i++) all_taps[i*256+position] = effect[i];
      effect = effect[0] ? (effect >> 1) ^ polynomial : effect >> 1;
    end
  endfunction

  localparam logic [32*256-1:0] TAPS = all_taps(POLYNOMIAL);

  function automatic logic [31:0] crc_of_beat(input logic [255:0] beat);
    for (int i = 0; i < 32; i++) crc_of_beat[i] = ^(beat & TAPS[i*256+:256]);
  endfunction

  function automatic logic [31:0] advance_state(input logic [31:0] state);
    for (int i = 0; i < 32; i++) advance_state[i] = ^(state & TAPS[i*256+:32]);
  endfunction

  logic valid_q, first_q;
  logic [31:0] beat_q, state_q;

  always_ff @(posedge clk_i) begin
    if (valid_q) state_q <= first_q ? beat_q : beat_q ^ advance_state(state_q);
    if (valid_i) beat_q <= crc_of_beat(first_i ? (data_i & COVERED) ^ PRESET : data_i);
    valid_q <= valid_i;
    first_q <= first_i;
  end

  assign crc_o = ~state_q;
endmodule
