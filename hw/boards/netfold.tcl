# Gives Vivado netfold's sources for a board. In a NetFPGA project's script, replace the line that reads
# nf_datapath.v with:
#
#   source /path/to/netfold/hw/boards/netfold.tcl
#   read_netfold sume    ;# or plus

set netfold_boards [file dirname [file normalize [info script]]]

# Writes a copy of netfold_source_pkg.sv that names this source, and returns the copy's path.
proc stamp_netfold {package} {
  global netfold_boards
  if {[catch {exec git -C $netfold_boards rev-parse HEAD} commit]} {
    set commit 0
  }
  set path [file normalize $netfold_boards/../../target/vivado/[file tail $package]]
  file mkdir [file dirname $path]
  set copy [open $path w]
  puts $copy "`define NETFOLD_SOURCE 32'h[exec $netfold_boards/../checksum]"
  puts $copy "`define NETFOLD_COMMIT 32'h[string range $commit 0 7]"
  puts $copy [exec cat $package]
  close $copy
  return $path
}

proc read_netfold {board} {
  global netfold_boards
  foreach list [list $netfold_boards/../core.f $netfold_boards/$board/files.f] {
    set channel [open $list]
    foreach name [split [string trim [read $channel]] "\n"] {
      set path [file normalize [file join [file dirname $list] $name]]
      if {[file tail $path] eq "netfold_source_pkg.sv"} {
        set path [stamp_netfold $path]
      }
      read_verilog -sv [list $path]
    }
    close $channel
  }
}
