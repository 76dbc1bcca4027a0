// The datapath: five 256-bit AXI-Stream ports (four Ethernet, then DMA) and AXI-Lite registers.
//
//   port -> ingress -> frame buffer -+-> crossbar -+-> egress -> port
//                                    |             |
//           framer  -> frame buffer -+             +-> banks -> folder -> framer
//
// The lookup and the dispatcher steer the crossbar. Port n is slice n of each stream signal. Hold `rst_ni` low for
// at least four cycles; the core leaves reset a cycle after it. While `idle_o` is high and no input is valid, only time passes, so a
// simulator may stop the clock and then write the CLOCK register.
module netfold_core #(
    // A mask of the Ethernet ports that the board has.
    parameter logic [3:0] ETHERNET = 4'b1111,
    parameter int CLOCK_MHZ = 200,
    // "ultra" puts the banks in the URAM of an UltraScale+.
    parameter BANK_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic [      4:0] rx_valid_i,
    output logic [      4:0] rx_ready_o,
    input  logic [5*256-1:0] rx_data_i,
    input  logic [ 5*32-1:0] rx_keep_i,
    input  logic [      4:0] rx_last_i,
    // Bit n counts a frame that the board's receive buffer for port n has dropped.
    input  logic [      3:0] rx_overrun_i,

    output logic [      4:0] tx_valid_o,
    input  logic [      4:0] tx_ready_i,
    output logic [5*256-1:0] tx_data_o,
    output logic [ 5*32-1:0] tx_keep_o,
    output logic [      4:0] tx_last_o,
    output logic [ 5*11-1:0] tx_bytes_o,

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

    output logic idle_o
);
  localparam int PORTS = netfold_map_pkg::PORTS;
  localparam int SOURCES = netfold_pkg::SOURCES;
  localparam int SUMMARY_BITS = netfold_pkg::SUMMARY_BITS;
  localparam int TAG_BITS = netfold_pkg::BEAT_TAG_BITS;

  logic rst_nq;
  logic [31:0] now, skipped, hold_off, ip;
  logic [47:0] mac;
  logic [4:0] flood;
  logic [3:0] attached, loopback;
  logic isolated;
  logic [PORTS-1:0] port_attached, port_loopback;
  logic [netfold_map_pkg::ADDRESS_BITS-3:0] number;
  logic announce_ports;
  logic [PORTS*16-1:0] pace;
  logic command;
  logic [2:0] command_code;
  logic [10:0] command_index;
  logic [netfold_map_pkg::RULE_BITS-1:0] command_data, command_answer;
  logic [netfold_map_pkg::COUNT_OVERRUN-1:0] events;

  logic [SOURCES-1:0] head_valid, take, buffer_idle;
  logic [SOURCES*SUMMARY_BITS-1:0] heads;
  logic [SOURCES*TAG_BITS-1:0] tags;
  logic [SOURCES*256-1:0] beats;
  logic offered, accepted, offered_chained, lookup_idle;
  logic [2:0] offered_source, source;
  netfold_pkg::summary_t offered_frame;
  netfold_map_pkg::rule_t offered_rule;
  logic [SOURCES:0] done;
  logic [9:0] next_rule;
  logic move, retain, other_traffic;
  logic [10:0] frame_bytes;
  logic [PORTS-1:0] port_busy, port_room, port_stalled, port_grant, port_idle;
  logic [PORTS-1:0] looped, ingress_valid, ingress_ready, ingress_last, egress_valid, egress_ready;
  logic [3:0] bank_busy, bank_grant, bank_read;
  logic [4*9-1:0] bank_slot;
  logic [4*6-1:0] bank_beat;
  logic [4*256-1:0] bank_data;
  logic [9:0] jobs;
  logic job, dispatch_idle, folder_idle;
  netfold_pkg::operands_t operands;
  netfold_pkg::summary_t result;
  logic [8:0] slot;

  assign slot = operands.slot;
  assign port_attached = {1'b0, attached};
  assign port_loopback = {1'b0, loopback & ETHERNET};
  assign idle_o = &buffer_idle && &port_idle && lookup_idle && dispatch_idle && folder_idle;

  // The reset reaches every module, so it has a register that synthesis can copy.
  always_ff @(posedge clk_i) rst_nq <= rst_ni;

  netfold_registers #(
      .ETHERNET (ETHERNET),
      .CLOCK_MHZ(CLOCK_MHZ)
  ) u_registers (
      .clk_i,
      .rst_ni,
      .awaddr_i,
      .awvalid_i,
      .awready_o,
      .wdata_i,
      .wvalid_i,
      .wready_o,
      .bvalid_o,
      .bready_i,
      .araddr_i,
      .arvalid_i,
      .arready_o,
      .rdata_o,
      .rvalid_o,
      .rready_i,
      .now_o          (now),
      .skipped_o      (skipped),
      .hold_off_o     (hold_off),
      .mac_o          (mac),
      .ip_o           (ip),
      .flood_o        (flood),
      .pace_o         (pace),
      .attached_o     (attached),
      .number_o       (number),
      .announce_o     (announce_ports),
      .loopback_o     (loopback),
      .isolated_o     (isolated),
      .stalled_i      (port_stalled),
      .command_o      (command),
      .command_code_o (command_code),
      .command_index_o(command_index),
      .command_data_o (command_data),
      .command_done_i (done[SOURCES]),
      .command_data_i (command_answer),
      .events_i       ({rx_overrun_i, events})
  );

  netfold_lookup u_lookup (
      .clk_i,
      .rst_ni         (rst_nq),
      .head_valid_i   (head_valid),
      .heads_i        (heads),
      .command_i      (command),
      .command_code_i (command_code),
      .command_index_i(command_index),
      .command_data_i (command_data),
      .valid_o        (offered),
      .ready_i        (accepted),
      .source_o       (offered_source),
      .frame_o        (offered_frame),
      .rule_o         (offered_rule),
      .chained_o      (offered_chained),
      .done_i         (done),
      .take_i         (take),
      .retain_i       (retain),
      .next_rule_i    (next_rule),
      .idle_o         (lookup_idle)
  );

  netfold_dispatch u_dispatch (
      .clk_i,
      .rst_ni         (rst_nq),
      .now_i          (now),
      .hold_off_i     (hold_off),
      .flood_i        (flood),
      .isolated_i     (isolated),
      .attached_i     (attached),
      .number_i       (number),
      .announce_i     (announce_ports),
      .valid_i        (offered),
      .ready_o        (accepted),
      .source_i       (offered_source),
      .frame_i        (offered_frame),
      .rule_i         (offered_rule),
      .chained_i      (offered_chained),
      .source_o       (source),
      .other_traffic_o(other_traffic),
      .bytes_o        (frame_bytes),
      .done_o         (done),
      .take_o         (take),
      .move_o         (move),
      .retain_o       (retain),
      .next_rule_o    (next_rule),
      .port_busy_i    (port_busy),
      .port_room_i    (port_room),
      .port_stalled_i (port_stalled),
      .port_grant_o   (port_grant),
      .bank_busy_i    (bank_busy),
      .bank_grant_o   (bank_grant),
      .operands_o     (operands),
      .jobs_i         (jobs),
      .job_o          (job),
      .result_o       (result),
      .command_code_i (command_code),
      .command_slot_i (command_index[8:0]),
      .command_data_i (command_data),
      .command_data_o (command_answer),
      .events_o       (events),
      .idle_o         (dispatch_idle)
  );

  for (genvar s = 0; s < SOURCES; s++) begin : gen_source
    logic room, reserve, push;
    logic [TAG_BITS-1:0] tag;
    logic [255:0] data;
    logic [SUMMARY_BITS-1:0] summary;

    if (s < PORTS) begin : gen_port
      netfold_ingress u_ingress (
          .clk_i,
          .rst_ni    (rst_nq),
          .attached_i(port_attached[s]),
          .address_i ({number, 2'(s)}),
          .valid_i   (ingress_valid[s]),
          .ready_o   (ingress_ready[s]),
          .data_i    (looped[s] ? tx_data_o[s*256+:256] : rx_data_i[s*256+:256]),
          .keep_i    (looped[s] ? tx_keep_o[s*32+:32] : rx_keep_i[s*32+:32]),
          .last_i    (ingress_last[s]),
          .room_i    (room),
          .reserve_o (reserve),
          .tag_o     (tag),
          .data_o    (data),
          .push_o    (push),
          .summary_o (summary)
      );
    end else begin : gen_folder
      logic announce;
      logic [255:0] payload;

      // A result's summary is pushed before its beats are written. This is safe because the first beat is
      // in the buffer nine cycles later, and the dispatcher cannot start a read any sooner.
      netfold_folder u_folder (
          .clk_i,
          .rst_ni     (rst_nq),
          .jobs_o     (jobs),
          .job_i      (job),
          .result_i   (result),
          .operands_i (operands),
          .read_o     (bank_read),
          .read_slot_o(bank_slot),
          .read_beat_o(bank_beat),
          .read_data_i(bank_data),
          .room_i     (room),
          .reserve_o  (reserve),
          .push_o     (push),
          .announce_o (announce),
          .result_o   (summary),
          .payload_o  (payload),
          .idle_o     (folder_idle)
      );
      netfold_framer u_framer (
          .clk_i,
          .rst_ni    (rst_nq),
          .mac_i     (mac),
          .ip_i      (ip),
          .announce_i(announce),
          .result_i  (summary),
          .payload_i (payload),
          .tag_o     (tag),
          .data_o    (data)
      );
    end

    netfold_frame_buffer u_buffer (
        .clk_i,
        .rst_ni      (rst_nq),
        .room_o      (room),
        .reserve_i   (reserve),
        .write_tag_i (tag),
        .write_data_i(data),
        .push_i      (push),
        .summary_i   (summary),
        .head_valid_o(head_valid[s]),
        .head_o      (heads[s*SUMMARY_BITS+:SUMMARY_BITS]),
        .take_i      (take[s]),
        .move_i      (move),
        .retain_i    (retain),
        .tag_o       (tags[s*TAG_BITS+:TAG_BITS]),
        .data_o      (beats[s*256+:256]),
        .idle_o      (buffer_idle[s])
    );
  end

  for (genvar p = 0; p < PORTS; p++) begin : gen_egress
    logic [TAG_BITS-1:0] tag;
    logic [255:0] data;
    logic [47:0] source_mac;

    // A switch learns where an address is from the frames that have it as their source, so each attached port puts
    // its own into the first beat.
    assign source_mac = port_attached[p] && tag[5:0] == '0
        ? netfold_pkg::port_mac({number, 2'(p)}) : data[95:48];

    netfold_tap u_tap (
        .clk_i,
        .rst_ni  (rst_nq),
        .grant_i (port_grant[p]),
        .source_i(source),
        .busy_o  (port_busy[p]),
        .tags_i  (tags),
        .data_i  (beats),
        .tag_o   (tag),
        .data_o  (data)
    );
    netfold_egress u_egress (
        .clk_i,
        .rst_ni         (rst_nq),
        .pace_i         (pace[p*16+:16]),
        .skipped_i      (skipped),
        .source_i       (source),
        .other_traffic_i(other_traffic),
        .room_o         (port_room[p]),
        .stalled_o      (port_stalled[p]),
        .grant_i        (port_grant[p]),
        .bytes_i        (frame_bytes),
        .tag_i          (tag),
        .data_i         ({data[255:96], source_mac, data[47:0]}),
        .valid_o        (egress_valid[p]),
        .ready_i        (egress_ready[p]),
        .data_o         (tx_data_o[p*256+:256]),
        .keep_o         (tx_keep_o[p*32+:32]),
        .last_o         (tx_last_o[p]),
        .bytes_o        (tx_bytes_o[p*11+:11]),
        .idle_o         (port_idle[p])
    );
    netfold_loopback u_loopback (
        .clk_i,
        .rst_ni         (rst_nq),
        .wanted_i       (port_loopback[p]),
        .looped_o       (looped[p]),
        .rx_valid_i     (rx_valid_i[p]),
        .rx_last_i      (rx_last_i[p]),
        .rx_ready_o     (rx_ready_o[p]),
        .tx_valid_o     (tx_valid_o[p]),
        .tx_ready_i     (tx_ready_i[p]),
        .ingress_valid_o(ingress_valid[p]),
        .ingress_last_o (ingress_last[p]),
        .ingress_ready_i(ingress_ready[p]),
        .egress_valid_i (egress_valid[p]),
        .egress_last_i  (tx_last_o[p]),
        .egress_ready_o (egress_ready[p])
    );
  end

  for (genvar n = 0; n < netfold_map_pkg::INPUTS; n++) begin : gen_bank
    logic [TAG_BITS-1:0] tag;
    logic [255:0] data;

    netfold_tap u_tap (
        .clk_i,
        .rst_ni  (rst_nq),
        .grant_i (bank_grant[n]),
        .source_i(source),
        .busy_o  (bank_busy[n]),
        .tags_i  (tags),
        .data_i  (beats),
        .tag_o   (tag),
        .data_o  (data)
    );
    netfold_bank #(
        .STYLE(BANK_STYLE)
    ) u_bank (
        .clk_i,
        .grant_i    (bank_grant[n]),
        .slot_i     (slot),
        .tag_i      (tag),
        .data_i     (data),
        .read_i     (bank_read[n]),
        .read_slot_i(bank_slot[n*9+:9]),
        .read_beat_i(bank_beat[n*6+:6]),
        .read_data_o(bank_data[n*256+:256])
    );
  end
endmodule
