// A port's choice between its two queues, with any frames and any back-pressure.
//
// `netfold_scheduler` has the assumptions, and the assertions that the queues get equal shares and that neither waits long.
module prove_scheduler (
    input logic clk_i,
    input logic reset_i,
    input logic netfold_waiting_i,
    input logic other_waiting_i,
    input logic between_frames_i,
    input logic sent_i
);
  logic rst_n, other;

  power_on u_power (.clk_i, .reset_i(reset_i), .rst_no(rst_n));
  netfold_scheduler u_scheduler (.rst_ni(rst_n), .other_o(other), .*);

  always_ff @(posedge clk_i) begin
    if (rst_n && $past(rst_n)) begin
      if (!$past(between_frames_i)) assert ($stable(other));
      // The link is not left idle while a queue waits.
      if ($past(between_frames_i && netfold_waiting_i != other_waiting_i))
        assert (other == $past(other_waiting_i));
    end
  end
endmodule
