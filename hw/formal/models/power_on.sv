// The reset of every proof: low in the first cycle, and in any later one that the solver picks.
module power_on (
    input  logic clk_i,
    input  logic reset_i,
    output logic rst_no
);
  logic powered_q = 1'b0;

  always_ff @(posedge clk_i) powered_q <= 1'b1;
  assign rst_no = powered_q && !reset_i;
endmodule
