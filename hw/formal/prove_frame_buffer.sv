// A frame buffer, with any writer and reader that obey its header comment.
//
// `netfold_frame_buffer` has the assumptions, and the assertions that follow one frame through it.
module prove_frame_buffer (
    input logic                   clk_i,
    input logic                   reset_i,
    input logic                   reserve_i,
    input netfold_pkg::beat_tag_t write_tag_i,
    input logic [255:0]           write_data_i,
    input logic                   push_i,
    input netfold_pkg::summary_t  summary_i,
    input logic                   take_i,
    input logic                   move_i,
    input logic                   retain_i
);
  logic rst_n, room, head_valid, idle;
  netfold_pkg::summary_t head;
  netfold_pkg::beat_tag_t tag;
  logic [255:0] unused_data;

  power_on u_power (.clk_i, .reset_i(reset_i), .rst_no(rst_n));

  netfold_frame_buffer u_buffer (
      .rst_ni      (rst_n),
      .room_o      (room),
      .head_valid_o(head_valid),
      .head_o      (head),
      .tag_o       (tag),
      .data_o      (unused_data),
      .idle_o      (idle),
      .*
  );

  always_ff @(posedge clk_i) begin
    if (rst_n && $past(rst_n)) begin
      if ($past(head_valid && !take_i)) assert (head_valid && $stable(head));
      if (idle) assert (room && !head_valid);

      // Beats come only from a move: the first beat three cycles after the move, and the rest with no gap.
      if ($past(rst_n, 2) && $past(rst_n, 3)) begin
        assert (tag.valid == ($past(take_i && move_i, 3) || $past(tag.valid && !tag.last)));
        if (tag.valid) assert (tag.index == ($past(take_i, 3) ? '0 : $past(tag.index) + 6'd1));
      end

      cover (!room);
      cover (tag.valid && tag.last && tag.index == 6'd1 && head_valid);
    end
  end
endmodule
