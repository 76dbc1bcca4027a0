// Computes the balance, one beat a cycle: the last two bytes of a result, which make its UDP
// checksum right.
//
// The UDP header leaves before the payload is folded, so the checksum field is always 0xffff.
// `balance_o` brings the ones' complement sum of everything that the checksum covers to 0xffff too.
//
// Give the frame's second beat with `first_i`, then each beat of payload. Gaps are allowed.
// `seed_i` is read one cycle after the first beat, and `crc_i` two cycles after the last.
// `balance_o` follows `crc_i` by one cycle.
module netfold_checksum (
    input  logic         clk_i,
    input  logic         valid_i,
    input  logic         first_i,
    input  logic [255:0] data_i,
    // The sum of the words of UDP's pseudo-header that the second beat lacks.
    input  logic [ 18:0] seed_i,
    input  logic [ 31:0] crc_i,
    output logic [ 15:0] balance_o
);
  function automatic logic [17:0] sum_of_four(input logic [63:0] words);
    sum_of_four = 18'(words[15:0]) + 18'(words[31:16]) + 18'(words[47:32]) + 18'(words[63:48]);
  endfunction

  logic valid_q, first_q;
  logic [4*18-1:0] quarters_q;
  // A frame has under 1,024 words.
  logic [25:0] sum_q;
  logic [17:0] total_q;
  logic [16:0] folded;

  always_ff @(posedge clk_i) begin
    total_q <= sum_of_four({crc_i, 6'b0, sum_q});
    if (valid_q) begin
      sum_q <= (first_q ? 26'(seed_i) : sum_q) + 26'(quarters_q[17:0]) + 26'(quarters_q[35:18])
          + 26'(quarters_q[53:36]) + 26'(quarters_q[71:54]);
    end
    if (valid_i) for (int i = 0; i < 4; i++) quarters_q[i*18+:18] <= sum_of_four(data_i[i*64+:64]);
    valid_q <= valid_i;
    first_q <= first_i;
  end

  // If this end-around addition carries, its low 16 bits are at most 2, so the carry changes only two bits.
  assign folded = 17'(total_q[15:0]) + 17'(total_q[17:16]);
  assign balance_o = ~{folded[15:2], folded[1:0] + 2'(folded[16])};
endmodule
