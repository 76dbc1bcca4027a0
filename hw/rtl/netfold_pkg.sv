// Types that the core's modules pass to each other, and logic that several modules use.
package netfold_pkg;
  // Frames come from the ports and, as the last source, from the folder.
  localparam int SOURCES = 6;
  // Cycles through an ALU.
  localparam int ALU_STAGES = 6;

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

  // Counts leading zeros by binary search. `value` must not be zero.
  function automatic logic [5:0] leading_zeros(input logic [63:0] value);
    logic [63:0] rest;
    rest = value;
    for (int i = 5; i >= 0; i--) begin
      leading_zeros[i] = rest >> (64 - 2 ** i) == '0;
      if (leading_zeros[i]) rest = rest << 2 ** i;
    end
  endfunction
endpackage
