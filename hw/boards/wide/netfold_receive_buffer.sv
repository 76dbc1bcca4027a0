// Takes a MAC's frames at the stream's full width, and never stalls the MAC.
//
// Frames to netfold's UDP port and other frames each have their own share of the buffer. A frame that finds its
// share used up is dropped whole, and `dropped_o` is high for a cycle. A frame that is too long is cut, but stays too long.
module netfold_receive_buffer #(
    parameter int WIDTH = 1024,
    parameter int DEPTH = 4096,
    // The share of other traffic, in beats.
    parameter int OTHER = 32 * 1024 * 8 / WIDTH
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic               valid_i,
    input  logic [  WIDTH-1:0] data_i,
    input  logic [WIDTH/8-1:0] keep_i,
    input  logic               last_i,
    output logic               dropped_o,

    output logic               valid_o,
    output logic [  WIDTH-1:0] data_o,
    output logic [WIDTH/8-1:0] keep_o,
    output logic               last_o,
    input  logic               ready_i
);
  localparam int BITS = $clog2(DEPTH) + 1;
  localparam int MAX_BEATS = netfold_map_pkg::MAX_FRAME * 8 / WIDTH + 1;

  // The beat that came in the cycle before, and whether it would be netfold's if it were a frame's first.
  logic [WIDTH-1:0] data_q;
  logic [WIDTH/8-1:0] keep_q;
  logic valid_q, last_q, to_netfold_q;
  // The frame under way: how many of its beats have come, up to MAX_BEATS, whether it is kept, and whose it is.
  logic [4:0] beats_q;
  logic kept_q, was_netfold_q;
  // How many beats of each kind the buffer holds.
  logic [BITS-1:0] netfold_beats_q, other_beats_q, unused_level;
  logic is_first, is_netfold, has_room, push, pop, pops_netfold;

  assign is_first = beats_q == '0;
  assign is_netfold = is_first ? to_netfold_q : was_netfold_q;
  assign has_room = to_netfold_q ? netfold_beats_q <= BITS'(DEPTH - OTHER - MAX_BEATS)
      : other_beats_q <= BITS'(OTHER - MAX_BEATS);
  assign push = valid_q && (is_first ? has_room : kept_q && beats_q != 5'(MAX_BEATS));
  assign pop = valid_o && ready_i;

  netfold_fifo #(
      .WIDTH(2 + WIDTH / 8 + WIDTH),
      .DEPTH(DEPTH),
      .STYLE("ultra")
  ) u_fifo (
      .clk_i,
      .rst_ni,
      .push_i (push),
      .data_i ({is_netfold, last_q || beats_q == 5'(MAX_BEATS - 1), keep_q, data_q}),
      .pop_i  (pop),
      .valid_o,
      .data_o ({pops_netfold, last_o, keep_o, data_o}),
      .level_o(unused_level)
  );

  always_ff @(posedge clk_i) begin
    {valid_q, data_q, keep_q, last_q} <= {valid_i && rst_ni, data_i, keep_i, last_i};
    to_netfold_q <= netfold_pkg::is_udp(data_i[119:96], data_i[191:184])
        && netfold_pkg::is_netfold_port(data_i[303:288]);
    dropped_o <= valid_q && is_first && !has_room;
    if (valid_q && is_first) {kept_q, was_netfold_q} <= {has_room, to_netfold_q};
    if (valid_q) beats_q <= last_q ? '0 : beats_q + 5'(beats_q != 5'(MAX_BEATS));
    netfold_beats_q <= netfold_beats_q + BITS'(push && is_netfold) - BITS'(pop && pops_netfold);
    other_beats_q <= other_beats_q + BITS'(push && !is_netfold) - BITS'(pop && !pops_netfold);
    if (!rst_ni) {beats_q, netfold_beats_q, other_beats_q} <= '0;
  end
endmodule
