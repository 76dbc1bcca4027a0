// One of a port's two output queues, whose room is shared between the sources.
//
// `room_o` says whether a frame of any length from `source_i` may join, and follows `source_i` by one cycle.
//
// A port's frame may join while the queue's level and half of that port's own beats in it are below LIMIT. So busy
// ports come to hold equal shares, and leave room for a port that has nothing queued. A result, which can wait in its
// slot, joins only a queue that is almost empty or that holds less than a full frame of results.
module netfold_queue #(
    parameter int DEPTH = 512,
    parameter int LIMIT = 448
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic [2:0] source_i,
    output logic       room_o,

    input logic         push_i,
    input logic [  2:0] push_source_i,
    input logic [267:0] data_i,

    output logic         valid_o,
    input  logic         pop_i,
    output logic [267:0] data_o,

`ifdef FORMAL
    input logic granted_i,
`endif

    output logic empty_o
);
  localparam int SOURCES = netfold_pkg::SOURCES;
  localparam int BITS = $clog2(DEPTH) + 1;
  localparam logic [BITS-1:0] FRAME = BITS'(netfold_map_pkg::MAX_BEATS);
  // Below this level a full frame fits, with a few beats that `room_o` has yet to count.
  localparam int FULL = DEPTH - 64;

  if (LIMIT > FULL) begin : gen_bad_limit
    $error("LIMIT leaves no room for a frame");
  end

  logic [BITS-1:0] level, own;
  // How many beats each source has in the queue.
  logic [SOURCES*BITS-1:0] beats_q;
  logic [2:0] pop_source;

  netfold_fifo #(
      .WIDTH(3 + 268),
      .DEPTH(DEPTH)
  ) u_fifo (
      .clk_i,
      .rst_ni,
      .push_i,
      .data_i ({push_source_i, data_i}),
      .pop_i,
      .valid_o,
      .data_o ({pop_source, data_o}),
      .level_o(level)
  );

  assign empty_o = level == '0;

  always_comb begin
    own = '0;
    for (int s = 0; s < SOURCES; s++) if (source_i == 3'(s)) own = beats_q[s*BITS+:BITS];
  end

  always_ff @(posedge clk_i) begin
    if (source_i == netfold_pkg::FOLDER) room_o <= level < BITS'(FULL) && (level < 2 * FRAME || own < FRAME);
    else room_o <= {1'b0, level} + {2'b0, own[BITS-1:1]} < (BITS + 1)'(LIMIT);

    if (!rst_ni) begin
      beats_q <= '0;
    end else if (push_i || pop_i) begin
      for (int s = 0; s < SOURCES; s++) begin
        if ((push_i && push_source_i == 3'(s)) != (pop_i && pop_source == 3'(s)))
          beats_q[s*BITS+:BITS] <= beats_q[s*BITS+:BITS] + {{(BITS - 1) {!push_i || push_source_i != 3'(s)}}, 1'b1};
      end
    end
  end

`ifdef FORMAL
  // The remaining beats of a frame always fit. Its grant comes one cycle after the dispatcher saw room, by when the
  // previous frame's last beat has arrived.
  logic [5:0] beats_due_q;
  logic had_room_q;

  always_ff @(posedge clk_i) begin
    had_room_q <= room_o && rst_ni;
    if (!rst_ni) beats_due_q <= '0;
    else if (granted_i) beats_due_q <= 6'(netfold_map_pkg::MAX_BEATS);
    else if (push_i) beats_due_q <= data_i[267] ? '0 : beats_due_q - 6'd1;
  end

  always_comb begin
    if (rst_ni) begin
      if (granted_i) assume (had_room_q && beats_due_q == '0);
      if (push_i) assume (beats_due_q != '0);
      assert (32'(level) + 32'(beats_due_q) <= DEPTH);
      if (room_o) assert (32'(level) <= FULL);
      if (had_room_q) assert (32'(level) <= FULL + 1);
    end
  end
`endif
endmodule
