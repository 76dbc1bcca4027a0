// Wraps a folded payload in headers and a trailer, or makes an ARP frame.
//
// `payload_i` starts six cycles after `announce_i`. Seven cycles after `announce_i` the
// frame starts on `tag_o` and `data_o`, one beat a cycle. Announcements must be
// at least as many cycles apart as the frame has beats, plus one.
module netfold_framer (
    input logic clk_i,
    input logic rst_ni,

    // The card's addresses, first byte lowest.
    input logic [47:0] mac_i,
    input logic [31:0] ip_i,

    input logic                  announce_i,
    input netfold_pkg::summary_t result_i,
    input logic [255:0]          payload_i,

    output netfold_pkg::beat_tag_t tag_o,
    output logic [255:0]           data_o
);
  // The sum of the IPv4 header's constant words: version and header length, "don't fragment", TTL and
  // protocol (UDP).
  localparam logic [18:0] CONSTANT_SUM = 19'h4500 + 19'h4000 + {3'b0, netfold_map_pkg::TTL, 8'd17};
  localparam int ADDRESS_BITS = netfold_map_pkg::ADDRESS_BITS;

  function automatic logic [15:0] swap(input logic [15:0] word);
    swap = {word[7:0], word[15:8]};
  endfunction

  // The IP address that a sender's frames go to, first byte lowest.
  function automatic logic [31:0] destination(input logic [23:0] label);
    destination = label[23]
        ? netfold_pkg::port_ip(label[netfold_map_pkg::LABEL_INDEX_BITS+:ADDRESS_BITS])
        : {swap(label[15:0]), 1'b0, label[22:16], 8'd239};
  endfunction

  netfold_pkg::summary_t next_q, frame_q;
  netfold_pkg::beat_tag_t tag_q, delayed_tag_q;
  logic [2:0] announced_q;
  logic [18:0] ip_base_sum_q, ip_sum_q, pseudo_header_q;
  logic [16:0] ip_sum17_q;
  logic [15:0] ip_checksum_q, udp_length, balance;
  logic active_q, last, checksummed;
  logic [5:0] index_q;
  logic [255:0] beat_q, delayed_q, out_q;
  logic [255:0] arp_first, arp_second;
  logic [47:0] to_mac;
  logic [31:0] crc, to_ip, next_to_ip;
  logic unused_fields;

  assign unused_fields = ^{frame_q.fault, frame_q.plain};
  assign last = index_q == frame_q.bytes[10:5];
  assign udp_length = swap({5'b0, frame_q.bytes - 11'd34});
  assign next_to_ip = destination(next_q.sender);
  assign to_ip = destination(frame_q.sender);
  assign to_mac = frame_q.sender[23]
      ? netfold_pkg::port_mac(frame_q.sender[netfold_map_pkg::LABEL_INDEX_BITS+:ADDRESS_BITS])
      : {to_ip[31:8], 24'h5e0001};

  netfold_arp u_arp (
      .probe_i   (frame_q.arp == netfold_pkg::ARP_PROBE),
      .address_i (frame_q.sender[ADDRESS_BITS-1:0]),
      .peer_mac_i(frame_q.group[47:0]),
      .peer_ip_i (frame_q.round),
      .first_o   (arp_first),
      .second_o  (arp_second)
  );

  always_ff @(posedge clk_i) begin
    if (delayed_tag_q.valid) out_q <= {delayed_q[255:32], delayed_tag_q.last ? crc : delayed_q[31:0]};
    if (tag_q.valid) delayed_q <= beat_q;
    tag_o <= {delayed_tag_q.valid && rst_ni, delayed_tag_q.last, delayed_tag_q.index};
    delayed_tag_q <= tag_q;
    tag_q <= {active_q, last, index_q};

    if (active_q) begin
      index_q <= index_q + 6'd1;
      if (frame_q.arp != netfold_pkg::ARP_NONE) begin
        beat_q <= index_q == 6'd0 ? arp_first : arp_second;
      end else if (index_q == 6'd0) begin
        beat_q <= {
          to_ip[15:0],
          ip_i,
          swap(ip_checksum_q),
          {8'd17, netfold_map_pkg::TTL, 32'h0040_0000},
          swap({5'b0, frame_q.bytes - 11'd14}),
          32'h0045_0008,
          mac_i,
          to_mac
        };
        // UDP's pseudo-header: the source, the destination's first half, the protocol and then the length.
        pseudo_header_q <= 19'(ip_i[15:0]) + 19'(ip_i[31:16]) + 19'(to_ip[15:0]) + 19'h1100;
      end else if (index_q == 6'd1) begin
        beat_q <= '0;
        beat_q[79:0] <= {
          16'hffff, udp_length, {2{swap(netfold_map_pkg::UDP_PORT)}}, to_ip[31:16]
        };
        pseudo_header_q <= pseudo_header_q + 19'(udp_length);
        beat_q[netfold_map_pkg::VERSION_AT+:8] <= netfold_map_pkg::FRAME_VERSION;
        beat_q[netfold_map_pkg::MARKED_AT] <= frame_q.retransmitted;
        beat_q[netfold_map_pkg::MISMATCH_AT] <= frame_q.mismatch;
        beat_q[netfold_map_pkg::OP_AT+:4] <= frame_q.op;
        beat_q[netfold_map_pkg::ELEMENT_AT+:4] <= frame_q.element;
        beat_q[netfold_map_pkg::LENGTH_AT+:11] <= frame_q.length;
        beat_q[netfold_map_pkg::GROUP_AT+:64] <= frame_q.group;
        beat_q[netfold_map_pkg::ROUND_AT+:32] <= frame_q.round;
        beat_q[netfold_map_pkg::SENDER_AT+:netfold_map_pkg::LABEL_BITS] <= frame_q.sender;
      end else begin
        beat_q <= payload_i;
      end
    end

    if (announced_q[2]) begin
      ip_checksum_q <= ~(ip_sum17_q[15:0] + {15'b0, ip_sum17_q[16]});
      frame_q <= next_q;
      index_q <= '0;
    end
    if (announced_q[1]) ip_sum17_q <= {1'b0, ip_sum_q[15:0]} + {14'b0, ip_sum_q[18:16]};
    if (announced_q[0]) begin
      ip_sum_q <= ip_base_sum_q + {8'b0, next_q.bytes} + {3'b0, swap(next_to_ip[15:0])}
          + {3'b0, swap(next_to_ip[31:16])};
    end
    if (announce_i) begin
      next_q <= result_i;
      // The IPv4 length is the frame's length minus the 14 bytes of Ethernet header.
      ip_base_sum_q <= CONSTANT_SUM - 19'd14 + {3'b0, swap(ip_i[15:0])} + {3'b0, swap(ip_i[31:16])};
    end

    announced_q <= rst_ni ? {announced_q[1:0], announce_i} : '0;
    active_q <= rst_ni && (announced_q[2] || (active_q && !last));
  end

  assign checksummed = tag_q.valid && tag_q.index != '0 && !tag_q.last;

  netfold_crc u_crc (
      .clk_i,
      .valid_i(checksummed),
      .first_i(tag_q.index == 6'd1),
      .data_i (beat_q),
      .crc_o  (crc)
  );

  netfold_checksum u_checksum (
      .clk_i,
      .valid_i  (checksummed),
      .first_i  (tag_q.index == 6'd1),
      .data_i   (beat_q),
      .seed_i   (pseudo_header_q),
      .crc_i    (crc),
      .balance_o(balance)
  );

  assign data_o = {out_q[255:48], tag_o.last ? balance : out_q[47:32], out_q[31:0]};
endmodule
