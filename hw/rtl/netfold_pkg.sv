// Types that the core's modules pass to each other, and logic that several modules use.
package netfold_pkg;
  // Frames come from the ports and, as the last source, from the folder.
  localparam int SOURCES = 6;
  localparam logic [2:0] FOLDER = 3'(SOURCES - 1);
  // A command from the registers takes its turn at the tables like one more source.
  localparam logic [2:0] REGISTERS = 3'(SOURCES);
  // Cycles through an ALU, and from a bank's address to its data.
  localparam int ALU_STAGES = 8;
  localparam int BANK_STAGES = 4;

  localparam logic [1:0] FAULT_NONE = 2'd0;
  localparam logic [1:0] FAULT_CRC = 2'd1;
  localparam logic [1:0] FAULT_MALFORMED = 2'd2;
  localparam logic [1:0] FAULT_OVERSIZE = 2'd3;

  // From an ingress, ARP_REPLY marks a request for that port's address.
  localparam logic [1:0] ARP_NONE = 2'd0;
  localparam logic [1:0] ARP_REPLY = 2'd1;
  localparam logic [1:0] ARP_PROBE = 2'd2;

  // What the dispatcher needs to know of a buffered frame. A `plain` frame is ordinary Ethernet traffic:
  // its `group` is the destination MAC address, and its `sender` is a hash of that address.
  // In an `arp` frame, `group` and `round` are the other station's MAC and IP addresses, and the `sender` of one
  // that the card makes is its port's address.
  // `bytes` is the length of the whole frame, and `length` that of its payload.
  localparam int SUMMARY_BITS = 157;
  typedef struct packed {
    logic [1:0]  fault;
    logic        plain;
    logic [1:0]  arp;
    logic [10:0] bytes;
    logic [10:0] length;
    logic [3:0]  op;
    logic [3:0]  element;
    logic        retransmitted;
    logic        mismatch;
    logic [23:0] sender;
    logic [31:0] round;
    logic [63:0] group;
  } summary_t;

  // What a fold reads: a slot, and a mask of the banks that hold a payload for that slot.
  localparam int OPERANDS_BITS = 13;
  typedef struct packed {
    logic [3:0] loaded;
    logic [8:0] slot;
  } operands_t;

  // The sideband of each beat that enters or leaves a frame buffer. `index` counts beats within the frame.
  localparam int BEAT_TAG_BITS = 8;
  typedef struct packed {
    logic       valid;
    logic       last;
    logic [5:0] index;
  } beat_tag_t;

  // Rounds wrap, so one is before another if it is up to 2^31 behind.
  function automatic logic is_before(input logic [31:0] round, input logic [31:0] other);
    is_before = 1'((round - other) >> 31);
  endfunction

  // An attached port's address is its card's number and then its own. These give the port's MAC and IP addresses,
  // first byte lowest.
  function automatic logic [47:0] port_mac(input logic [netfold_map_pkg::ADDRESS_BITS-1:0] address);
    logic [47:0] mac;
    mac = netfold_map_pkg::FIRST_PORT_MAC | 48'(address);
    for (int i = 0; i < 6; i++) port_mac[i*8+:8] = mac[(5-i)*8+:8];
  endfunction

  function automatic logic [31:0] port_ip(input logic [netfold_map_pkg::ADDRESS_BITS-1:0] address);
    logic [31:0] ip;
    ip = netfold_map_pkg::FIRST_PORT_IP | 32'(address);
    for (int i = 0; i < 4; i++) port_ip[i*8+:8] = ip[(3-i)*8+:8];
  endfunction

  // Whether a frame is IPv4 without options, carrying UDP, by its bytes 12 to 14 and 23.
  function automatic logic is_udp(input logic [23:0] type_and_version, input logic [7:0] protocol);
    is_udp = type_and_version == 24'h450008 && protocol == 8'd17;
  endfunction

  // Whether a frame is to netfold's UDP port, by its bytes 36 and 37.
  function automatic logic is_netfold_port(input logic [15:0] port);
    is_netfold_port = {port[7:0], port[15:8]} == netfold_map_pkg::UDP_PORT;
  endfunction

  // Leading zeros are counted in each quarter side by side. The lowest bit is left out, and taken to be a one.
  function automatic logic [2:0] leading_zeros_8(input logic [7:1] value);
    leading_zeros_8 = value[7] ? 3'd0 : value[6] ? 3'd1 : value[5] ? 3'd2 : value[4] ? 3'd3
        : value[3] ? 3'd4 : value[2] ? 3'd5 : value[1] ? 3'd6 : 3'd7;
  endfunction

  function automatic logic [3:0] leading_zeros_16(input logic [15:1] value);
    leading_zeros_16 = {value[15:8] == '0, leading_zeros_8(value[15:8] != '0 ? value[15:9] : value[7:1])};
  endfunction

  function automatic logic [5:0] leading_zeros(input logic [63:1] value);
    if (value[63:32] != '0) begin
      if (value[63:48] != '0) leading_zeros = {2'd0, leading_zeros_16(value[63:49])};
      else leading_zeros = {2'd1, leading_zeros_16(value[47:33])};
    end else begin
      if (value[31:16] != '0) leading_zeros = {2'd2, leading_zeros_16(value[31:17])};
      else leading_zeros = {2'd3, leading_zeros_16(value[15:1])};
    end
  endfunction
endpackage
