// netfold in the 250 MHz user box of the OpenNIC shell. The ports have the names that the box gives its own.
//
// The first physical function is the DMA port. Any other function's frames are discarded. The registers repeat every
// 4 KiB of the box's address window.
module netfold_opennic #(
    parameter int NUM_PHYS_FUNC = 1,
    parameter int NUM_CMAC_PORT = 2
) (
    input logic axil_aclk,
    input logic axis_aclk,
    // In step with `axil_aclk`.
    input logic axil_aresetn,

    input  logic        s_axil_awvalid,
    input  logic [31:0] s_axil_awaddr,
    output logic        s_axil_awready,
    input  logic        s_axil_wvalid,
    input  logic [31:0] s_axil_wdata,
    output logic        s_axil_wready,
    output logic        s_axil_bvalid,
    output logic [ 1:0] s_axil_bresp,
    input  logic        s_axil_bready,
    input  logic        s_axil_arvalid,
    input  logic [31:0] s_axil_araddr,
    output logic        s_axil_arready,
    output logic        s_axil_rvalid,
    output logic [31:0] s_axil_rdata,
    output logic [ 1:0] s_axil_rresp,
    input  logic        s_axil_rready,

    input  logic [    NUM_PHYS_FUNC-1:0] s_axis_qdma_h2c_tvalid,
    input  logic [512*NUM_PHYS_FUNC-1:0] s_axis_qdma_h2c_tdata,
    input  logic [ 64*NUM_PHYS_FUNC-1:0] s_axis_qdma_h2c_tkeep,
    input  logic [    NUM_PHYS_FUNC-1:0] s_axis_qdma_h2c_tlast,
    input  logic [ 16*NUM_PHYS_FUNC-1:0] s_axis_qdma_h2c_tuser_size,
    input  logic [ 16*NUM_PHYS_FUNC-1:0] s_axis_qdma_h2c_tuser_src,
    input  logic [ 16*NUM_PHYS_FUNC-1:0] s_axis_qdma_h2c_tuser_dst,
    output logic [    NUM_PHYS_FUNC-1:0] s_axis_qdma_h2c_tready,

    output logic [    NUM_PHYS_FUNC-1:0] m_axis_qdma_c2h_tvalid,
    output logic [512*NUM_PHYS_FUNC-1:0] m_axis_qdma_c2h_tdata,
    output logic [ 64*NUM_PHYS_FUNC-1:0] m_axis_qdma_c2h_tkeep,
    output logic [    NUM_PHYS_FUNC-1:0] m_axis_qdma_c2h_tlast,
    output logic [ 16*NUM_PHYS_FUNC-1:0] m_axis_qdma_c2h_tuser_size,
    output logic [ 16*NUM_PHYS_FUNC-1:0] m_axis_qdma_c2h_tuser_src,
    output logic [ 16*NUM_PHYS_FUNC-1:0] m_axis_qdma_c2h_tuser_dst,
    input  logic [    NUM_PHYS_FUNC-1:0] m_axis_qdma_c2h_tready,

    input  logic [    NUM_CMAC_PORT-1:0] s_axis_adap_rx_250mhz_tvalid,
    input  logic [512*NUM_CMAC_PORT-1:0] s_axis_adap_rx_250mhz_tdata,
    input  logic [ 64*NUM_CMAC_PORT-1:0] s_axis_adap_rx_250mhz_tkeep,
    input  logic [    NUM_CMAC_PORT-1:0] s_axis_adap_rx_250mhz_tlast,
    input  logic [ 16*NUM_CMAC_PORT-1:0] s_axis_adap_rx_250mhz_tuser_size,
    input  logic [ 16*NUM_CMAC_PORT-1:0] s_axis_adap_rx_250mhz_tuser_src,
    input  logic [ 16*NUM_CMAC_PORT-1:0] s_axis_adap_rx_250mhz_tuser_dst,
    output logic [    NUM_CMAC_PORT-1:0] s_axis_adap_rx_250mhz_tready,

    output logic [    NUM_CMAC_PORT-1:0] m_axis_adap_tx_250mhz_tvalid,
    output logic [512*NUM_CMAC_PORT-1:0] m_axis_adap_tx_250mhz_tdata,
    output logic [ 64*NUM_CMAC_PORT-1:0] m_axis_adap_tx_250mhz_tkeep,
    output logic [    NUM_CMAC_PORT-1:0] m_axis_adap_tx_250mhz_tlast,
    output logic [ 16*NUM_CMAC_PORT-1:0] m_axis_adap_tx_250mhz_tuser_size,
    output logic [ 16*NUM_CMAC_PORT-1:0] m_axis_adap_tx_250mhz_tuser_src,
    output logic [ 16*NUM_CMAC_PORT-1:0] m_axis_adap_tx_250mhz_tuser_dst,
    input  logic [    NUM_CMAC_PORT-1:0] m_axis_adap_tx_250mhz_tready
);
  localparam int MACS = NUM_CMAC_PORT;
  localparam int FUNCTIONS = NUM_PHYS_FUNC;

  if (MACS < 1 || MACS > 2 || FUNCTIONS < 1) begin : gen_bad_parameters
    $error("netfold needs one or two CMAC ports, and a physical function");
  end

  logic rst_nq, wvalid, wready, bvalid, arvalid, arready, rvalid, unused_awready;
  logic [11:0] address;
  logic [31:0] wdata, rdata;
  logic [2:0] rx_ready, tx_valid, tx_last;
  logic [3*512-1:0] tx_data;
  logic [3*64-1:0] tx_keep;
  logic [3*11-1:0] lengths;

  always_ff @(posedge axis_aclk) rst_nq <= axil_aresetn;

  netfold_register_bridge u_bridge (
      .rst_ni     (axil_aresetn),
      .s_clk_i    (axil_aclk),
      .s_awaddr_i (s_axil_awaddr[11:0]),
      .s_awvalid_i(s_axil_awvalid),
      .s_awready_o(s_axil_awready),
      .s_wdata_i  (s_axil_wdata),
      .s_wvalid_i (s_axil_wvalid),
      .s_wready_o (s_axil_wready),
      .s_bvalid_o (s_axil_bvalid),
      .s_bready_i (s_axil_bready),
      .s_araddr_i (s_axil_araddr[11:0]),
      .s_arvalid_i(s_axil_arvalid),
      .s_arready_o(s_axil_arready),
      .s_rdata_o  (s_axil_rdata),
      .s_rvalid_o (s_axil_rvalid),
      .s_rready_i (s_axil_rready),
      .m_clk_i    (axis_aclk),
      .m_address_o(address),
      .m_wdata_o  (wdata),
      .m_wvalid_o (wvalid),
      .m_wready_i (wready),
      .m_bvalid_i (bvalid),
      .m_arvalid_o(arvalid),
      .m_arready_i(arready),
      .m_rdata_i  (rdata),
      .m_rvalid_i (rvalid)
  );

  netfold_wide_core #(
      .WIDTH    (512),
      .MACS     (MACS),
      .CLOCK_MHZ(250)
  ) u_core (
      .clk_i     (axis_aclk),
      .rst_ni    (rst_nq),
      .rx_valid_i({s_axis_qdma_h2c_tvalid[0], 2'(s_axis_adap_rx_250mhz_tvalid)}),
      .rx_ready_o(rx_ready),
      .rx_data_i ({s_axis_qdma_h2c_tdata[511:0], 1024'(s_axis_adap_rx_250mhz_tdata)}),
      .rx_keep_i ({s_axis_qdma_h2c_tkeep[63:0], 128'(s_axis_adap_rx_250mhz_tkeep)}),
      .rx_last_i ({s_axis_qdma_h2c_tlast[0], 2'(s_axis_adap_rx_250mhz_tlast)}),
      .tx_valid_o(tx_valid),
      .tx_ready_i({
        m_axis_qdma_c2h_tready[0], MACS == 1 || m_axis_adap_tx_250mhz_tready[MACS-1], m_axis_adap_tx_250mhz_tready[0]
      }),
      .tx_data_o (tx_data),
      .tx_keep_o (tx_keep),
      .tx_last_o (tx_last),
      .tx_bytes_o(lengths),
      .awaddr_i  (address),
      .awvalid_i (wvalid),
      .awready_o (unused_awready),
      .wdata_i   (wdata),
      .wvalid_i  (wvalid),
      .wready_o  (wready),
      .bvalid_o  (bvalid),
      .bready_i  (1'b1),
      .araddr_i  (address),
      .arvalid_i (arvalid),
      .arready_o (arready),
      .rdata_o   (rdata),
      .rvalid_o  (rvalid),
      .rready_i  (1'b1)
  );

  assign {s_axil_bresp, s_axil_rresp} = '0;
  assign s_axis_adap_rx_250mhz_tready = rx_ready[MACS-1:0];
  assign m_axis_adap_tx_250mhz_tvalid = tx_valid[MACS-1:0];
  assign m_axis_adap_tx_250mhz_tdata = tx_data[512*MACS-1:0];
  assign m_axis_adap_tx_250mhz_tkeep = tx_keep[64*MACS-1:0];
  assign m_axis_adap_tx_250mhz_tlast = tx_last[MACS-1:0];
  assign m_axis_adap_tx_250mhz_tuser_src = '0;

  // A destination is a mask, with the functions from bit 0 and the MACs from bit 6. A MAC drops a frame that lacks its bit.
  for (genvar m = 0; m < MACS; m++) begin : gen_mac
    assign m_axis_adap_tx_250mhz_tuser_size[m*16+:16] = 16'(lengths[m*11+:11]);
    assign m_axis_adap_tx_250mhz_tuser_dst[m*16+:16]  = 16'h40 << m;
  end

  assign s_axis_qdma_h2c_tready = {FUNCTIONS{1'b1}} ^ FUNCTIONS'(1'(!rx_ready[2]));
  assign m_axis_qdma_c2h_tvalid = FUNCTIONS'(tx_valid[2]);
  assign m_axis_qdma_c2h_tdata = (512 * FUNCTIONS)'(tx_data[2*512+:512]);
  assign m_axis_qdma_c2h_tkeep = (64 * FUNCTIONS)'(tx_keep[2*64+:64]);
  assign m_axis_qdma_c2h_tlast = FUNCTIONS'(tx_last[2]);
  assign m_axis_qdma_c2h_tuser_size = (16 * FUNCTIONS)'(lengths[2*11+:11]);
  assign m_axis_qdma_c2h_tuser_src = '0;
  assign m_axis_qdma_c2h_tuser_dst = (16 * FUNCTIONS)'(1);

  // The core counts a frame's bytes itself.
  logic unused;
  assign unused = ^{
    s_axil_awaddr, s_axil_araddr, s_axis_qdma_h2c_tuser_size, s_axis_qdma_h2c_tuser_src, s_axis_qdma_h2c_tuser_dst,
    s_axis_adap_rx_250mhz_tuser_size, s_axis_adap_rx_250mhz_tuser_src, s_axis_adap_rx_250mhz_tuser_dst
  };
endmodule
