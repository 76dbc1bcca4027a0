// The AXI-Lite registers: settings, counters, and commands to the dispatcher's tables.
//
// One write and one read at a time, of whole words. A write to COMMAND is answered when the command is
// done, and a read waits until then. Any other access is answered within two cycles. Unknown addresses read as
// zero and ignore writes.
module netfold_registers #(
    parameter logic [3:0] ETHERNET = 4'b1111,
    parameter int CLOCK_MHZ = 200
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic [11:0] awaddr_i,
    input  logic        awvalid_i,
    output logic        awready_o,
    input  logic [31:0] wdata_i,
    input  logic        wvalid_i,
    output logic        wready_o,
    output logic        bvalid_o,
    input  logic        bready_i,
    input  logic [11:0] araddr_i,
    input  logic        arvalid_i,
    output logic        arready_o,
    output logic [31:0] rdata_o,
    output logic        rvalid_o,
    input  logic        rready_i,

    output logic [                         31:0] now_o,
    // How many cycles a write to CLOCK skipped. Nonzero only for the one cycle after the write.
    output logic [                         31:0] skipped_o,
    output logic [                         31:0] hold_off_o,
    output logic [                         47:0] mac_o,
    output logic [                         31:0] ip_o,
    output logic [                          4:0] flood_o,
    output logic [netfold_map_pkg::PORTS*16-1:0] pace_o,

    // A mask of the ports that are on a plain switch, and the card's number there.
    output logic [                              3:0] attached_o,
    output logic [netfold_map_pkg::ADDRESS_BITS-3:0] number_o,
    // High for a cycle when those ports are due to announce their addresses.
    output logic                                     announce_o,

    output logic [3:0] loopback_o,
    output logic       isolated_o,
    input  logic [4:0] stalled_i,

    output logic                                  command_o,
    output logic [                           2:0] command_code_o,
    output logic [                          10:0] command_index_o,
    output logic [netfold_map_pkg::RULE_BITS-1:0] command_data_o,
    input  logic                                  command_done_i,
    input  logic [netfold_map_pkg::RULE_BITS-1:0] command_data_i,

    input logic [netfold_map_pkg::COUNTERS-1:0] events_i
);
  localparam int DATA_BITS = 32 * netfold_map_pkg::DATA_WORDS;

  logic [DATA_BITS-1:0] data_q;
  logic [31:0] commands_q, forwarded_at_q, interval_q;
  logic epoch_q;
  logic [32*netfold_map_pkg::COUNTERS-1:0] counters_q;

  assign wready_o = awready_o;
  assign arready_o = !rvalid_o && !command_o;
  assign command_data_o = data_q[netfold_map_pkg::RULE_BITS-1:0];

  always_ff @(posedge clk_i) begin
    now_o <= now_o + 32'd1;
    skipped_o <= '0;
    epoch_q <= now_o[31];
    announce_o <= now_o[31] != epoch_q;
    awready_o <= awvalid_i && wvalid_i && !awready_o && !bvalid_o && !command_o;
    if (bready_i) bvalid_o <= 1'b0;

    if (awready_o) begin
      bvalid_o <= awaddr_i != netfold_map_pkg::REG_COMMAND;
      case (awaddr_i)
        netfold_map_pkg::REG_CLOCK: begin
          now_o <= wdata_i;
          skipped_o <= wdata_i + ~now_o;
        end
        netfold_map_pkg::REG_HOLD_OFF: hold_off_o <= wdata_i;
        netfold_map_pkg::REG_MAC_LOW: mac_o[31:0] <= wdata_i;
        netfold_map_pkg::REG_MAC_HIGH: mac_o[47:32] <= wdata_i[15:0];
        netfold_map_pkg::REG_IP: ip_o <= wdata_i;
        netfold_map_pkg::REG_FLOOD: flood_o <= wdata_i[4:0];
        netfold_map_pkg::REG_ATTACHED: begin
          {number_o, attached_o} <= wdata_i[netfold_map_pkg::ADDRESS_BITS+1:0];
          announce_o <= 1'b1;
        end
        netfold_map_pkg::REG_SELF_TEST: {isolated_o, loopback_o} <= wdata_i[4:0];
        netfold_map_pkg::REG_COMMAND: begin
          command_o <= 1'b1;
          command_code_o <= wdata_i[18:16];
          command_index_o <= wdata_i[10:0];
        end
        default: ;
      endcase
      for (int i = 0; i < netfold_map_pkg::PORTS; i++) begin
        if (awaddr_i == netfold_map_pkg::REG_PACE + 12'(4 * i)) pace_o[i*16+:16] <= wdata_i[15:0];
      end
      for (int i = 0; i < netfold_map_pkg::DATA_WORDS; i++) begin
        if (awaddr_i == netfold_map_pkg::REG_DATA + 12'(4 * i)) data_q[i*32+:32] <= wdata_i;
      end
    end

    if (command_done_i) begin
      commands_q <= commands_q + 32'd1;
      command_o <= 1'b0;
      bvalid_o <= 1'b1;
      data_q <= {{(DATA_BITS - netfold_map_pkg::RULE_BITS) {1'b0}}, command_data_i};
    end

    if (!rst_ni) begin
      awready_o <= 1'b0;
      bvalid_o <= 1'b0;
      command_o <= 1'b0;
      commands_q <= '0;
      now_o <= '0;
      hold_off_o <= netfold_map_pkg::DEFAULT_HOLD_OFF * CLOCK_MHZ / 200;
      mac_o <= '0;
      ip_o <= '0;
      flood_o <= '0;
      {number_o, attached_o} <= '0;
      {isolated_o, loopback_o} <= '0;
      pace_o <= {netfold_map_pkg::PORTS{netfold_map_pkg::DEFAULT_PACE}};
    end
  end

  always_ff @(posedge clk_i) begin
    if (rready_i) rvalid_o <= 1'b0;
    if (arvalid_i && arready_o) begin
      rvalid_o <= 1'b1;
      case (araddr_i)
        netfold_map_pkg::REG_ID: rdata_o <= netfold_map_pkg::ID_VALUE;
        netfold_map_pkg::REG_VERSION: rdata_o <= netfold_map_pkg::VERSION_VALUE;
        netfold_map_pkg::REG_CLOCK: rdata_o <= now_o;
        netfold_map_pkg::REG_HOLD_OFF: rdata_o <= hold_off_o;
        netfold_map_pkg::REG_MAC_LOW: rdata_o <= mac_o[31:0];
        netfold_map_pkg::REG_MAC_HIGH: rdata_o <= {16'b0, mac_o[47:32]};
        netfold_map_pkg::REG_IP: rdata_o <= ip_o;
        netfold_map_pkg::REG_FLOOD: rdata_o <= {27'b0, flood_o};
        netfold_map_pkg::REG_ATTACHED: rdata_o <= 32'({number_o, attached_o});
        netfold_map_pkg::REG_SELF_TEST: rdata_o <= 32'({isolated_o, loopback_o});
        netfold_map_pkg::REG_STALLED: rdata_o <= 32'(stalled_i);
        netfold_map_pkg::REG_COMMAND: rdata_o <= commands_q;
        netfold_map_pkg::REG_BOARD: rdata_o <= {16'(CLOCK_MHZ), 12'b0, ETHERNET};
        netfold_map_pkg::REG_SOURCE: rdata_o <= netfold_source_pkg::SOURCE;
        netfold_map_pkg::REG_COMMIT: rdata_o <= netfold_source_pkg::COMMIT;
        netfold_map_pkg::REG_INTERVAL: rdata_o <= interval_q;
        default: rdata_o <= '0;
      endcase
      for (int i = 0; i < netfold_map_pkg::PORTS; i++) begin
        if (araddr_i == netfold_map_pkg::REG_PACE + 12'(4 * i)) rdata_o <= {16'b0, pace_o[i*16+:16]};
      end
      for (int i = 0; i < netfold_map_pkg::DATA_WORDS; i++) begin
        if (araddr_i == netfold_map_pkg::REG_DATA + 12'(4 * i)) rdata_o <= data_q[i*32+:32];
      end
      for (int i = 0; i < netfold_map_pkg::COUNTERS; i++) begin
        if (araddr_i == netfold_map_pkg::REG_COUNTERS + 12'(4 * i)) rdata_o <= counters_q[i*32+:32];
      end
    end

    if (events_i[netfold_map_pkg::COUNT_FORWARDED]) begin
      interval_q <= now_o - forwarded_at_q;
      forwarded_at_q <= now_o;
    end
    if (events_i != '0) begin
      for (int i = 0; i < netfold_map_pkg::COUNTERS; i++) begin
        if (events_i[i]) counters_q[i*32+:32] <= counters_q[i*32+:32] + 32'd1;
      end
    end

    if (!rst_ni) begin
      rvalid_o   <= 1'b0;
      counters_q <= '0;
    end
  end
endmodule
