// An AXI-Lite slave with no registers, for the address windows of the blocks that netfold replaces.
// Without it, an access by one of the board's own tools would get no answer and hang the bus.
//
// One write and one read at a time, each answered within two cycles. Reads give 0xdeadbeef.
module netfold_vacant (
    input  logic        clk_i,
    input  logic        rst_ni,
    input  logic        awvalid_i,
    output logic        awready_o,
    input  logic        wvalid_i,
    output logic        wready_o,
    output logic        bvalid_o,
    input  logic        bready_i,
    input  logic        arvalid_i,
    output logic        arready_o,
    output logic [31:0] rdata_o,
    output logic        rvalid_o,
    input  logic        rready_i
);
  assign wready_o  = awready_o;
  assign arready_o = !rvalid_o;
  assign rdata_o   = 32'hdeadbeef;

  always_ff @(posedge clk_i) begin
    awready_o <= rst_ni && awvalid_i && wvalid_i && !awready_o && !bvalid_o;
    bvalid_o  <= rst_ni && (awready_o || (bvalid_o && !bready_i));
    rvalid_o  <= rst_ni && (rvalid_o ? !rready_i : arvalid_i);
  end
endmodule
