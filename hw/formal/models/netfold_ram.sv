// Replaces the block RAM in every proof but prove_ram, which shows that the real RAM behaves like this.
//
// The model keeps one word, at a constant address, and exposes it to the parent module's assertions. Any
// other word reads as an arbitrary value. The solver picks the address, so a proof holds for every word.
module netfold_ram #(
    parameter int WIDTH = 256,
    parameter int DEPTH = 512,
    parameter STYLE = "block"
) (
    input  logic                     clk_i,
    input  logic                     write_i,
    input  logic [$clog2(DEPTH)-1:0] write_address_i,
    input  logic [        WIDTH-1:0] write_data_i,
    input  logic                     read_i,
    input  logic [$clog2(DEPTH)-1:0] read_address_i,
    output logic [        WIDTH-1:0] read_data_o,

    input  logic [$clog2(DEPTH)-1:0] watched_address_i,
    output logic [        WIDTH-1:0] watched_data_o
);
  (* anyseq *) logic [WIDTH-1:0] anything;

  always_ff @(posedge clk_i) begin
    if (read_i) read_data_o <= read_address_i == watched_address_i ? watched_data_o : anything;
    if (write_i && write_address_i == watched_address_i) watched_data_o <= write_data_i;
  end
endmodule
