// Decides where each frame goes, one at a time. No other module accesses the rule and slot tables.
//
// Sources are served round-robin, four cycles a frame. The decision is on the outputs for one cycle, six
// cycles after the head became valid. The dispatcher waits for every crossbar tap that a frame needs, so
// a granted frame never stalls. A result stays in its buffer until all its ports are almost empty.
// Hold `command_i` until `command_done_o`. After reset, nothing is served until SWEEP has emptied the
// rule table.
//
// No frame leaves by the port that it came in by, so one rule can carry frames both ways along a tree.
//
// Only frames that the card makes leave by an attached port, and nothing that comes in by one is forwarded, so
// the card cannot close a loop. Such a port's ARP frames are jobs for the folder, as results are.
//
// A rule may chain to another rule. Then `retain_o` leaves the frame at the head of its buffer, and the
// next rule is applied when the frame's source is next served.
module netfold_dispatch (
    input logic clk_i,
    input logic rst_ni,

    input logic [31:0] now_i,
    input logic [31:0] hold_off_i,
    input logic [ 4:0] flood_i,

    input logic [                              3:0] attached_i,
    input logic [netfold_map_pkg::ADDRESS_BITS-3:0] number_i,
    input logic                                     announce_i,

    input  logic [                          netfold_pkg::SOURCES-1:0] head_valid_i,
    input  logic [netfold_pkg::SOURCES*netfold_pkg::SUMMARY_BITS-1:0] heads_i,
    output logic [                          netfold_pkg::SOURCES-1:0] take_o,
    output logic                                                      move_o,
    output logic                                                      retain_o,
    output logic [                                               2:0] source_o,

    input  logic [ 4:0] port_busy_i,
    input  logic [ 4:0] port_room_i,
    input  logic [ 4:0] port_almost_empty_i,
    output logic [ 4:0] port_grant_o,
    output logic [10:0] bytes_o,

    input  logic [3:0]             bank_busy_i,
    output logic [3:0]             bank_grant_o,
    output netfold_pkg::operands_t operands_o,

    input  logic [9:0]            jobs_i,
    output logic                  job_o,
    output netfold_pkg::summary_t result_o,

    input  logic                                  command_i,
    input  logic [                           2:0] command_code_i,
    input  logic [                          10:0] command_index_i,
    input  logic [netfold_map_pkg::RULE_BITS-1:0] command_data_i,
    output logic                                  command_done_o,
    output logic [netfold_map_pkg::RULE_BITS-1:0] command_data_o,

    output logic [netfold_map_pkg::COUNTERS-1:0] events_o,
    output logic                                 idle_o
);
  localparam int SOURCES = netfold_pkg::SOURCES;
  localparam int SUMMARY_BITS = netfold_pkg::SUMMARY_BITS;
  localparam logic [2:0] FOLDER = 3'(SOURCES - 1);
  localparam logic [10:0] EMPTY_FRAME_BYTES = 11'(64 + netfold_map_pkg::TRAILER_BYTES);

  typedef enum logic [2:0] {
    SWEEP,
    IDLE,
    READ_RULE,
    READ_SLOT,
    COMPARE,
    DECIDE,
    COMMAND,
    ANSWER
  } state_e;

  // The first waiting source after `last`.
  function automatic logic [2:0] next_source(input logic [SOURCES-1:0] waiting,
                                             input logic [2:0] last);
    next_source = '0;
    for (int s = SOURCES - 1; s >= 0; s--) if (waiting[s]) next_source = 3'(s);
    for (int s = SOURCES - 1; s >= 0; s--) if (waiting[s] && 3'(s) > last) next_source = 3'(s);
  endfunction

  // A unicast label names a port of the card, and its sender may use any.
  function automatic logic same_sender(input logic [23:0] a, input logic [23:0] b);
    same_sender = ((a ^ b) & ~(24'({2{a[23]}}) << netfold_map_pkg::LABEL_INDEX_BITS)) == '0;
  endfunction

  function automatic logic [SUMMARY_BITS-1:0] head_of(input logic [2:0] source);
    head_of = '0;
    for (int s = 0; s < SOURCES; s++) begin
      if (source == 3'(s)) head_of = heads_i[s*SUMMARY_BITS+:SUMMARY_BITS];
    end
  endfunction

  state_e state_q;
  logic [10:0] sweep_q;
  logic [2:0] source_q;
  logic [SOURCES-1:0] source_mask, waiting;
  netfold_pkg::summary_t frame_q;
  netfold_map_pkg::rule_t rule, command_rule;
  logic unused_rule;
  netfold_map_pkg::slot_t slot, slot_q, slot_d;
  logic [8:0] slot_index, slot_index_q;
  logic [31:0] round_delta_q, since_emit_q;
  // `ticket_q` counts the jobs given to the folder, and a slot records it when it emits. The slot's job is
  // still queued if `jobs_since_q`, the number of jobs from that one on, is at most `jobs_i`.
  logic [15:0] ticket_q, jobs_since_q;
  logic [4:0] ports_q;
  logic [3:0] inputs_q;
  logic [1:0] position_q;
  logic fold_q, ask_q;
  // For each source: whether its head frame is part-way through a rule chain, and the next rule's index.
  logic [SOURCES-1:0] chained_q;
  logic [SOURCES*10-1:0] next_rule_q;
  logic chained;
  logic frame_ok, rule_hit_q, feeds_cell_q;
  logic stale, duplicate, store, load, emit;
  logic deferred, blocked, commit, in_command, job_room;
  // The ports that the frame may leave by.
  logic [4:0] allowed;
  // The attached ports that have yet to announce their address, and the first of them.
  logic [3:0] unannounced_q;
  logic [1:0] announcer;
  logic announces, answers_arp;

  assign source_mask = SOURCES'(1) << source_q;
  assign waiting = head_valid_i & ~take_o & ~(state_q == DECIDE ? source_mask : '0);
  assign chained = chained_q[source_q];
  assign frame_ok = frame_q.fault == netfold_pkg::FAULT_NONE;
  assign slot_index = rule.base | (frame_q.round[8:0] & rule.span);
  assign deferred = source_q == FOLDER && (ports_q & ~port_almost_empty_i) != '0;
  assign blocked = (ports_q & port_busy_i) != '0
      || (feeds_cell_q && load && bank_busy_i[position_q]);
  assign commit = state_q == DECIDE && !deferred && !blocked;
  assign job_room = jobs_i < 10'(netfold_map_pkg::SLOTS);
  assign allowed = source_q == FOLDER ? '1
      : (attached_i & source_mask[3:0]) != '0 ? '0 : ~source_mask[4:0] & ~{1'b0, attached_i};
  assign answers_arp = frame_ok && frame_q.plain && frame_q.arp != netfold_pkg::ARP_NONE
      && source_q != FOLDER;
  assign announcer = unannounced_q[0] ? 2'd0 : unannounced_q[1] ? 2'd1 : unannounced_q[2] ? 2'd2 : 2'd3;
  // In these states no frame makes a job, and half the queue leaves room for any that `jobs_i` does not count yet.
  assign announces = unannounced_q != '0 && (state_q == IDLE || state_q == READ_RULE)
      && jobs_i < 10'(netfold_map_pkg::SLOTS / 2);
  assign command_rule = command_data_i;
  assign unused_rule = ^command_rule;
  assign in_command = state_q == COMMAND;
  assign command_done_o = state_q == ANSWER;
  assign command_data_o = command_code_i == netfold_map_pkg::COMMAND_READ_RULE ? rule
      : command_code_i == netfold_map_pkg::COMMAND_READ_SLOT
      ? {{(netfold_map_pkg::RULE_BITS - netfold_map_pkg::SLOT_BITS) {1'b0}}, slot} : command_data_i;
  assign idle_o = state_q == IDLE && take_o == '0 && !job_o && unannounced_q == '0 && !announce_i;

`ifdef FORMAL
  (* anyconst *) logic [8:0] watched;
  (* anyconst *) logic [10:0] watched_rule_index;
  netfold_map_pkg::slot_t watched_slot;
  netfold_map_pkg::rule_t watched_rule;
`endif

  netfold_ram #(
      .WIDTH(netfold_map_pkg::RULE_BITS),
      .DEPTH(2 * netfold_map_pkg::RULES)
  ) u_rules (
`ifdef FORMAL
      .watched_address_i(watched_rule_index),
      .watched_data_o   (watched_rule),
`endif
      .clk_i,
      .write_i          (state_q == SWEEP
          || (in_command && command_code_i == netfold_map_pkg::COMMAND_WRITE_RULE)),
      .write_address_i  (in_command ? command_index_i : sweep_q),
      .write_data_i     (in_command ? command_data_i : '0),
      .read_i           (state_q == READ_RULE || in_command),
      .read_address_i   (in_command ? command_index_i
          : {frame_q.plain, chained ? next_rule_q[source_q*10+:10] : frame_q.sender[9:0]}),
      .read_data_o      (rule)
  );

  netfold_ram #(
      .WIDTH(netfold_map_pkg::SLOT_BITS),
      .DEPTH(netfold_map_pkg::SLOTS)
  ) u_slots (
`ifdef FORMAL
      .watched_address_i(watched),
      .watched_data_o   (watched_slot),
`endif
      .clk_i,
      .write_i          ((commit && feeds_cell_q)
          || (in_command && command_code_i == netfold_map_pkg::COMMAND_CLEAR_SLOT)),
      .write_address_i  (in_command ? command_index_i[8:0] : slot_index_q),
      .write_data_i     (in_command ? '0 : slot_d),
      .read_i           (state_q == READ_SLOT || in_command),
      .read_address_i   (in_command ? command_index_i[8:0] : slot_index),
      .read_data_o      (slot)
  );

  netfold_slot_update u_update (
      .slot_i         (slot_q),
      .round_delta_i  (round_delta_q),
      .now_i,
      .ticket_i       (ticket_q),
      .no_repeat_i    ((since_emit_q < hold_off_i && !ask_q)
          || (jobs_i != '0 && jobs_since_q <= {6'b0, jobs_i})),
      .inputs_i       (inputs_q),
      .position_i     (position_q),
      .fold_i         (fold_q),
      .ask_i          (ask_q),
      .port_i         (source_q),
      .round_i        (frame_q.round),
      .length_i       (frame_q.length),
      .op_i           (frame_q.op),
      .element_i      (frame_q.element),
      .retransmitted_i(frame_q.retransmitted),
      .mismatch_i     (frame_q.mismatch),
      .slot_o         (slot_d),
      .stale_o        (stale),
      .duplicate_o    (duplicate),
      .store_o        (store),
      .load_o         (load),
      .emit_o         (emit)
  );

  always_ff @(posedge clk_i) begin
    case (state_q)
      SWEEP: begin
        sweep_q <= sweep_q + 11'd1;
        if (sweep_q == '1) state_q <= IDLE;
      end
      READ_RULE: state_q <= READ_SLOT;
      READ_SLOT: begin
        rule_hit_q <= frame_ok && rule.valid && rule.group == frame_q.group
            && same_sender(rule.sender, frame_q.sender);
        slot_index_q <= slot_index;
        {inputs_q, position_q, fold_q, ask_q} <= {rule.inputs, rule.position, rule.fold, rule.ask};
        state_q <= COMPARE;
      end
      COMPARE: begin
        slot_q <= slot;
        round_delta_q <= frame_q.round - slot.round;
        since_emit_q <= now_i - slot.emitted_at;
        jobs_since_q <= ticket_q - slot.ticket;
        feeds_cell_q <= rule_hit_q && rule.store && !frame_q.plain;
        if (!frame_q.plain) ports_q <= rule_hit_q ? rule.ports & allowed : '0;
        else if (frame_ok && source_q == FOLDER) ports_q <= 5'b1 << frame_q.sender[1:0];
        else if (!frame_ok || (flood_i & source_mask[4:0]) == '0) ports_q <= '0;
        else ports_q <= (rule_hit_q ? rule.ports : flood_i) & allowed;
        state_q <= DECIDE;
      end
      COMMAND: state_q <= ANSWER;
      ANSWER: state_q <= command_code_i == netfold_map_pkg::COMMAND_CLEAR_RULES ? SWEEP : IDLE;
      default: begin
        if (state_q == IDLE || deferred || !blocked) begin
          if (command_i) begin
            state_q <= COMMAND;
          end else if (waiting != '0) begin
            source_q <= next_source(waiting, source_q);
            frame_q  <= head_of(next_source(waiting, source_q));
            state_q  <= READ_RULE;
          end else begin
            state_q <= IDLE;
          end
        end
      end
    endcase
    if (!rst_ni) begin
      state_q  <= SWEEP;
      sweep_q  <= '0;
      source_q <= '0;
    end
  end

  always_ff @(posedge clk_i) begin
    take_o <= '0;
    port_grant_o <= '0;
    bank_grant_o <= '0;
    job_o <= 1'b0;
    events_o <= '0;
    if (!rst_ni) ticket_q <= '0;
    else if (job_o) ticket_q <= ticket_q + 16'd1;
    if (in_command && command_code_i == netfold_map_pkg::COMMAND_EMIT) begin
      job_o <= job_room && rst_ni;
      operands_o <= '0;
      result_o <= '0;
      result_o.group <= command_rule.group;
      result_o.sender <= command_rule.sender;
      result_o.bytes <= EMPTY_FRAME_BYTES;
    end
    if (announces || (commit && answers_arp)) begin
      job_o <= job_room && rst_ni;
      operands_o <= '0;
      result_o <= '0;
      result_o.plain <= 1'b1;
      result_o.arp <= announces ? netfold_pkg::ARP_PROBE : netfold_pkg::ARP_REPLY;
      result_o.group <= frame_q.group;
      result_o.round <= frame_q.round;
      result_o.sender <= 24'({number_i, announces ? announcer : source_q[1:0]});
      result_o.bytes <= EMPTY_FRAME_BYTES;
    end
    if (!rst_ni) unannounced_q <= '0;
    else if (announce_i) unannounced_q <= attached_i;
    else if (announces) unannounced_q[announcer] <= 1'b0;
    if (commit && rst_ni) begin
      take_o <= source_mask;
      retain_o <= rule_hit_q && rule.follow;
      for (int s = 0; s < SOURCES; s++) begin
        if (source_mask[s])
          {chained_q[s], next_rule_q[s*10+:10]} <= {rule_hit_q && rule.follow, rule.next};
      end
      source_o <= source_q;
      bytes_o <= frame_q.bytes;
      port_grant_o <= ports_q & port_room_i;
      move_o <= (ports_q & port_room_i) != '0 || (feeds_cell_q && load);

      if (feeds_cell_q) begin
        bank_grant_o <= {3'b0, load} << position_q;
        operands_o <= {slot_d.loaded, slot_index_q};
        job_o <= emit && job_room;
        result_o <= frame_q;
        result_o.sender <= rule.emits;
        result_o.retransmitted <= frame_q.retransmitted && !ask_q;
        result_o.mismatch <= slot_d.mismatch;
        result_o.op <= slot_d.op;
        result_o.element <= slot_d.element;
        result_o.length <= slot_d.length;
        result_o.bytes <= ((slot_d.length + 11'd95) & ~11'd31) | 11'(netfold_map_pkg::TRAILER_BYTES);

        events_o[netfold_map_pkg::COUNT_STORED] <= store;
        events_o[netfold_map_pkg::COUNT_FOLDS] <= emit && store;
        events_o[netfold_map_pkg::COUNT_REPEATS] <= emit && !store;
        events_o[netfold_map_pkg::COUNT_STALE] <= stale;
        events_o[netfold_map_pkg::COUNT_DUPLICATE] <= duplicate;
        events_o[netfold_map_pkg::COUNT_FOLD_QUEUE_FULL] <= emit && !job_room;
      end
      events_o[netfold_map_pkg::COUNT_RECEIVED] <= source_q != FOLDER && !chained;
      events_o[netfold_map_pkg::COUNT_HEARD+:5] <= frame_ok && !chained ? source_mask[4:0] : '0;
      events_o[netfold_map_pkg::COUNT_FORWARDED] <= !frame_q.plain && (ports_q & port_room_i) != '0;
      events_o[netfold_map_pkg::COUNT_SWITCHED] <= frame_q.plain && source_q != FOLDER
          && (ports_q & port_room_i) != '0;
      events_o[netfold_map_pkg::COUNT_CRC] <= frame_q.fault == netfold_pkg::FAULT_CRC;
      events_o[netfold_map_pkg::COUNT_MALFORMED] <= frame_q.fault == netfold_pkg::FAULT_MALFORMED;
      events_o[netfold_map_pkg::COUNT_OVERSIZE] <= frame_q.fault == netfold_pkg::FAULT_OVERSIZE;
      events_o[netfold_map_pkg::COUNT_NO_RULE] <= frame_ok && !frame_q.plain && !rule_hit_q;
      events_o[netfold_map_pkg::COUNT_NO_ROUTE] <= frame_ok && frame_q.plain && ports_q == '0
          && !answers_arp;
      events_o[netfold_map_pkg::COUNT_QUEUE_FULL] <= (ports_q & ~port_room_i) != '0;
    end
    if (!rst_ni) chained_q <= '0;
  end

`ifdef FORMAL
  // The watched slot is checked against a second `netfold_slot_update`, which is fed straight from the
  // table, the rule and the source's head frame, and which never suppresses a repeat.
  netfold_pkg::summary_t head;
  netfold_map_pkg::slot_t expected, written;
  logic [8:0] expected_index;
  logic serving, matched, feeds, feeds_watched, clears_watched, should_store, should_load, may_emit;
  logic should_be_stale, should_be_duplicate;

  assign head = head_of(source_q);
  assign serving = state_q >= READ_RULE && state_q <= DECIDE;
  assign matched = head.fault == netfold_pkg::FAULT_NONE && rule.valid && rule.group == head.group
      && same_sender(rule.sender, head.sender);
  assign expected_index = rule.base | (head.round[8:0] & rule.span);
  assign feeds = matched && rule.store && !head.plain;
  assign feeds_watched = commit && feeds && expected_index == watched;
  assign clears_watched = in_command && command_code_i == netfold_map_pkg::COMMAND_CLEAR_SLOT
      && command_index_i[8:0] == watched;

  netfold_slot_update u_expected (
      .slot_i         (watched_slot),
      .round_delta_i  (head.round - watched_slot.round),
      .now_i,
      .ticket_i       (ticket_q),
      .no_repeat_i    (1'b0),
      .inputs_i       (rule.inputs),
      .position_i     (rule.position),
      .fold_i         (rule.fold),
      .ask_i          (rule.ask),
      .port_i         (source_q),
      .round_i        (head.round),
      .length_i       (head.length),
      .op_i           (head.op),
      .element_i      (head.element),
      .retransmitted_i(head.retransmitted),
      .mismatch_i     (head.mismatch),
      .slot_o         (expected),
      .stale_o        (should_be_stale),
      .duplicate_o    (should_be_duplicate),
      .store_o        (should_store),
      .load_o         (should_load),
      .emit_o         (may_emit)
  );

  // A suppressed repeat leaves the slot unchanged.
  assign written = should_store || emit ? expected : watched_slot;

  always_ff @(posedge clk_i) begin
    if (rst_ni && $past(rst_ni)) begin
      if ($past(feeds_watched)) begin
        assert (watched_slot == $past(written));
        assert (bank_grant_o == $past({3'b0, should_load} << rule.position));
        assert (operands_o == {watched_slot.loaded, watched});
        if ($past(should_store && may_emit && job_room)) assert (job_o);
        if (job_o) begin
          assert ($past(may_emit) && result_o.sender == $past(rule.emits));
          assert (watched_slot.present == $past(rule.inputs));
          assert (watched_slot.round == result_o.round && watched_slot.mismatch == result_o.mismatch);
        end
        cover (job_o);
      end else if ($past(clears_watched)) begin
        assert (watched_slot == '0);
      end else begin
        assert ($stable(watched_slot));
      end

      assert ((take_o != '0) == $past(commit));
      if ($past(commit && !feeds)) assert (bank_grant_o == '0 && (!job_o || $past(answers_arp)));
      if ($past(commit && !head.plain))
        assert (port_grant_o == $past(matched ? rule.ports & allowed & port_room_i : '0));
    end
  end

  always_comb begin
    if (rst_ni) begin
      if (feeds_watched) assert (stale == should_be_stale && duplicate == should_be_duplicate);

      if (in_command) assert (command_i);
      if (serving) begin
        assert (source_q <= FOLDER && (head_valid_i & ~take_o & source_mask) != '0);
        assert (frame_q == head);
      end
      if (serving && state_q != READ_RULE && !chained
          && {head.plain, head.sender[9:0]} == watched_rule_index)
        assert (rule == watched_rule);
      if (state_q == COMPARE || state_q == DECIDE) begin
        assert (rule_hit_q == matched && slot_index_q == expected_index);
        assert ({inputs_q, position_q, fold_q, ask_q}
            == {rule.inputs, rule.position, rule.fold, rule.ask});
        if (expected_index == watched) assert (slot == watched_slot);
      end
      if (state_q == DECIDE) begin
        assert (feeds_cell_q == feeds && slot_q == slot
            && round_delta_q == frame_q.round - slot.round);
        if (!head.plain) assert (ports_q == (matched ? rule.ports & allowed : '0));
        if (head.plain) assert ((ports_q & (frame_ok ? ~allowed : '1)) == '0);
      end
    end
  end
`endif
endmodule
