// Takes frames from one port into its frame buffer, and checks and summarises each frame.
//
// The stream is AXI-Stream with the first byte in `data_i[7:0]` and `keep_i` contiguous. It may have
// gaps anywhere, and is stalled only between frames. The summary is pushed two cycles after the
// last beat, with the CRC's verdict in it.
//
// netfold's frames come by multicast or, on an attached port, only to the port's own address.
module netfold_ingress (
    input logic clk_i,
    input logic rst_ni,

    input logic                                     attached_i,
    input logic [netfold_map_pkg::ADDRESS_BITS-1:0] address_i,

    input  logic         valid_i,
    output logic         ready_o,
    input  logic [255:0] data_i,
    input  logic [ 31:0] keep_i,
    input  logic         last_i,

    input  logic                   room_i,
    output logic                   reserve_o,
    output netfold_pkg::beat_tag_t tag_o,
    output logic [255:0]           data_o,
    output logic                   push_o,
    output netfold_pkg::summary_t  summary_o
);
  // From the EtherType to the operation.
  localparam logic [79:0] ARP_REQUEST = 80'h0100_0406_0008_0100_0608;

  // `keep` is contiguous, so one bit of `ends` is set: bit n if n bytes are kept. Each mask picks one bit of that n, modulo 32.
  function automatic logic [4:0] kept_bytes(input logic [31:0] keep);
    logic [31:0] ends;
    ends = ~keep & {keep[30:0], 1'b0};
    kept_bytes = {
      (ends & 32'hffff0000) != '0,
      (ends & 32'hff00ff00) != '0,
      (ends & 32'hf0f0f0f0) != '0,
      (ends & 32'hcccccccc) != '0,
      (ends & 32'haaaaaaaa) != '0
    };
  endfunction

  function automatic logic [9:0] mac_hash(input logic [47:0] mac);
    mac_hash = mac[9:0] ^ mac[19:10] ^ mac[29:20] ^ mac[39:30] ^ {2'b0, mac[47:40]};
  endfunction

  // Floats of 16 bits have no product.
  function automatic logic is_defined(input logic [3:0] op, input logic [3:0] element);
    is_defined = op != netfold_map_pkg::OP_PROD
        || (element != netfold_map_pkg::ELEMENT_F16 && element != netfold_map_pkg::ELEMENT_BF16);
  endfunction

  // The beat index saturates, so an oversized frame cannot overwrite another buffer entry.
  logic [5:0] index_q;
  logic [31:0] last_keep_q;
  logic accept;

  assign ready_o = index_q != '0 || room_i;
  assign accept  = valid_i && ready_o;
  assign reserve_o = accept && index_q == '0;

  always_ff @(posedge clk_i) begin
    tag_o <= {accept && rst_ni, last_i, index_q};
    if (accept) data_o <= data_i;
    if (accept && last_i) last_keep_q <= keep_i;
    if (!rst_ni || (accept && last_i)) index_q <= '0;
    else if (accept && index_q != '1) index_q <= index_q + 6'd1;
  end

  logic [31:0] crc, trailer_q;
  logic [11:0] bytes_q, expected_bytes_q;
  logic [47:0] mac_q;
  logic [31:0] arp_ip_q;
  logic own_udp_q, arp_request_q, header_valid_q;
  logic arp_request;
  netfold_pkg::summary_t header_q;

  assign arp_request = attached_i && data_o[175:96] == ARP_REQUEST;

  netfold_crc u_crc (
      .clk_i,
      .valid_i(tag_o.valid && tag_o.index != '0 && !tag_o.last),
      .first_i(tag_o.index == 6'd1),
      .data_i (data_o),
      .crc_o  (crc)
  );

  always_ff @(posedge clk_i) begin
    push_o <= tag_o.valid && tag_o.last && rst_ni;
    if (tag_o.valid && tag_o.index == 6'd0) begin
      arp_request_q <= arp_request;
      mac_q <= arp_request ? data_o[223:176] : data_o[47:0];
      arp_ip_q <= data_o[255:224];
      // To this port or to 239.0.0.0/8.
      own_udp_q <= netfold_pkg::is_udp(data_o[119:96], data_o[191:184])
          && (attached_i ? data_o[47:0] == netfold_pkg::port_mac(address_i)
          : data_o[247:240] == 8'd239);
    end
    if (tag_o.valid && tag_o.index == 6'd1) begin
      header_q <= '0;
      if (own_udp_q && netfold_pkg::is_netfold_port(data_o[47:32])) begin
        header_q.group <= data_o[netfold_map_pkg::GROUP_AT+:64];
        header_q.round <= data_o[netfold_map_pkg::ROUND_AT+:32];
        header_q.sender <= data_o[netfold_map_pkg::SENDER_AT+:netfold_map_pkg::LABEL_BITS];
        header_q.retransmitted <= data_o[netfold_map_pkg::MARKED_AT];
        header_q.mismatch <= data_o[netfold_map_pkg::MISMATCH_AT];
        header_q.op <= data_o[netfold_map_pkg::OP_AT+:4];
        header_q.element <= data_o[netfold_map_pkg::ELEMENT_AT+:4];
        header_q.length <= data_o[netfold_map_pkg::LENGTH_AT+:11];
      end else begin
        header_q.plain  <= 1'b1;
        header_q.group  <= {16'b0, mac_q};
        header_q.sender <= {14'b0, mac_hash(mac_q)};
        if (arp_request_q && data_o[79:48] == netfold_pkg::port_ip(address_i)) begin
          header_q.arp   <= netfold_pkg::ARP_REPLY;
          header_q.round <= arp_ip_q;
        end
      end
      expected_bytes_q <= ((data_o[netfold_map_pkg::LENGTH_AT+:12] + 12'd95) & ~12'd31)
          | 12'(netfold_map_pkg::TRAILER_BYTES);
      header_valid_q <= data_o[netfold_map_pkg::VERSION_AT+:8] == netfold_map_pkg::FRAME_VERSION
          && data_o[netfold_map_pkg::OP_AT+:8] < 8'(netfold_map_pkg::OPS)
          && data_o[netfold_map_pkg::ELEMENT_AT+:8] < 8'(netfold_map_pkg::ELEMENTS)
          && is_defined(data_o[netfold_map_pkg::OP_AT+:4], data_o[netfold_map_pkg::ELEMENT_AT+:4])
          && data_o[netfold_map_pkg::LENGTH_AT+:16] <= 16'(netfold_map_pkg::MAX_PAYLOAD)
          && data_o[255:netfold_map_pkg::SENDER_AT+netfold_map_pkg::LABEL_BITS] == '0;
    end
    if (tag_o.valid && tag_o.last) begin
      trailer_q <= data_o[31:0];
      bytes_q   <= {{1'b0, tag_o.index} + {6'b0, last_keep_q[31]}, kept_bytes(last_keep_q)};
    end
  end

  always_comb begin
    summary_o = header_q;
    summary_o.bytes = bytes_q[10:0];
    if (bytes_q > 12'(netfold_map_pkg::MAX_FRAME)) summary_o.fault = netfold_pkg::FAULT_OVERSIZE;
    else if (bytes_q < 12'(netfold_map_pkg::MIN_FRAME))
      summary_o.fault = netfold_pkg::FAULT_MALFORMED;
    else if (header_q.plain) summary_o.fault = netfold_pkg::FAULT_NONE;
    else if (crc != trailer_q) summary_o.fault = netfold_pkg::FAULT_CRC;
    else if (!header_valid_q || bytes_q != expected_bytes_q)
      summary_o.fault = netfold_pkg::FAULT_MALFORMED;
    else summary_o.fault = netfold_pkg::FAULT_NONE;
  end
endmodule
