// Folds complete slots, oldest first: ((0 op 1) op 2) op 3, one beat a cycle.
//
// Push a job only while `jobs_o`, the number that wait, is below SLOTS. It starts once the frame
// buffer has room, and then never stalls. Its first read is no sooner than six cycles after the
// push, and so just trails a payload that was granted with it. `announce_o` comes six cycles before
// the first beat of `payload_o`, and at least four after the one before it.
module netfold_folder (
    input logic clk_i,
    input logic rst_ni,

    output logic [9:0]             jobs_o,
    input  logic                   job_i,
    input  netfold_pkg::summary_t  result_i,
    input  netfold_pkg::operands_t operands_i,

    output logic [      3:0] read_o,
    output logic [  4*9-1:0] read_slot_o,
    output logic [  4*6-1:0] read_beat_o,
    input  logic [4*256-1:0] read_data_i,

    input  logic                  room_i,
    output logic                  claim_o,
    output logic                  announce_o,
    output netfold_pkg::summary_t result_o,
    output logic [255:0]          payload_o,

    output logic idle_o
);
  localparam int STAGES = netfold_pkg::ALU_STAGES;
  localparam int JOBS = netfold_map_pkg::SLOTS;

  netfold_pkg::summary_t job_result;
  netfold_pkg::operands_t job_operands, operands_q;
  logic [$clog2(JOBS):0] jobs;
  logic job_waiting, active_q;
  logic [5:0] beat_q, last_q;
  logic [7:0] function_q;

  netfold_fifo #(
      .WIDTH(netfold_pkg::OPERANDS_BITS + netfold_pkg::SUMMARY_BITS),
      .DEPTH(JOBS)
  ) u_jobs (
      .clk_i,
      .rst_ni,
      .push_i (job_i),
      .data_i ({operands_i, result_i}),
      .pop_i  (claim_o),
      .valid_o(job_waiting),
      .data_o ({job_operands, job_result}),
      .level_o(jobs)
  );

  assign jobs_o = jobs + {9'b0, job_waiting};
  assign claim_o = job_waiting && !active_q && room_i;

  // A job takes as many cycles as its frame has beats. The three that are not payload come first,
  // as beats -3 to -1.
  always_ff @(posedge clk_i) begin
    if (claim_o) begin
      operands_q <= job_operands;
      function_q <= {job_result.op, job_result.element};
      beat_q <= -6'd3;
      last_q <= job_result.bytes[10:5] - 6'd3;
    end else if (active_q) begin
      beat_q <= beat_q + 6'd1;
    end
    active_q <= rst_ni && (claim_o || (active_q && beat_q != last_q));
  end

  // What each beat needs on its way down the chain. Bank n is read two cycles before its ALU starts.
  localparam int TOKEN_BITS = 32;
  localparam int TOKENS = 2 * STAGES + 3;
  localparam int BEAT_AT = 0, SLOT_AT = 6, LOADED_AT = 15, ELEMENT_AT = 19, OP_AT = 23;
  logic [TOKENS*TOKEN_BITS-1:0] tokens;
  logic [(TOKENS-1)*TOKEN_BITS-1:0] tokens_q;
  logic [3:0] loaded;

  assign loaded = active_q && beat_q < -6'd3 ? operands_q.loaded : '0;
  assign tokens = {tokens_q, 5'b0, function_q, loaded, operands_q.slot, beat_q};
  always_ff @(posedge clk_i) tokens_q <= tokens[(TOKENS-1)*TOKEN_BITS-1:0];

  logic unused_last_token;
  assign unused_last_token = ^tokens[(TOKENS-1)*TOKEN_BITS+:TOKEN_BITS];

  for (genvar n = 0; n < netfold_map_pkg::INPUTS; n++) begin : gen_input
    localparam int READ = (n == 0 ? 0 : n - 1) * STAGES * TOKEN_BITS;
    localparam int FOLD = READ + 2 * TOKEN_BITS;
    logic [255:0] partial;

    assign read_o[n] = tokens[READ+LOADED_AT+n];
    assign read_slot_o[n*9+:9] = tokens[READ+SLOT_AT+:9];
    assign read_beat_o[n*6+:6] = tokens[READ+BEAT_AT+:6];

    if (n == 0) begin : gen_first
      assign partial = read_data_i[255:0];
    end else begin : gen_later
      netfold_alu u_alu (
          .clk_i,
          .op_i     (tokens[FOLD+OP_AT+:4]),
          .element_i(tokens[FOLD+ELEMENT_AT+:4]),
          .a_valid_i(tokens[FOLD+LOADED_AT+:n] != '0),
          .a_i      (gen_input[n-1].partial),
          .b_valid_i(tokens[FOLD+LOADED_AT+n]),
          .b_i      (read_data_i[n*256+:256]),
          .result_o (partial)
      );
    end
  end

  assign payload_o = gen_input[netfold_map_pkg::INPUTS-1].partial;

  // The summary waits here while the first beat goes down the chain.
  logic [3*STAGES-1:0] started_q;
  logic [3:0] unused_level;
  logic unused_valid;

  always_ff @(posedge clk_i) started_q <= rst_ni ? {started_q[3*STAGES-2:0], claim_o} : '0;
  assign announce_o = started_q[3*STAGES-1];

  netfold_fifo #(
      .WIDTH(netfold_pkg::SUMMARY_BITS),
      .DEPTH(8)
  ) u_started (
      .clk_i,
      .rst_ni,
      .push_i (claim_o),
      .data_i (job_result),
      .pop_i  (announce_o),
      .valid_o(unused_valid),
      .data_o (result_o),
      .level_o(unused_level)
  );

  assign idle_o = jobs_o == '0;
endmodule
