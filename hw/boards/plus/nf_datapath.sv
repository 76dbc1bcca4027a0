// NetFPGA-PLUS's datapath, with the reference switch's ports and netfold's core inside.
//
// Streams 0 and 1 are the MACs, and stream 2 is DMA. There is a single clock, which must be 200 MHz.
// The registers are in the output port lookup's address window, S1.
module nf_datapath #(
    parameter int C_S_AXI_DATA_WIDTH = 32,
    parameter int C_S_AXI_ADDR_WIDTH = 32,
    parameter int C_BASEADDR = 0,
    parameter int C_M_AXIS_DATA_WIDTH = 1024,
    parameter int C_S_AXIS_DATA_WIDTH = 1024,
    parameter int C_M_AXIS_TUSER_WIDTH = 128,
    parameter int C_S_AXIS_TUSER_WIDTH = 128,
    parameter int NUM_QUEUES = 5
) (
    input  logic axis_aclk,
    input  logic axis_resetn,
    input  logic axi_aclk,
    input  logic axi_resetn,

    input  logic [C_S_AXI_ADDR_WIDTH-1:0] S0_AXI_AWADDR,
    input  logic S0_AXI_AWVALID,
    output logic S0_AXI_AWREADY,
    input  logic [31:0] S0_AXI_WDATA,
    input  logic [3:0] S0_AXI_WSTRB,
    input  logic S0_AXI_WVALID,
    output logic S0_AXI_WREADY,
    output logic [1:0] S0_AXI_BRESP,
    output logic S0_AXI_BVALID,
    input  logic S0_AXI_BREADY,
    input  logic [C_S_AXI_ADDR_WIDTH-1:0] S0_AXI_ARADDR,
    input  logic S0_AXI_ARVALID,
    output logic S0_AXI_ARREADY,
    output logic [31:0] S0_AXI_RDATA,
    output logic [1:0] S0_AXI_RRESP,
    output logic S0_AXI_RVALID,
    input  logic S0_AXI_RREADY,

    input  logic [C_S_AXI_ADDR_WIDTH-1:0] S1_AXI_AWADDR,
    input  logic S1_AXI_AWVALID,
    output logic S1_AXI_AWREADY,
    input  logic [31:0] S1_AXI_WDATA,
    input  logic [3:0] S1_AXI_WSTRB,
    input  logic S1_AXI_WVALID,
    output logic S1_AXI_WREADY,
    output logic [1:0] S1_AXI_BRESP,
    output logic S1_AXI_BVALID,
    input  logic S1_AXI_BREADY,
    input  logic [C_S_AXI_ADDR_WIDTH-1:0] S1_AXI_ARADDR,
    input  logic S1_AXI_ARVALID,
    output logic S1_AXI_ARREADY,
    output logic [31:0] S1_AXI_RDATA,
    output logic [1:0] S1_AXI_RRESP,
    output logic S1_AXI_RVALID,
    input  logic S1_AXI_RREADY,

    input  logic [C_S_AXI_ADDR_WIDTH-1:0] S2_AXI_AWADDR,
    input  logic S2_AXI_AWVALID,
    output logic S2_AXI_AWREADY,
    input  logic [31:0] S2_AXI_WDATA,
    input  logic [3:0] S2_AXI_WSTRB,
    input  logic S2_AXI_WVALID,
    output logic S2_AXI_WREADY,
    output logic [1:0] S2_AXI_BRESP,
    output logic S2_AXI_BVALID,
    input  logic S2_AXI_BREADY,
    input  logic [C_S_AXI_ADDR_WIDTH-1:0] S2_AXI_ARADDR,
    input  logic S2_AXI_ARVALID,
    output logic S2_AXI_ARREADY,
    output logic [31:0] S2_AXI_RDATA,
    output logic [1:0] S2_AXI_RRESP,
    output logic S2_AXI_RVALID,
    input  logic S2_AXI_RREADY,

    input  logic [C_S_AXIS_DATA_WIDTH-1:0] s_axis_0_tdata,
    input  logic [C_S_AXIS_DATA_WIDTH/8-1:0] s_axis_0_tkeep,
    input  logic [C_S_AXIS_TUSER_WIDTH-1:0] s_axis_0_tuser,
    input  logic s_axis_0_tvalid,
    output logic s_axis_0_tready,
    input  logic s_axis_0_tlast,

    input  logic [C_S_AXIS_DATA_WIDTH-1:0] s_axis_1_tdata,
    input  logic [C_S_AXIS_DATA_WIDTH/8-1:0] s_axis_1_tkeep,
    input  logic [C_S_AXIS_TUSER_WIDTH-1:0] s_axis_1_tuser,
    input  logic s_axis_1_tvalid,
    output logic s_axis_1_tready,
    input  logic s_axis_1_tlast,

    input  logic [C_S_AXIS_DATA_WIDTH-1:0] s_axis_2_tdata,
    input  logic [C_S_AXIS_DATA_WIDTH/8-1:0] s_axis_2_tkeep,
    input  logic [C_S_AXIS_TUSER_WIDTH-1:0] s_axis_2_tuser,
    input  logic s_axis_2_tvalid,
    output logic s_axis_2_tready,
    input  logic s_axis_2_tlast,

    output logic [C_M_AXIS_DATA_WIDTH-1:0] m_axis_0_tdata,
    output logic [C_M_AXIS_DATA_WIDTH/8-1:0] m_axis_0_tkeep,
    output logic [C_M_AXIS_TUSER_WIDTH-1:0] m_axis_0_tuser,
    output logic m_axis_0_tvalid,
    input  logic m_axis_0_tready,
    output logic m_axis_0_tlast,

    output logic [C_M_AXIS_DATA_WIDTH-1:0] m_axis_1_tdata,
    output logic [C_M_AXIS_DATA_WIDTH/8-1:0] m_axis_1_tkeep,
    output logic [C_M_AXIS_TUSER_WIDTH-1:0] m_axis_1_tuser,
    output logic m_axis_1_tvalid,
    input  logic m_axis_1_tready,
    output logic m_axis_1_tlast,

    output logic [C_M_AXIS_DATA_WIDTH-1:0] m_axis_2_tdata,
    output logic [C_M_AXIS_DATA_WIDTH/8-1:0] m_axis_2_tkeep,
    output logic [C_M_AXIS_TUSER_WIDTH-1:0] m_axis_2_tuser,
    output logic m_axis_2_tvalid,
    input  logic m_axis_2_tready,
    output logic m_axis_2_tlast
);
  if (C_S_AXIS_DATA_WIDTH != 1024 || C_M_AXIS_DATA_WIDTH != 1024 || C_S_AXIS_TUSER_WIDTH != 128
      || C_M_AXIS_TUSER_WIDTH != 128 || C_S_AXI_DATA_WIDTH != 32 || C_S_AXI_ADDR_WIDTH < 12
      || C_BASEADDR != 0 || NUM_QUEUES != 5) begin : gen_bad_parameters
    $error("netfold needs the reference switch's parameters");
  end

  logic [3*11-1:0] lengths;

  netfold_wide_core #(
      .WIDTH(1024)
  ) u_core (
      .clk_i     (axis_aclk),
      .rst_ni    (axis_resetn),
      .rx_valid_i({s_axis_2_tvalid, s_axis_1_tvalid, s_axis_0_tvalid}),
      .rx_ready_o({s_axis_2_tready, s_axis_1_tready, s_axis_0_tready}),
      .rx_data_i ({s_axis_2_tdata, s_axis_1_tdata, s_axis_0_tdata}),
      .rx_keep_i ({s_axis_2_tkeep, s_axis_1_tkeep, s_axis_0_tkeep}),
      .rx_last_i ({s_axis_2_tlast, s_axis_1_tlast, s_axis_0_tlast}),
      .tx_valid_o({m_axis_2_tvalid, m_axis_1_tvalid, m_axis_0_tvalid}),
      .tx_ready_i({m_axis_2_tready, m_axis_1_tready, m_axis_0_tready}),
      .tx_data_o ({m_axis_2_tdata, m_axis_1_tdata, m_axis_0_tdata}),
      .tx_keep_o ({m_axis_2_tkeep, m_axis_1_tkeep, m_axis_0_tkeep}),
      .tx_last_o ({m_axis_2_tlast, m_axis_1_tlast, m_axis_0_tlast}),
      .tx_bytes_o(lengths),
      .awaddr_i  (S1_AXI_AWADDR[11:0]),
      .awvalid_i (S1_AXI_AWVALID),
      .awready_o (S1_AXI_AWREADY),
      .wdata_i   (S1_AXI_WDATA),
      .wvalid_i  (S1_AXI_WVALID),
      .wready_o  (S1_AXI_WREADY),
      .bvalid_o  (S1_AXI_BVALID),
      .bready_i  (S1_AXI_BREADY),
      .araddr_i  (S1_AXI_ARADDR[11:0]),
      .arvalid_i (S1_AXI_ARVALID),
      .arready_o (S1_AXI_ARREADY),
      .rdata_o   (S1_AXI_RDATA),
      .rvalid_o  (S1_AXI_RVALID),
      .rready_i  (S1_AXI_RREADY)
  );

  // tuser, from high to low: the destination port as a one-hot mask, no source port, and the length.
  assign m_axis_0_tuser = {96'b0, 8'h01, 13'b0, lengths[0*11+:11]};
  assign m_axis_1_tuser = {96'b0, 8'h04, 13'b0, lengths[1*11+:11]};
  assign m_axis_2_tuser = {96'b0, 8'h02, 13'b0, lengths[2*11+:11]};

  netfold_vacant u_arbiter (
      .clk_i    (axis_aclk),
      .rst_ni   (axis_resetn),
      .awvalid_i(S0_AXI_AWVALID),
      .awready_o(S0_AXI_AWREADY),
      .wvalid_i (S0_AXI_WVALID),
      .wready_o (S0_AXI_WREADY),
      .bvalid_o (S0_AXI_BVALID),
      .bready_i (S0_AXI_BREADY),
      .arvalid_i(S0_AXI_ARVALID),
      .arready_o(S0_AXI_ARREADY),
      .rdata_o  (S0_AXI_RDATA),
      .rvalid_o (S0_AXI_RVALID),
      .rready_i (S0_AXI_RREADY)
  );

  netfold_vacant u_queues (
      .clk_i    (axis_aclk),
      .rst_ni   (axis_resetn),
      .awvalid_i(S2_AXI_AWVALID),
      .awready_o(S2_AXI_AWREADY),
      .wvalid_i (S2_AXI_WVALID),
      .wready_o (S2_AXI_WREADY),
      .bvalid_o (S2_AXI_BVALID),
      .bready_i (S2_AXI_BREADY),
      .arvalid_i(S2_AXI_ARVALID),
      .arready_o(S2_AXI_ARREADY),
      .rdata_o  (S2_AXI_RDATA),
      .rvalid_o (S2_AXI_RVALID),
      .rready_i (S2_AXI_RREADY)
  );

  assign {S0_AXI_BRESP, S0_AXI_RRESP, S1_AXI_BRESP, S1_AXI_RRESP, S2_AXI_BRESP, S2_AXI_RRESP} = '0;

  // The register clock is the stream clock, and the core counts a frame's bytes itself.
  logic unused;
  assign unused = ^{
    axi_aclk, axi_resetn, S0_AXI_AWADDR, S0_AXI_ARADDR, S0_AXI_WSTRB, S1_AXI_AWADDR,
    S1_AXI_ARADDR, S1_AXI_WSTRB, S2_AXI_AWADDR, S2_AXI_ARADDR, S2_AXI_WSTRB, S0_AXI_WDATA,
    S2_AXI_WDATA, s_axis_0_tuser, s_axis_1_tuser, s_axis_2_tuser
  };
endmodule
