# The OpenNIC shell's build sources this file when it is given this folder as its -user_plugin.
source ../netfold.tcl
read_netfold opennic
