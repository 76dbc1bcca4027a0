// A first-word-fall-through FIFO: the oldest entry waits in the register `data_o`.
//
// Push only while `level_o`, the number of entries, is below DEPTH, and pop only while `valid_o` is high. An entry
// pushed into an empty queue is valid three cycles later.
module netfold_fifo #(
    parameter int WIDTH = 8,
    parameter int DEPTH = 8,
    parameter     STYLE = "block"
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

  logic [ADDRESS_BITS:0] write_q, read_q;
  // An entry goes from the RAM to its output, `fetched`, and from there to `data_o`.
  logic [WIDTH-1:0] fetched;
  logic fetched_q, fetch, advance;

  assign advance = fetched_q && (!valid_o || pop_i);
  assign fetch = write_q != read_q && (!fetched_q || advance);

`ifdef FORMAL
  (* anyconst *) logic [ADDRESS_BITS:0] watched;
  logic [WIDTH-1:0] in_ram;
`endif

  netfold_ram #(
      .WIDTH(WIDTH),
      .DEPTH(DEPTH),
      .STYLE(STYLE)
  ) u_ram (
`ifdef FORMAL
      .watched_address_i(watched[ADDRESS_BITS-1:0]),
      .watched_data_o   (in_ram),
`endif
      .clk_i,
      .write_i        (push_i),
      .write_address_i(write_q[ADDRESS_BITS-1:0]),
      .write_data_i   (data_i),
      .read_i         (fetch),
      .read_address_i (read_q[ADDRESS_BITS-1:0]),
      .read_data_o    (fetched)
  );

  always_ff @(posedge clk_i) begin
    if (advance) data_o <= fetched;
    if (!rst_ni) begin
      write_q   <= '0;
      read_q    <= '0;
      level_o   <= '0;
      fetched_q <= 1'b0;
      valid_o   <= 1'b0;
    end else begin
      if (push_i) write_q <= write_q + 1'b1;
      if (fetch) read_q <= read_q + 1'b1;
      if (push_i != pop_i) level_o <= level_o + {{ADDRESS_BITS{!push_i}}, 1'b1};
      fetched_q <= fetch || (fetched_q && !advance);
      valid_o   <= advance || (valid_o && !pop_i);
    end
  end

`ifdef FORMAL
  // Entries are numbered as they are pushed and popped. The entry numbered `watched` must leave unchanged.
  logic [ADDRESS_BITS:0] pops_q, watched_offset, in_registers;
  logic [WIDTH-1:0] watched_data_q;

  assign watched_offset = watched - pops_q;
  assign in_registers = {{ADDRESS_BITS{1'b0}}, valid_o} + {{ADDRESS_BITS{1'b0}}, fetched_q};

  always_ff @(posedge clk_i) begin
    if (pop_i) pops_q <= pops_q + 1'b1;
    if (push_i && write_q == watched) watched_data_q <= data_i;
    if (!rst_ni) pops_q <= '0;
  end

  always_comb begin
    if (rst_ni) begin
      if (push_i) assert (!level_o[ADDRESS_BITS]);
      if (pop_i) assert (valid_o);
      assert (write_q - pops_q == level_o);
      if (watched_offset < level_o) begin
        assert ((watched_offset >= in_registers ? in_ram
            : valid_o && watched_offset == '0 ? data_o : fetched) == watched_data_q);
      end

      assert (32'(level_o) <= DEPTH && in_registers <= level_o);
      assert (read_q - pops_q == in_registers);
      cover (pop_i && watched_offset == '0);
    end
  end
`endif
endmodule
