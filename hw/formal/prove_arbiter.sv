// The arbiter between the sources, with any requests: one that keeps asking waits for each other at most once.
module prove_arbiter (
    input logic       clk_i,
    input logic       reset_i,
    input logic [6:0] request_i,
    input logic       choose_i
);
  logic rst_n, chose_q;
  logic [6:0] request_q;
  // The others that have been chosen while the watched requester has been asking, before this cycle and with it.
  logic [6:0] passed_q, passed, chosen_mask;
  logic [2:0] chosen;
  (* anyconst *) logic [2:0] watched;

  power_on u_power (.clk_i, .reset_i(reset_i), .rst_no(rst_n));
  netfold_arbiter u_arbiter (.rst_ni(rst_n), .chosen_o(chosen), .*);

  assign chosen_mask = chose_q ? 7'b1 << chosen : '0;
  assign passed = !request_q[watched] || chosen_mask[watched] ? '0 : passed_q | chosen_mask;

  always_ff @(posedge clk_i) begin
    chose_q <= rst_n && choose_i;
    request_q <= request_i;
    passed_q <= rst_n ? passed : '0;
  end

  // How many steps round it is from one requester to another.
  function automatic logic [3:0] distance(input logic [2:0] from, input logic [2:0] to);
    distance = to >= from ? 4'(to - from) : 4'd7 - 4'(from - to);
  endfunction

  always_comb begin
    assume (watched < 3'd7);
    if (choose_i) assume (request_i != '0);
    if (rst_n) begin
      assert (chosen < 3'd7 && (chosen_mask & ~request_q) == '0);
      if (request_q[watched]) assert ((chosen_mask & passed_q) == '0);
      for (int r = 0; r < 7; r++) begin
        if (passed[r]) assert (3'(r) != watched && distance(watched, 3'(r)) <= distance(watched, chosen));
      end
      cover (chosen_mask[watched] && $countones(passed_q) == 6);
    end
  end
endmodule
