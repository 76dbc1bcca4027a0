// For the self-test: turns a port's output back into its input. The MAC then sends nothing, and what it receives is discarded.
//
// `looped_o` follows `wanted_i` in a cycle when neither stream has a frame under way. The caller switches the data by it.
module netfold_loopback (
    input logic clk_i,
    input logic rst_ni,

    input  logic wanted_i,
    output logic looped_o,

    input  logic rx_valid_i,
    input  logic rx_last_i,
    output logic rx_ready_o,
    output logic tx_valid_o,
    input  logic tx_ready_i,

    output logic ingress_valid_o,
    output logic ingress_last_o,
    input  logic ingress_ready_i,
    input  logic egress_valid_i,
    input  logic egress_last_i,
    output logic egress_ready_o
);
  logic receiving_q, sending_q;

  assign rx_ready_o = looped_o || ingress_ready_i;
  assign tx_valid_o = egress_valid_i && !looped_o;
  assign {ingress_valid_o, ingress_last_o} = looped_o ? {egress_valid_i, egress_last_i} : {rx_valid_i, rx_last_i};
  assign egress_ready_o = looped_o ? ingress_ready_i : tx_ready_i;

  always_ff @(posedge clk_i) begin
    if (!rx_valid_i && !receiving_q && !egress_valid_i && !sending_q) looped_o <= wanted_i;
    if (rx_valid_i && rx_ready_o) receiving_q <= !rx_last_i;
    if (egress_valid_i && egress_ready_o) sending_q <= !egress_last_i;
    if (!rst_ni) {looped_o, receiving_q, sending_q} <= '0;
  end
endmodule
