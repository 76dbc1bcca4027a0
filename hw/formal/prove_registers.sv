// The registers, with any AXI-Lite master and a dispatcher that takes any time over a command.
//
// Assumes that the master holds a write's address and data until they are taken, and that
// `command_done_i` is high only while a command is pending.
module prove_registers (
    input logic clk_i,
    input logic reset_i,

    input logic [11:0] awaddr_i,
    input logic        awvalid_i,
    input logic [31:0] wdata_i,
    input logic        wvalid_i,
    input logic        bready_i,
    input logic [11:0] araddr_i,
    input logic        arvalid_i,
    input logic        rready_i,

    input logic [                           4:0] stalled_i,
    input logic                                  command_done_i,
    input logic [netfold_map_pkg::RULE_BITS-1:0] command_data_i,
    input logic [ netfold_map_pkg::COUNTERS-1:0] events_i
);
  logic rst_n, awready, wready, bvalid, arready, rvalid, command;
  logic [31:0] rdata, hold_off, unused_now, unused_skipped, unused_ip;
  logic [47:0] unused_mac;
  logic [4:0] unused_flood;
  logic [3:0] unused_attached, unused_loopback;
  logic [netfold_map_pkg::ADDRESS_BITS-3:0] unused_number;
  logic unused_announce, unused_isolated;
  logic [netfold_map_pkg::PORTS*16-1:0] unused_pace;
  logic [2:0] code;
  logic [10:0] index;
  logic [netfold_map_pkg::RULE_BITS-1:0] data;

  power_on u_power (.clk_i, .reset_i(reset_i), .rst_no(rst_n));

  netfold_registers u_registers (
      .rst_ni         (rst_n),
      .awready_o      (awready),
      .wready_o       (wready),
      .bvalid_o       (bvalid),
      .arready_o      (arready),
      .rdata_o        (rdata),
      .rvalid_o       (rvalid),
      .now_o          (unused_now),
      .skipped_o      (unused_skipped),
      .hold_off_o     (hold_off),
      .mac_o          (unused_mac),
      .ip_o           (unused_ip),
      .flood_o        (unused_flood),
      .pace_o         (unused_pace),
      .attached_o     (unused_attached),
      .number_o       (unused_number),
      .announce_o     (unused_announce),
      .loopback_o     (unused_loopback),
      .isolated_o     (unused_isolated),
      .command_o      (command),
      .command_code_o (code),
      .command_index_o(index),
      .command_data_o (data),
      .*
  );

  logic write, read, address_waits_q, data_waits_q;
  logic [11:0] awaddr_q;
  logic [31:0] wdata_q;
  // Outstanding transactions: requests accepted minus responses accepted.
  logic [1:0] writes_q, reads_q;

  assign write = awvalid_i && awready;
  assign read  = arvalid_i && arready;

  always_comb begin
    if (rst_n && address_waits_q) assume (awvalid_i && awaddr_i == awaddr_q);
    if (rst_n && data_waits_q) assume (wvalid_i && wdata_i == wdata_q);
    if (command_done_i) assume (command);
  end

  always_ff @(posedge clk_i) begin
    address_waits_q <= rst_n && awvalid_i && !awready;
    data_waits_q <= rst_n && wvalid_i && !wready;
    {awaddr_q, wdata_q} <= {awaddr_i, wdata_i};
    writes_q <= rst_n ? writes_q + {1'b0, write} - {1'b0, bvalid && bready_i} : '0;
    reads_q <= rst_n ? reads_q + {1'b0, read} - {1'b0, rvalid && rready_i} : '0;

    if (rst_n) begin
      // Exactly one response to each request. Only a write to COMMAND delays its response.
      assert (write == (wvalid_i && wready));
      assert (writes_q == {1'b0, bvalid} + {1'b0, command} && writes_q <= 2'd1);
      assert (reads_q == {1'b0, rvalid});
      // A read cannot overtake a command, even where writes are posted.
      assert (arready == (reads_q == '0 && !command));
    end

    if (rst_n && $past(rst_n)) begin
      if ($past(awvalid_i && wvalid_i && !write && writes_q == '0)) assert (write);
      if ($past(bvalid && !bready_i)) assert (bvalid);
      if ($past(rvalid && !rready_i)) assert (rvalid && $stable(rdata));

      // A write to COMMAND gives one command, which is held until it is done.
      if ($past(write) && awaddr_q == netfold_map_pkg::REG_COMMAND) begin
        assert (command && code == wdata_q[18:16] && index == wdata_q[10:0]);
      end else begin
        assert (command == $past(command && !command_done_i));
      end
      if (command && $past(command)) assert ($stable({code, index, data}));

      // HOLD_OFF represents all the settings: it changes only when written, and reads back.
      assert (hold_off == $past(write && awaddr_i == netfold_map_pkg::REG_HOLD_OFF ? wdata_i
          : hold_off));
      if ($past(read && araddr_i == netfold_map_pkg::REG_HOLD_OFF))
        assert (rdata == $past(hold_off));

      cover ($past(command) && bvalid && bready_i);
      cover ($past(bvalid && !bready_i) && bready_i && awvalid_i && wvalid_i);
      cover ($past(rvalid && !rready_i) && rready_i && arvalid_i);
    end
  end
endmodule
