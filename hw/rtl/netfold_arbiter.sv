// A round-robin arbiter.
//
// With `choose_i`, `chosen_o` moves on to the next requester after itself. So a requester that keeps asking is chosen
// before any other is chosen twice. Choose only while there is a request.
module netfold_arbiter #(
    parameter int REQUESTERS = 7
) (
    input  logic                          clk_i,
    input  logic                          rst_ni,
    input  logic [        REQUESTERS-1:0] request_i,
    input  logic                          choose_i,
    output logic [$clog2(REQUESTERS)-1:0] chosen_o
);
  localparam int BITS = $clog2(REQUESTERS);

  function automatic logic [BITS-1:0] next_after(input logic [BITS-1:0] last);
    next_after = '0;
    for (int r = REQUESTERS - 1; r >= 0; r--) if (request_i[r]) next_after = BITS'(r);
    for (int r = REQUESTERS - 1; r > 0; r--) if (request_i[r] && BITS'(r) > last) next_after = BITS'(r);
  endfunction

  always_ff @(posedge clk_i) begin
    if (!rst_ni) chosen_o <= '0;
    else if (choose_i) chosen_o <= next_after(chosen_o);
  end
endmodule
