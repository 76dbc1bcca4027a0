// A block RAM with one write port and one read port.
//
// `read_data_o` is valid one cycle after `read_i` and holds until the next read. A read sees the
// writes of earlier cycles.
module netfold_ram #(
    parameter int WIDTH = 256,
    parameter int DEPTH = 512
) (
    input  logic                     clk_i,
    input  logic                     write_i,
    input  logic [$clog2(DEPTH)-1:0] write_address_i,
    input  logic [        WIDTH-1:0] write_data_i,
    input  logic                     read_i,
    input  logic [$clog2(DEPTH)-1:0] read_address_i,
    output logic [        WIDTH-1:0] read_data_o
);
  logic [WIDTH-1:0] memory_q[DEPTH];

  always_ff @(posedge clk_i) begin
    if (read_i) read_data_o <= memory_q[read_address_i];
    if (write_i) memory_q[write_address_i] <= write_data_i;
  end
endmodule
