// Names the source that a bitstream was built from. `hw/boards/netfold.tcl` and the simulator's build define these.
`ifndef NETFOLD_SOURCE
`define NETFOLD_SOURCE 0
`endif
`ifndef NETFOLD_COMMIT
`define NETFOLD_COMMIT 0
`endif
package netfold_source_pkg;
  // What `hw/checksum` prints, and the first eight digits of git's commit. Zero is unknown.
  localparam logic [31:0] SOURCE = `NETFOLD_SOURCE;
  localparam logic [31:0] COMMIT = `NETFOLD_COMMIT;
endpackage
