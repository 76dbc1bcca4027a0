// Gathers 256-bit beats, one a cycle, into a wide AXI-Stream. A wide beat is valid one cycle after its last part.
module netfold_widen #(
    parameter int WIDTH = 1024
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic         valid_i,
    input  logic [255:0] data_i,
    input  logic [ 31:0] keep_i,
    input  logic         last_i,
    input  logic [ 10:0] bytes_i,
    output logic         ready_o,

    output logic               valid_o,
    output logic [  WIDTH-1:0] data_o,
    output logic [WIDTH/8-1:0] keep_o,
    output logic               last_o,
    output logic [       10:0] bytes_o,
    input  logic               ready_i
);
  localparam int PARTS = WIDTH / 256;

  logic [$clog2(PARTS)-1:0] part_q;

  assign ready_o = !valid_o || ready_i;

  always_ff @(posedge clk_i) begin
    if (ready_i) valid_o <= 1'b0;
    if (valid_i && ready_o) begin
      if (part_q == '0) keep_o <= '0;
      for (int i = 0; i < PARTS; i++) begin
        if (32'(part_q) == i) begin
          data_o[i*256+:256] <= data_i;
          keep_o[i*32+:32]   <= keep_i;
        end
      end
      last_o  <= last_i;
      bytes_o <= bytes_i;
      valid_o <= last_i || part_q == '1;
      part_q  <= last_i ? '0 : part_q + 1'b1;
    end
    if (!rst_ni) begin
      valid_o <= 1'b0;
      part_q  <= '0;
    end
  end
endmodule
