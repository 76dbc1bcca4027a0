// Folds complete slots, oldest first: ((0 op 1) op 2) op 3, one beat a cycle.
//
// A job is one slot to fold. Push a job only while `jobs_o`, the number of queued jobs, is below SLOTS.
// A job starts once the frame buffer has room, and then never stalls. Its first bank read is at least seven
// cycles after the push, and so just trails a payload that was granted in the same cycle.
//
// A job leaves the chain of ALUs after the last one that it needs, unless it would overtake the job before it. Its summary
// is on `result_o` with `push_o`, and a cycle later with `announce_o`. That comes six cycles before the first beat
// of `payload_o`, and at least four after the previous `announce_o`.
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
    output logic                  reserve_o,
    output logic                  push_o,
    output logic                  announce_o,
    output netfold_pkg::summary_t result_o,
    output logic [255:0]          payload_o,

    output logic idle_o
);
  localparam int STAGES = netfold_pkg::ALU_STAGES;
  localparam int JOBS = netfold_map_pkg::SLOTS;

  netfold_pkg::summary_t job_result;
  netfold_pkg::operands_t job_operands, operands_q;
  logic job_waiting, active_q;
  logic [5:0] beat_q, last_beat_q;
  logic [7:0] op_element_q;
  // How many ALUs the waiting job and the active one go through.
  logic [1:0] depth, depth_q;
  // In how many cycles a job that goes through one ALU could start.
  logic [4:0] drain_q;

  netfold_fifo #(
      .WIDTH(netfold_pkg::OPERANDS_BITS + netfold_pkg::SUMMARY_BITS),
      .DEPTH(JOBS)
  ) u_jobs (
      .clk_i,
      .rst_ni,
      .push_i (job_i),
      .data_i ({operands_i, result_i}),
      .pop_i  (reserve_o),
      .valid_o(job_waiting),
      .data_o ({job_operands, job_result}),
      .level_o(jobs_o)
  );

  assign reserve_o = job_waiting && !active_q && room_i;
  assign depth = job_operands.loaded[3] || drain_q > 5'(STAGES) ? 2'd3
      : job_operands.loaded[2] || drain_q != '0 ? 2'd2 : 2'd1;

  // A job takes as many cycles as its frame has beats. The three beats of headers and trailer are
  // counted first, as beats -3 to -1.
  always_ff @(posedge clk_i) begin
    if (reserve_o) begin
      operands_q <= job_operands;
      op_element_q <= {job_result.op, job_result.element};
      depth_q <= depth;
      drain_q <= depth == 2'd3 ? 5'(2 * STAGES) : depth == 2'd2 ? 5'(STAGES) : '0;
      beat_q <= -6'd3;
      last_beat_q <= job_result.bytes[10:5] - 6'd3;
    end else if (active_q) begin
      beat_q <= beat_q + 6'd1;
    end else if (drain_q != '0) begin
      drain_q <= drain_q - 5'd1;
    end
    if (!rst_ni) drain_q <= '0;
    active_q <= rst_ni && (reserve_o || (active_q && beat_q != last_beat_q));
  end

  // A shift register of control words, one for each cycle, that follows the beats down the chain of ALUs.
  // Bank n is read BANK_STAGES cycles before its ALU starts. The depth is 0 in a cycle with no beat.
  localparam int CONTROL_BITS = 32;
  localparam int CONTROLS = 3 * STAGES + netfold_pkg::BANK_STAGES;
  localparam int BEAT_AT = 0, SLOT_AT = 6, LOADED_AT = 15, DEPTH_AT = 19, ELEMENT_AT = 21, OP_AT = 25;
  logic [CONTROLS*CONTROL_BITS-1:0] controls;
  logic [(CONTROLS-1)*CONTROL_BITS-1:0] controls_q;
  logic [5:0] depth_and_loaded;

  assign depth_and_loaded = active_q && beat_q < -6'd3 ? {depth_q, operands_q.loaded} : '0;
  assign controls = {controls_q, 3'b0, op_element_q, depth_and_loaded, operands_q.slot, beat_q};
  always_ff @(posedge clk_i) controls_q <= controls[(CONTROLS-1)*CONTROL_BITS-1:0];

  logic unused_last_control;
  assign unused_last_control = ^controls[(CONTROLS-1)*CONTROL_BITS+:CONTROL_BITS];

  for (genvar n = 0; n < netfold_map_pkg::INPUTS; n++) begin : gen_input
    localparam int READ_AT = (n == 0 ? 0 : n - 1) * STAGES * CONTROL_BITS;
    logic [255:0] partial;

    assign read_o[n] = controls[READ_AT+LOADED_AT+n];
    assign read_slot_o[n*9+:9] = controls[READ_AT+SLOT_AT+:9];
    assign read_beat_o[n*6+:6] = controls[READ_AT+BEAT_AT+:6];

    if (n == 0) begin : gen_first
      assign partial = read_data_i[255:0];
    end else begin : gen_later
      // An ALU's controls come a cycle before its beats. Their reset keeps them out of the shift register's LUTs, which are slow.
      localparam int FOLD_AT = READ_AT + (netfold_pkg::BANK_STAGES - 2) * CONTROL_BITS;
      logic [3:0] op_q, element_q;
      logic a_valid_q, b_valid_q;

      always_ff @(posedge clk_i) begin
        op_q <= controls[FOLD_AT+OP_AT+:4];
        element_q <= controls[FOLD_AT+ELEMENT_AT+:4];
        a_valid_q <= controls[FOLD_AT+LOADED_AT+:n] != '0 && controls[FOLD_AT+DEPTH_AT+:2] >= 2'(n);
        b_valid_q <= controls[FOLD_AT+LOADED_AT+n];
        if (!rst_ni) {op_q, element_q, a_valid_q, b_valid_q} <= '0;
      end

      netfold_alu u_alu (
          .clk_i,
          .op_i     (op_q),
          .element_i(element_q),
          .a_valid_i(a_valid_q),
          .a_i      (gen_input[n-1].partial),
          .b_valid_i(b_valid_q),
          .b_i      (read_data_i[n*256+:256]),
          .result_o (partial)
      );
    end
  end

  // Bit n is high while a beat leaves the chain after ALU n.
  logic [2:1] leaves_q;

  always_ff @(posedge clk_i) begin
    for (int n = 1; n <= 2; n++) begin
      leaves_q[n] <= controls[(n*STAGES+netfold_pkg::BANK_STAGES-1)*CONTROL_BITS+DEPTH_AT+:2] == 2'(n);
    end
  end

  assign payload_o = leaves_q[1] ? gen_input[1].partial
      : leaves_q[2] ? gen_input[2].partial : gen_input[3].partial;

  // A result's summary waits in `u_started` while its first beat goes down the chain of ALUs. A token follows it
  // along `started_q`, which it enters further on the fewer ALUs the job goes through.
  logic [3*STAGES+1:0] started_q;
  logic [3:0] unused_level;
  logic unused_valid;

  always_ff @(posedge clk_i) begin
    started_q <= started_q << 1;
    for (int n = 1; n <= 3; n++) if (reserve_o && depth == 2'(n)) started_q[(3-n)*STAGES] <= 1'b1;
    if (!rst_ni) started_q <= '0;
  end

  assign {announce_o, push_o} = started_q[3*STAGES+:2];

  netfold_fifo #(
      .WIDTH(netfold_pkg::SUMMARY_BITS),
      .DEPTH(8),
      .STYLE("distributed")
  ) u_started (
      .clk_i,
      .rst_ni,
      .push_i (reserve_o),
      .data_i (job_result),
      .pop_i  (announce_o),
      .valid_o(unused_valid),
      .data_o (result_o),
      .level_o(unused_level)
  );

  assign idle_o = jobs_o == '0;
endmodule
