// A RAM with one write port and one read port.
//
// `read_data_o` is valid one cycle after `read_i` and holds until the next read. A read sees the
// writes of earlier cycles. A block RAM's output takes most of a cycle, so give `read_data_o` a register.
module netfold_ram #(
    parameter int WIDTH = 256,
    parameter int DEPTH = 512,
    // For synthesis: "block", "distributed" or, on UltraScale+, "ultra".
    /* verilator lint_off UNUSEDPARAM */
    parameter STYLE = "block"
    /* verilator lint_on UNUSEDPARAM */
) (
    input  logic                     clk_i,
    input  logic                     write_i,
    input  logic [$clog2(DEPTH)-1:0] write_address_i,
    input  logic [        WIDTH-1:0] write_data_i,
    input  logic                     read_i,
    input  logic [$clog2(DEPTH)-1:0] read_address_i,
    output logic [        WIDTH-1:0] read_data_o
);
  (* ram_style = STYLE *) logic [WIDTH-1:0] memory_q[DEPTH];

  always_ff @(posedge clk_i) begin
    if (read_i) read_data_o <= memory_q[read_address_i];
    if (write_i) memory_q[write_address_i] <= write_data_i;
  end

`ifdef FORMAL
  // The watched word reads as it was last written, or as its initial value if it was never written.
  (* anyconst *) logic [$clog2(DEPTH)-1:0] watched;
  logic [WIDTH-1:0] word, word_q;
  logic started_q = 1'b0;

  assign word = started_q ? word_q : memory_q[watched];

  always_ff @(posedge clk_i) begin
    started_q <= 1'b1;
    word_q <= write_i && write_address_i == watched ? write_data_i : word;
    assert (memory_q[watched] == word);
    if (started_q && $past(read_i && read_address_i == watched)) begin
      assert (read_data_o == $past(word));
      cover (read_data_o != word);
    end
  end
`endif
endmodule
