// Decides where each frame goes, by the rule that netfold_lookup offers with it. No other module accesses the slot table.
//
// A frame takes four cycles, and the decision is on the outputs in the next. The dispatcher waits for every crossbar tap
// that a frame needs, so a granted frame never stalls. A port that has no room for a frame loses it. A result instead stays
// in its buffer until each of its ports has room or is stalled, while the other sources are served.
//
// No frame leaves by the port that it came in by, so one rule can carry frames both ways along a tree.
//
// Only frames that the card makes leave by an attached port, and nothing that comes in by one is forwarded, so
// the card cannot close a loop. Such a port's ARP frames are jobs for the folder, as results are.
module netfold_dispatch (
    input logic clk_i,
    input logic rst_ni,

    input logic [31:0] now_i,
    input logic [31:0] hold_off_i,
    input logic [ 4:0] flood_i,
    // No frame goes from one Ethernet port to another.
    input logic        isolated_i,

    input logic [                              3:0] attached_i,
    input logic [netfold_map_pkg::ADDRESS_BITS-3:0] number_i,
    input logic                                     announce_i,

    input  logic                   valid_i,
    output logic                   ready_o,
    input  logic [2:0]             source_i,
    input  netfold_pkg::summary_t  frame_i,
    input  netfold_map_pkg::rule_t rule_i,
    input  logic                   chained_i,

    // The frame that is being served. These hold from two cycles before `port_room_i` is read until the grants.
    output logic [ 2:0] source_o,
    output logic        other_traffic_o,
    output logic [10:0] bytes_o,

    output logic [  netfold_pkg::SOURCES:0] done_o,
    output logic [netfold_pkg::SOURCES-1:0] take_o,
    output logic                            move_o,
    output logic                            retain_o,
    output logic [                     9:0] next_rule_o,

    input  logic [4:0] port_busy_i,
    input  logic [4:0] port_room_i,
    input  logic [4:0] port_stalled_i,
    output logic [4:0] port_grant_o,

    input  logic [3:0]             bank_busy_i,
    output logic [3:0]             bank_grant_o,
    output netfold_pkg::operands_t operands_o,

    input  logic [9:0]            jobs_i,
    output logic                  job_o,
    output netfold_pkg::summary_t result_o,

    input  logic [                           2:0] command_code_i,
    input  logic [                           8:0] command_slot_i,
    input  logic [netfold_map_pkg::RULE_BITS-1:0] command_data_i,
    // Valid with the bit REGISTERS of `done_o`.
    output logic [netfold_map_pkg::RULE_BITS-1:0] command_data_o,

`ifdef FORMAL
    output netfold_pkg::summary_t accepted_o,
`endif

    output logic [netfold_map_pkg::COUNT_OVERRUN-1:0] events_o,
    output logic                                      idle_o
);
  localparam int SOURCES = netfold_pkg::SOURCES;
  localparam int SLOT_BITS = netfold_map_pkg::SLOT_BITS;
  localparam logic [10:0] EMPTY_FRAME_BYTES = 11'(64 + netfold_map_pkg::TRAILER_BYTES);
  localparam logic [4:0] DMA = 5'b10000;

  typedef enum logic [1:0] {
    READ,
    FETCH,
    COMPARE,
    DECIDE
  } state_e;

  // A unicast label names a port of the card, and its sender may use any.
  function automatic logic same_sender(input logic [23:0] a, input logic [23:0] b);
    same_sender = ((a ^ b) & ~(24'({2{a[23]}}) << netfold_map_pkg::LABEL_INDEX_BITS)) == '0;
  endfunction

  state_e state_q;
  logic [SOURCES:0] source_mask;
  netfold_pkg::summary_t frame_q;
  netfold_map_pkg::rule_t rule_q, command_rule;
  netfold_map_pkg::slot_t fetched, slot_q, slot_d;
  logic [8:0] slot_index, slot_index_q;
  // A slot is in its hold-off if it emitted after `hold_off_start_q`, and not after `now_q`.
  logic [31:0] now_q, hold_off_start_q;
  // `ticket_q` counts the jobs given to the folder, and a slot records it when it emits. The slot's job is
  // still queued if the number of jobs from that one on is at most `jobs_i`.
  logic [15:0] ticket_q;
  logic [4:0] ports_q;
  logic chained_q, is_command_q, is_result_q, rule_hit_q, feeds_cell_q, unused_rule;
  logic same_round_q, earlier_round_q, held_off_q, queued_q;
  logic frame_ok, stale, duplicate, store, load, emit;
  logic deferred, blocked, commit, runs_command, sets_slot, job_room;
  // The ports that the frame may leave by.
  logic [4:0] allowed;
  // The attached ports that have yet to announce their address, and the first of them.
  logic [3:0] unannounced_q;
  logic [1:0] announcer;
  logic announces, answers_arp, rule_stores, rule_forwards;

  assign ready_o = state_q == READ;
  assign other_traffic_o = frame_q.plain && !is_result_q;
  assign bytes_o = frame_q.bytes;
  assign next_rule_o = rule_q.next;
  assign source_mask = {{SOURCES{1'b0}}, 1'b1} << source_o;
  assign frame_ok = frame_q.fault == netfold_pkg::FAULT_NONE;
  assign slot_index = source_i == netfold_pkg::REGISTERS ? command_slot_i
      : rule_i.base | (frame_i.round[8:0] & rule_i.span);
  assign deferred = is_result_q && (ports_q & ~port_room_i & ~port_stalled_i) != '0;
  assign blocked = (ports_q & port_busy_i) != '0
      || (feeds_cell_q && load && bank_busy_i[rule_q.position]);
  assign commit = state_q == DECIDE && !is_command_q && !deferred && !blocked;
  assign runs_command = state_q == DECIDE && is_command_q;
  assign sets_slot = command_code_i == netfold_map_pkg::COMMAND_CLEAR_SLOT
      || command_code_i == netfold_map_pkg::COMMAND_WRITE_SLOT;
  assign job_room = jobs_i < 10'(netfold_map_pkg::SLOTS);
  assign allowed = is_result_q ? '1
      : (attached_i & source_mask[3:0]) != '0 ? '0
      : isolated_i && source_mask[3:0] != '0 ? DMA : ~source_mask[4:0] & ~{1'b0, attached_i};
  // A cell of no inputs is a cache of results, which a direct copy must not fill.
  assign rule_stores = rule_q.store && !frame_q.plain && !(rule_q.inputs == '0
      && frame_q.op == netfold_map_pkg::OP_COPY && frame_q.element == netfold_map_pkg::ELEMENT_U8);
  // A rule that asks a cell passes only retransmitted frames on.
  assign rule_forwards = frame_q.retransmitted || !rule_q.ask;
  assign answers_arp = frame_ok && other_traffic_o && frame_q.arp != netfold_pkg::ARP_NONE;
  assign announcer = unannounced_q[0] ? 2'd0 : unannounced_q[1] ? 2'd1 : unannounced_q[2] ? 2'd2 : 2'd3;
  // In this state no frame makes a job, and half the queue leaves room for any that `jobs_i` does not count yet.
  assign announces = unannounced_q != '0 && state_q == READ && jobs_i < 10'(netfold_map_pkg::SLOTS / 2);
  assign command_rule = command_data_i;
  assign unused_rule = ^command_rule;
  assign command_data_o = command_code_i == netfold_map_pkg::COMMAND_READ_RULE ? rule_q
      : command_code_i == netfold_map_pkg::COMMAND_READ_SLOT
      ? {{(netfold_map_pkg::RULE_BITS - SLOT_BITS) {1'b0}}, slot_q} : command_data_i;
  assign idle_o = !job_o && unannounced_q == '0 && !announce_i;

`ifdef FORMAL
  (* anyconst *) logic [8:0] watched;
  netfold_map_pkg::slot_t watched_slot;
`endif

  netfold_ram #(
      .WIDTH(SLOT_BITS),
      .DEPTH(netfold_map_pkg::SLOTS)
  ) u_slots (
`ifdef FORMAL
      .watched_address_i(watched),
      .watched_data_o   (watched_slot),
`endif
      .clk_i,
      .write_i          ((commit && feeds_cell_q) || (runs_command && sets_slot)),
      .write_address_i  (slot_index_q),
      .write_data_i     (!is_command_q ? slot_d
          : command_code_i == netfold_map_pkg::COMMAND_WRITE_SLOT ? command_data_i[SLOT_BITS-1:0] : '0),
      .read_i           (valid_i && ready_o),
      .read_address_i   (slot_index),
      .read_data_o      (fetched)
  );

  netfold_slot_update u_update (
      .slot_i         (slot_q),
      .same_round_i   (same_round_q),
      .earlier_round_i(earlier_round_q),
      .now_i,
      .ticket_i       (ticket_q),
      .no_repeat_i    ((held_off_q && !rule_q.ask) || queued_q),
      .inputs_i       (rule_q.inputs),
      .position_i     (rule_q.position),
      .fold_i         (rule_q.fold),
      .ask_i          (rule_q.ask),
      .port_i         (source_o),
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
      READ: begin
        if (valid_i) begin
          frame_q <= frame_i;
          rule_q <= rule_i;
          {source_o, chained_q, slot_index_q} <= {source_i, chained_i, slot_index};
          is_command_q <= source_i == netfold_pkg::REGISTERS;
          is_result_q <= source_i == netfold_pkg::FOLDER;
          state_q <= FETCH;
        end
      end
      FETCH: begin
        slot_q <= fetched;
        rule_hit_q <= frame_ok && rule_q.valid && rule_q.group == frame_q.group
            && same_sender(rule_q.sender, frame_q.sender);
        now_q <= now_i;
        hold_off_start_q <= now_i - hold_off_i;
        state_q <= COMPARE;
      end
      COMPARE: begin
        same_round_q <= frame_q.round == slot_q.round;
        earlier_round_q <= netfold_pkg::is_before(frame_q.round, slot_q.round);
        // The last comparison allows for a clock that wraps during the hold-off.
        held_off_q <= (slot_q.emitted_at > hold_off_start_q) ^ (slot_q.emitted_at > now_q)
            ^ (hold_off_start_q > now_q);
        queued_q <= jobs_i != '0 && ticket_q - slot_q.ticket <= {6'b0, jobs_i};
        feeds_cell_q <= rule_hit_q && rule_stores;
        if (!frame_q.plain) ports_q <= rule_hit_q && rule_forwards ? rule_q.ports & allowed : '0;
        else if (frame_ok && is_result_q) ports_q <= 5'b1 << frame_q.sender[1:0];
        else if (!frame_ok || (flood_i & source_mask[4:0]) == '0) ports_q <= '0;
        else ports_q <= (rule_hit_q ? rule_q.ports : flood_i) & allowed;
        state_q <= DECIDE;
      end
      default: if (is_command_q || deferred || !blocked) state_q <= READ;
    endcase
    if (!rst_ni) state_q <= READ;
  end

  always_ff @(posedge clk_i) begin
    done_o <= rst_ni && state_q == DECIDE && (is_command_q || deferred || !blocked) ? source_mask : '0;
    take_o <= '0;
    port_grant_o <= '0;
    bank_grant_o <= '0;
    job_o <= 1'b0;
    events_o <= '0;
    if (!rst_ni) ticket_q <= '0;
    else if (job_o) ticket_q <= ticket_q + 16'd1;

    // The job is made ready whether or not it will be given, which keeps the decision off the enables of its registers.
    if (announces || (state_q == DECIDE && frame_q.plain && !is_command_q)) begin
      operands_o <= '0;
      result_o <= '0;
      result_o.plain <= 1'b1;
      result_o.arp <= announces ? netfold_pkg::ARP_PROBE : netfold_pkg::ARP_REPLY;
      result_o.group <= frame_q.group;
      result_o.round <= frame_q.round;
      result_o.sender <= 24'({number_i, announces ? announcer : source_o[1:0]});
      result_o.bytes <= EMPTY_FRAME_BYTES;
    end else if (runs_command) begin
      operands_o <= '0;
      result_o <= '0;
      result_o.group <= command_rule.group;
      result_o.sender <= command_rule.sender;
      result_o.bytes <= EMPTY_FRAME_BYTES;
    end else if (state_q == DECIDE) begin
      operands_o <= {slot_d.loaded, slot_index_q};
      result_o <= frame_q;
      result_o.sender <= rule_q.emits;
      result_o.retransmitted <= frame_q.retransmitted && !rule_q.ask;
      result_o.mismatch <= slot_d.mismatch;
      result_o.op <= slot_d.op;
      result_o.element <= slot_d.element;
      result_o.length <= slot_d.length;
      result_o.bytes <= ((slot_d.length + 11'd95) & ~11'd31) | 11'(netfold_map_pkg::TRAILER_BYTES);
    end
    if (announces || (commit && (feeds_cell_q ? emit : answers_arp))
        || (runs_command && command_code_i == netfold_map_pkg::COMMAND_EMIT))
      job_o <= job_room && rst_ni;

    if (!rst_ni) unannounced_q <= '0;
    else if (announce_i) unannounced_q <= attached_i;
    else if (announces) unannounced_q[announcer] <= 1'b0;

    if (commit && rst_ni) begin
      take_o <= source_mask[SOURCES-1:0];
      retain_o <= rule_hit_q && rule_q.follow;
      port_grant_o <= ports_q & port_room_i;
      move_o <= (ports_q & port_room_i) != '0 || (feeds_cell_q && load);

      if (feeds_cell_q) begin
        bank_grant_o <= {3'b0, load} << rule_q.position;
        events_o[netfold_map_pkg::COUNT_STORED] <= store;
        events_o[netfold_map_pkg::COUNT_FOLDS] <= emit && store;
        events_o[netfold_map_pkg::COUNT_REPEATS] <= emit && !store;
        events_o[netfold_map_pkg::COUNT_STALE] <= stale;
        events_o[netfold_map_pkg::COUNT_DUPLICATE] <= duplicate;
        events_o[netfold_map_pkg::COUNT_FOLD_QUEUE_FULL] <= emit && !job_room;
      end
      events_o[netfold_map_pkg::COUNT_RECEIVED] <= !is_result_q && !chained_q;
      events_o[netfold_map_pkg::COUNT_HEARD+:5] <= frame_ok && !chained_q ? source_mask[4:0] : '0;
      events_o[netfold_map_pkg::COUNT_FORWARDED] <= !frame_q.plain && (ports_q & port_room_i) != '0;
      events_o[netfold_map_pkg::COUNT_SWITCHED] <= other_traffic_o && (ports_q & port_room_i) != '0;
      events_o[netfold_map_pkg::COUNT_CRC] <= frame_q.fault == netfold_pkg::FAULT_CRC;
      events_o[netfold_map_pkg::COUNT_MALFORMED] <= frame_q.fault == netfold_pkg::FAULT_MALFORMED;
      events_o[netfold_map_pkg::COUNT_OVERSIZE] <= frame_q.fault == netfold_pkg::FAULT_OVERSIZE;
      events_o[netfold_map_pkg::COUNT_NO_RULE] <= frame_ok && !frame_q.plain && !rule_hit_q;
      events_o[netfold_map_pkg::COUNT_NO_ROUTE] <= frame_ok && frame_q.plain && ports_q == '0
          && !answers_arp;
      events_o[netfold_map_pkg::COUNT_QUEUE_FULL] <= (ports_q & ~port_room_i) != '0;
    end
  end

`ifdef FORMAL
  // The watched slot is checked against a second `netfold_slot_update`, which is fed straight from the
  // table, the rule and the frame, and which never suppresses a repeat.
  netfold_map_pkg::slot_t expected, written;
  logic matched, feeds, feeds_watched, sets_watched, should_store, should_load, may_emit;
  logic should_be_stale, should_be_duplicate;

  assign accepted_o = frame_q;
  assign matched = frame_ok && rule_q.valid && rule_q.group == frame_q.group
      && same_sender(rule_q.sender, frame_q.sender);
  assign feeds = matched && rule_stores;
  assign feeds_watched = commit && feeds && slot_index_q == watched;
  assign sets_watched = runs_command && sets_slot && slot_index_q == watched;

  netfold_slot_update u_expected (
      .slot_i         (watched_slot),
      .same_round_i   (frame_q.round == watched_slot.round),
      .earlier_round_i(netfold_pkg::is_before(frame_q.round, watched_slot.round)),
      .now_i,
      .ticket_i       (ticket_q),
      .no_repeat_i    (1'b0),
      .inputs_i       (rule_q.inputs),
      .position_i     (rule_q.position),
      .fold_i         (rule_q.fold),
      .ask_i          (rule_q.ask),
      .port_i         (source_o),
      .round_i        (frame_q.round),
      .length_i       (frame_q.length),
      .op_i           (frame_q.op),
      .element_i      (frame_q.element),
      .retransmitted_i(frame_q.retransmitted),
      .mismatch_i     (frame_q.mismatch),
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
        assert (bank_grant_o == $past({3'b0, should_load} << rule_q.position));
        assert (operands_o == {watched_slot.loaded, watched});
        if ($past(should_store && may_emit && job_room)) assert (job_o);
        if (job_o) begin
          assert ($past(may_emit) && result_o.sender == rule_q.emits);
          assert (watched_slot.present == rule_q.inputs);
          assert (watched_slot.round == result_o.round && watched_slot.mismatch == result_o.mismatch);
        end
        cover (job_o);
      end else if ($past(sets_watched)) begin
        if ($past(command_code_i) == netfold_map_pkg::COMMAND_CLEAR_SLOT) assert (watched_slot == '0);
      end else begin
        assert ($stable(watched_slot));
      end

      assert ((take_o != '0) == $past(commit));
      if ($past(commit && !feeds)) assert (bank_grant_o == '0 && (!job_o || $past(answers_arp)));
      if ($past(commit && !frame_q.plain))
        assert (port_grant_o == (matched && rule_forwards ? rule_q.ports & allowed & $past(port_room_i) : '0));
    end
  end

  always_comb begin
    if (rst_ni) begin
      if (feeds_watched) assert (stale == should_be_stale && duplicate == should_be_duplicate);

      if (state_q != READ) begin
        assert (source_o <= netfold_pkg::REGISTERS);
        assert (is_command_q == (source_o == netfold_pkg::REGISTERS));
        assert (is_result_q == (source_o == netfold_pkg::FOLDER));
        if (!is_command_q) assert (slot_index_q == (rule_q.base | (frame_q.round[8:0] & rule_q.span)));
        if (slot_index_q == watched) assert ((state_q == FETCH ? fetched : slot_q) == watched_slot);
      end
      if (state_q == COMPARE || state_q == DECIDE) assert (rule_hit_q == matched);
      if (state_q == DECIDE) begin
        assert (feeds_cell_q == feeds && same_round_q == (frame_q.round == slot_q.round));
        assert (earlier_round_q == netfold_pkg::is_before(frame_q.round, slot_q.round));
        if (!frame_q.plain) assert (ports_q == (matched && rule_forwards ? rule_q.ports & allowed : '0));
        if (frame_q.plain) assert ((ports_q & (frame_ok ? ~allowed : '1)) == '0);
      end
    end
  end
`endif
endmodule
