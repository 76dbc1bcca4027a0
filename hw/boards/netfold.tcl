# Gives Vivado netfold's nf_datapath. In a NetFPGA project's script, replace the line that reads
# nf_datapath.v with:
#
#   source /path/to/netfold/hw/boards/netfold.tcl
#   read_netfold sume    ;# or plus

set netfold_boards [file dirname [file normalize [info script]]]

proc read_netfold {board} {
  global netfold_boards
  foreach list [list $netfold_boards/../core.f $netfold_boards/$board/files.f] {
    set channel [open $list]
    foreach name [split [string trim [read $channel]] "\n"] {
      read_verilog -sv [list [file normalize [file join [file dirname $list] $name]]]
    }
    close $channel
  }
}
