// A small block RAM, read and written in any way.
//
// `netfold_ram` has the assertions that each word behaves like the one word of models/netfold_ram.sv.
module prove_ram (
    input logic       clk_i,
    input logic       write_i,
    input logic [2:0] write_address_i,
    input logic [7:0] write_data_i,
    input logic       read_i,
    input logic [2:0] read_address_i
);
  logic [7:0] data;
  logic started_q = 1'b0;

  netfold_ram #(
      .WIDTH(8),
      .DEPTH(8)
  ) u_ram (
      .read_data_o(data),
      .*
  );

  always_ff @(posedge clk_i) begin
    started_q <= 1'b1;
    if (started_q && !$past(read_i)) assert ($stable(data));
  end
endmodule
