// The two beats of an ARP frame from an attached port. Combinational.
//
// A probe announces the port's MAC address to the switch. It has no source IP address, so it changes no host's cache.
module netfold_arp (
    input logic                                     probe_i,
    input logic [netfold_map_pkg::ADDRESS_BITS-1:0] address_i,
    // The addresses of the station that a reply goes to, first byte lowest.
    input logic [                             47:0] peer_mac_i,
    input logic [                             31:0] peer_ip_i,

    output logic [255:0] first_o,
    output logic [255:0] second_o
);
  // The EtherType, and then the types and lengths of Ethernet's and IPv4's addresses.
  localparam logic [63:0] ETHERNET_AND_IPV4 = 64'h0406_0008_0100_0608;

  logic [47:0] mac;
  logic [31:0] ip;

  assign mac = netfold_pkg::port_mac(address_i);
  assign ip = netfold_pkg::port_ip(address_i);
  assign first_o = probe_i ? {32'b0, mac, 16'h0100, ETHERNET_AND_IPV4, mac, {48{1'b1}}}
      : {ip, mac, 16'h0200, ETHERNET_AND_IPV4, mac, peer_mac_i};
  assign second_o = {176'b0, probe_i ? {ip, 48'b0} : {peer_ip_i, peer_mac_i}};
endmodule
