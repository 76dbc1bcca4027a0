// Cuts a wide AXI-Stream into 256-bit beats, one a cycle. The latency is one cycle.
module netfold_narrow #(
    parameter int WIDTH = 1024
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic               valid_i,
    input  logic [  WIDTH-1:0] data_i,
    input  logic [WIDTH/8-1:0] keep_i,
    input  logic               last_i,
    output logic               ready_o,

    output logic         valid_o,
    output logic [255:0] data_o,
    output logic [ 31:0] keep_o,
    output logic         last_o,
    input  logic         ready_i
);
  logic [WIDTH-1:0] data_q;
  logic [WIDTH/8-1:0] keep_q;
  logic last_q, final_part;

  assign final_part = !keep_q[32];
  assign ready_o = !valid_o || (ready_i && final_part);
  assign data_o = data_q[255:0];
  assign keep_o = keep_q[31:0];
  assign last_o = last_q && final_part;

  always_ff @(posedge clk_i) begin
    if (ready_o) begin
      {data_q, keep_q, last_q} <= {data_i, keep_i, last_i};
      valid_o <= valid_i;
    end else if (ready_i) begin
      data_q <= data_q >> 256;
      keep_q <= keep_q >> 32;
    end
    if (!rst_ni) valid_o <= 1'b0;
  end
endmodule
