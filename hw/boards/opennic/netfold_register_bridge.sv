// Carries AXI-Lite accesses from the shell's register clock to the core's, one at a time, and a write before a read.
//
// The clocks are related, so each side may sample the other's registers. A request and its answer are each the toggle of
// one bit, so neither is seen twice or missed. Both sides share a reset.
module netfold_register_bridge (
    input logic rst_ni,

    input  logic        s_clk_i,
    input  logic [11:0] s_awaddr_i,
    input  logic        s_awvalid_i,
    output logic        s_awready_o,
    input  logic [31:0] s_wdata_i,
    input  logic        s_wvalid_i,
    output logic        s_wready_o,
    output logic        s_bvalid_o,
    input  logic        s_bready_i,
    input  logic [11:0] s_araddr_i,
    input  logic        s_arvalid_i,
    output logic        s_arready_o,
    output logic [31:0] s_rdata_o,
    output logic        s_rvalid_o,
    input  logic        s_rready_i,

    // The core's answers are always accepted, and it takes a write's address and data together.
    input  logic        m_clk_i,
    output logic [11:0] m_address_o,
    output logic [31:0] m_wdata_o,
    output logic        m_wvalid_o,
    input  logic        m_wready_i,
    input  logic        m_bvalid_i,
    output logic        m_arvalid_o,
    input  logic        m_arready_i,
    input  logic [31:0] m_rdata_i,
    input  logic        m_rvalid_i
);
  logic busy_q, is_write_q, requested_q, started_q, answered_q, is_free;

  assign s_wready_o = s_awready_o;
  assign is_free = !busy_q && !s_awready_o && !s_arready_o && !s_bvalid_o && !s_rvalid_o;

  always_ff @(posedge s_clk_i) begin
    s_awready_o <= is_free && s_awvalid_i && s_wvalid_i;
    s_arready_o <= is_free && s_arvalid_i && !s_awvalid_i && !s_wvalid_i;
    if (s_bready_i) s_bvalid_o <= 1'b0;
    if (s_rready_i) s_rvalid_o <= 1'b0;
    if (s_awready_o || s_arready_o) begin
      m_address_o <= s_awready_o ? s_awaddr_i : s_araddr_i;
      m_wdata_o <= s_wdata_i;
      is_write_q <= s_awready_o;
      requested_q <= !requested_q;
      busy_q <= 1'b1;
    end else if (busy_q && answered_q == requested_q) begin
      {s_bvalid_o, s_rvalid_o} <= {is_write_q, !is_write_q};
      busy_q <= 1'b0;
    end
    if (!rst_ni) {s_awready_o, s_arready_o, s_bvalid_o, s_rvalid_o, busy_q, requested_q} <= '0;
  end

  always_ff @(posedge m_clk_i) begin
    if (m_wready_i) m_wvalid_o <= 1'b0;
    if (m_arready_i) m_arvalid_o <= 1'b0;
    if (started_q != requested_q) {m_wvalid_o, m_arvalid_o} <= {is_write_q, !is_write_q};
    started_q <= requested_q;
    if (m_rvalid_i) s_rdata_o <= m_rdata_i;
    if (m_bvalid_i || m_rvalid_i) answered_q <= started_q;
    if (!rst_ni) {m_wvalid_o, m_arvalid_o, started_q, answered_q} <= '0;
  end
endmodule
