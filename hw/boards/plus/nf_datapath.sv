// NetFPGA-PLUS's datapath, with the reference switch's ports and netfold's core inside.
//
// Streams 0 and 1 are the MACs, which are the core's ports 0 and 1. Stream 2 is DMA, the core's port 4.
// Each stream is converted between 1024 bits and the core's 256 on a single clock, which must be 200 MHz.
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

  logic [4:0] rx_valid, rx_ready, rx_last, tx_valid, tx_ready, tx_last;
  logic [5*256-1:0] rx_data, tx_data;
  logic [5*32-1:0] rx_keep, tx_keep;
  logic [5*11-1:0] tx_bytes;
  logic idle;

  netfold_core u_core (
      .clk_i     (axis_aclk),
      .rst_ni    (axis_resetn),
      .rx_valid_i(rx_valid),
      .rx_ready_o(rx_ready),
      .rx_data_i (rx_data),
      .rx_keep_i (rx_keep),
      .rx_last_i (rx_last),
      .tx_valid_o(tx_valid),
      .tx_ready_i(tx_ready),
      .tx_data_o (tx_data),
      .tx_keep_o (tx_keep),
      .tx_last_o (tx_last),
      .tx_bytes_o(tx_bytes),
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
      .rready_i  (S1_AXI_RREADY),
      .idle_o    (idle)
  );

  netfold_narrow u_narrow_0 (
      .clk_i  (axis_aclk),
      .rst_ni (axis_resetn),
      .valid_i(s_axis_0_tvalid),
      .data_i (s_axis_0_tdata),
      .keep_i (s_axis_0_tkeep),
      .last_i (s_axis_0_tlast),
      .ready_o(s_axis_0_tready),
      .valid_o(rx_valid[0]),
      .data_o (rx_data[0*256+:256]),
      .keep_o (rx_keep[0*32+:32]),
      .last_o (rx_last[0]),
      .ready_i(rx_ready[0])
  );
  netfold_widen #(.DESTINATION(8'h01)) u_widen_0 (
      .clk_i  (axis_aclk),
      .rst_ni (axis_resetn),
      .valid_i(tx_valid[0]),
      .data_i (tx_data[0*256+:256]),
      .keep_i (tx_keep[0*32+:32]),
      .last_i (tx_last[0]),
      .bytes_i(tx_bytes[0*11+:11]),
      .ready_o(tx_ready[0]),
      .valid_o(m_axis_0_tvalid),
      .data_o (m_axis_0_tdata),
      .keep_o (m_axis_0_tkeep),
      .last_o (m_axis_0_tlast),
      .user_o (m_axis_0_tuser),
      .ready_i(m_axis_0_tready)
  );

  netfold_narrow u_narrow_1 (
      .clk_i  (axis_aclk),
      .rst_ni (axis_resetn),
      .valid_i(s_axis_1_tvalid),
      .data_i (s_axis_1_tdata),
      .keep_i (s_axis_1_tkeep),
      .last_i (s_axis_1_tlast),
      .ready_o(s_axis_1_tready),
      .valid_o(rx_valid[1]),
      .data_o (rx_data[1*256+:256]),
      .keep_o (rx_keep[1*32+:32]),
      .last_o (rx_last[1]),
      .ready_i(rx_ready[1])
  );
  netfold_widen #(.DESTINATION(8'h04)) u_widen_1 (
      .clk_i  (axis_aclk),
      .rst_ni (axis_resetn),
      .valid_i(tx_valid[1]),
      .data_i (tx_data[1*256+:256]),
      .keep_i (tx_keep[1*32+:32]),
      .last_i (tx_last[1]),
      .bytes_i(tx_bytes[1*11+:11]),
      .ready_o(tx_ready[1]),
      .valid_o(m_axis_1_tvalid),
      .data_o (m_axis_1_tdata),
      .keep_o (m_axis_1_tkeep),
      .last_o (m_axis_1_tlast),
      .user_o (m_axis_1_tuser),
      .ready_i(m_axis_1_tready)
  );

  netfold_narrow u_narrow_2 (
      .clk_i  (axis_aclk),
      .rst_ni (axis_resetn),
      .valid_i(s_axis_2_tvalid),
      .data_i (s_axis_2_tdata),
      .keep_i (s_axis_2_tkeep),
      .last_i (s_axis_2_tlast),
      .ready_o(s_axis_2_tready),
      .valid_o(rx_valid[4]),
      .data_o (rx_data[4*256+:256]),
      .keep_o (rx_keep[4*32+:32]),
      .last_o (rx_last[4]),
      .ready_i(rx_ready[4])
  );
  netfold_widen #(.DESTINATION(8'h02)) u_widen_2 (
      .clk_i  (axis_aclk),
      .rst_ni (axis_resetn),
      .valid_i(tx_valid[4]),
      .data_i (tx_data[4*256+:256]),
      .keep_i (tx_keep[4*32+:32]),
      .last_i (tx_last[4]),
      .bytes_i(tx_bytes[4*11+:11]),
      .ready_o(tx_ready[4]),
      .valid_o(m_axis_2_tvalid),
      .data_o (m_axis_2_tdata),
      .keep_o (m_axis_2_tkeep),
      .last_o (m_axis_2_tlast),
      .user_o (m_axis_2_tuser),
      .ready_i(m_axis_2_tready)
  );

  // The board has no ports 2 and 3.
  logic unused_ports;
  assign {rx_valid[3:2], rx_last[3:2], rx_data[2*256+:512], rx_keep[2*32+:64]} = '0;
  assign tx_ready[3:2] = '1;
  assign unused_ports = ^{
    rx_ready[3:2], tx_valid[3:2], tx_last[3:2], tx_data[2*256+:512], tx_keep[2*32+:64], tx_bytes[2*11+:22]
  };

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
    S2_AXI_WDATA, s_axis_0_tuser, s_axis_1_tuser, s_axis_2_tuser, idle
  };
endmodule
