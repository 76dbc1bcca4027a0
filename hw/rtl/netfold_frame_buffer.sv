// Holds up to eight frames of one source, each with its summary, until the dispatcher takes them.
//
// The writer reserves an entry while `room_o` is high, writes the beats, and pushes the summary. The
// oldest summary waits on `head_o`. `take_i` discards the head frame or, with `move_i`, streams it out:
// the first beat three cycles later, then one beat a cycle with no gap.
module netfold_frame_buffer (
    input logic clk_i,
    input logic rst_ni,

    output logic                   room_o,
    input  logic                   reserve_i,
    input  netfold_pkg::beat_tag_t write_tag_i,
    input  logic [255:0]           write_data_i,
    input  logic                   push_i,
    input  netfold_pkg::summary_t  summary_i,

    output logic                   head_valid_o,
    output netfold_pkg::summary_t  head_o,
    input  logic                   take_i,
    input  logic                   move_i,
    // With `take_i`: leave the frame at the head, to be taken again.
    input  logic                   retain_i,
    output netfold_pkg::beat_tag_t tag_o,
    output logic [255:0]           data_o,

    output logic idle_o
);
  logic [netfold_pkg::SUMMARY_BITS-1:0] summaries_q[8];
  logic [3:0] reserved_q, pushed_q, read_q;
  logic [2:0] write_q;
  logic moving_q, retain_q;
  logic [5:0] index_q, last_index_q;
  // The beat on the RAM's output.
  netfold_pkg::beat_tag_t fetched_tag_q;
  logic [255:0] fetched;

  assign room_o = reserved_q != (read_q ^ 4'd8);
  assign head_valid_o = pushed_q != read_q && !moving_q;
  assign head_o = summaries_q[read_q[2:0]];
  assign idle_o = reserved_q == read_q && !fetched_tag_q.valid && !tag_o.valid;

`ifdef FORMAL
  (* anyconst *) logic [3:0] watched;
  (* anyconst *) logic [5:0] watched_beat;
  logic [255:0] in_ram;
`endif

  netfold_ram u_beats (
`ifdef FORMAL
      .watched_address_i({watched[2:0], watched_beat}),
      .watched_data_o   (in_ram),
`endif
      .clk_i,
      .write_i        (write_tag_i.valid),
      .write_address_i({write_q, write_tag_i.index}),
      .write_data_i,
      .read_i         (moving_q),
      .read_address_i ({read_q[2:0], index_q}),
      .read_data_o    (fetched)
  );

  always_ff @(posedge clk_i) begin
    if (push_i) summaries_q[pushed_q[2:0]] <= summary_i;
    if (fetched_tag_q.valid) data_o <= fetched;
    tag_o <= fetched_tag_q;
    fetched_tag_q <= {moving_q, index_q == last_index_q, index_q};
    if (take_i) begin
      index_q <= '0;
      retain_q <= retain_i;
      last_index_q <= 6'((head_o.bytes - 11'd1) >> 5);
    end else if (moving_q) begin
      index_q <= index_q + 6'd1;
    end

    if (!rst_ni) begin
      reserved_q <= '0;
      pushed_q   <= '0;
      read_q     <= '0;
      write_q    <= '0;
      moving_q   <= 1'b0;
    end else begin
      if (reserve_i) reserved_q <= reserved_q + 4'd1;
      if (push_i) pushed_q <= pushed_q + 4'd1;
      if (write_tag_i.valid && write_tag_i.last) write_q <= write_q + 3'd1;
      if (take_i && move_i) begin
        moving_q <= 1'b1;
      end else if (take_i || (moving_q && index_q == last_index_q)) begin
        moving_q <= 1'b0;
        if (!(take_i ? retain_i : retain_q)) read_q <= read_q + 4'd1;
      end
    end
  end

`ifdef FORMAL
  // Frames are numbered as they are written and as they are removed. The frame numbered `watched` must
  // leave with the summary that was pushed for it, and with beat `watched_beat` as it was written.
  logic [3:0] written_q, taken_q, watched_offset;
  logic [netfold_pkg::SUMMARY_BITS-1:0] watched_summary_q;
  logic [255:0] watched_data_q;
  logic [10:0] moved_bytes_q;
  logic watched_reserved, writes_watched, beat_written_q;

  assign watched_offset = watched - read_q;
  assign watched_reserved = watched_offset < reserved_q - read_q;
  assign writes_watched = write_tag_i.valid && written_q == watched
      && write_tag_i.index == watched_beat;

  always_ff @(posedge clk_i) begin
    if (write_tag_i.valid && write_tag_i.last) written_q <= written_q + 4'd1;
    if (take_i && !retain_i) taken_q <= taken_q + 4'd1;
    if (take_i) moved_bytes_q <= head_o.bytes;
    if (push_i && pushed_q == watched) watched_summary_q <= summary_i;
    if (writes_watched) watched_data_q <= write_data_i;
    beat_written_q <= watched_reserved && (beat_written_q || writes_watched);
    if (!rst_ni) {written_q, taken_q, beat_written_q} <= '0;

    if (rst_ni && $past(rst_ni) && $past(rst_ni, 2) && tag_o.valid) begin
      assert (tag_o.last == ({1'b0, $past(moved_bytes_q)} <= {1'b0, tag_o.index, 5'b0} + 12'd32));
      if ($past(beat_written_q && read_q == watched, 2) && tag_o.index == watched_beat) begin
        assert (data_o == $past(watched_data_q, 2));
        cover (tag_o.index != '0);
      end
    end
  end

  always_comb begin
    if (rst_ni) begin
      if (reserve_i) assume (room_o);
      if (push_i) assume (pushed_q != reserved_q);
      if (write_tag_i.valid) assume (written_q != reserved_q);
      if (take_i) assume (head_valid_o);
      if (take_i && move_i) assume (head_o.bytes != '0);

      assert (head_valid_o == (pushed_q != taken_q && !moving_q));
      assert (room_o == (reserved_q - read_q < 4'd8));
      if (head_valid_o && taken_q == watched) assert (head_o == watched_summary_q);

      assert (reserved_q - read_q <= 4'd8 && pushed_q - read_q <= reserved_q - read_q);
      assert (taken_q == read_q + {3'b0, moving_q && !retain_q} && write_q == written_q[2:0]);
      if (moving_q) begin
        assert (pushed_q != read_q && index_q <= last_index_q && moved_bytes_q != '0);
        assert (last_index_q == 6'((moved_bytes_q - 11'd1) >> 5));
      end
      if (watched_offset < pushed_q - read_q) assert (summaries_q[watched[2:0]] == watched_summary_q);
      if (watched_reserved && beat_written_q)
        assert (in_ram == watched_data_q && written_q - watched <= reserved_q - watched);
    end
  end
`endif
endmodule
