// One output of the crossbar: copies the next frame of the granted source.
//
// Grant only while `busy_o` is low, in the cycle in which the source is told to move. Beats come out
// one cycle after the source shows them, and `busy_o` falls with the last beat.
module netfold_tap (
    input logic clk_i,
    input logic rst_ni,

    input  logic       grant_i,
    input  logic [2:0] source_i,
    output logic       busy_o,

    input  logic [netfold_pkg::SOURCES*netfold_pkg::BEAT_TAG_BITS-1:0] tags_i,
    input  logic [                       netfold_pkg::SOURCES*256-1:0] data_i,
    output netfold_pkg::beat_tag_t                                     tag_o,
    output logic [                                              255:0] data_o
);
  logic [2:0] source_q;
  netfold_pkg::beat_tag_t tag;

  assign tag = tags_i[source_q*netfold_pkg::BEAT_TAG_BITS+:netfold_pkg::BEAT_TAG_BITS];

  always_ff @(posedge clk_i) begin
    tag_o <= {busy_o && tag.valid, tag.last, tag.index};
    if (busy_o) begin
      for (int s = 0; s < netfold_pkg::SOURCES; s++) begin
        if (source_q == 3'(s)) data_o <= data_i[s*256+:256];
      end
    end
    if (grant_i) source_q <= source_i;
    if (!rst_ni) busy_o <= 1'b0;
    else if (grant_i) busy_o <= 1'b1;
    else if (tag.valid && tag.last) busy_o <= 1'b0;
  end
endmodule
