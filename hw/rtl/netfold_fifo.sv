// A first-word-fall-through FIFO: the oldest entry waits on `data_o`.
//
// Push only while `level_o` is below DEPTH, and pop only while `valid_o` is high. An entry pushed
// into an empty queue is valid two cycles later. `level_o` leaves out the entry on `data_o`.
module netfold_fifo #(
    parameter int WIDTH = 8,
    parameter int DEPTH = 8
) (
    input  logic                   clk_i,
    input  logic                   rst_ni,
    input  logic                   push_i,
    input  logic [      WIDTH-1:0] data_i,
    input  logic                   pop_i,
    output logic                   valid_o,
    output logic [      WIDTH-1:0] data_o,
    output logic [$clog2(DEPTH):0] level_o
);
  localparam int ADDRESS_BITS = $clog2(DEPTH);

  if (DEPTH != 2 ** ADDRESS_BITS) begin : gen_bad_depth
    $error("DEPTH must be a power of two");
  end

  logic [ADDRESS_BITS-1:0] write_q, read_q;
  logic advance;

  assign advance = level_o != '0 && (!valid_o || pop_i);

`ifdef FORMAL
  (* anyconst *) logic [ADDRESS_BITS:0] watched;
  logic [WIDTH-1:0] in_ram;
`endif

  netfold_ram #(
      .WIDTH(WIDTH),
      .DEPTH(DEPTH)
  ) u_ram (
`ifdef FORMAL
      .watched_address_i(watched[ADDRESS_BITS-1:0]),
      .watched_data_o   (in_ram),
`endif
      .clk_i,
      .write_i        (push_i),
      .write_address_i(write_q),
      .write_data_i   (data_i),
      .read_i         (advance),
      .read_address_i (read_q),
      .read_data_o    (data_o)
  );

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      write_q <= '0;
      read_q  <= '0;
      level_o <= '0;
      valid_o <= 1'b0;
    end else begin
      if (push_i) write_q <= write_q + 1'b1;
      if (advance) read_q <= read_q + 1'b1;
      if (push_i != advance) level_o <= push_i ? level_o + 1'b1 : level_o - 1'b1;
      valid_o <= advance || (valid_o && !pop_i);
    end
  end

`ifdef FORMAL
  // Entries are numbered as they are pushed and popped. The entry numbered `watched` must leave unchanged.
  logic [ADDRESS_BITS:0] pushes_q, pops_q, watched_offset;
  logic [WIDTH-1:0] watched_data_q;

  assign watched_offset = watched - pops_q;

  always_ff @(posedge clk_i) begin
    if (push_i) pushes_q <= pushes_q + 1'b1;
    if (pop_i) pops_q <= pops_q + 1'b1;
    if (push_i && pushes_q == watched) watched_data_q <= data_i;
    if (!rst_ni) {pushes_q, pops_q} <= '0;
  end

  always_comb begin
    if (rst_ni) begin
      if (push_i) assert (!level_o[ADDRESS_BITS]);
      if (pop_i) assert (valid_o);
      assert (pushes_q - pops_q == level_o + {{ADDRESS_BITS{1'b0}}, valid_o});
      if (watched_offset < pushes_q - pops_q)
        assert ((valid_o && watched_offset == '0 ? data_o : in_ram) == watched_data_q);

      assert (32'(level_o) <= DEPTH);
      assert (write_q == pushes_q[ADDRESS_BITS-1:0]);
      assert (write_q - read_q == level_o[ADDRESS_BITS-1:0]);
      cover (pop_i && watched_offset == '0);
    end
  end
`endif
endmodule
