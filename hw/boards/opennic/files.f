../wide/netfold_narrow.sv
../wide/netfold_receive_buffer.sv
../wide/netfold_wide_core.sv
../wide/netfold_widen.sv
netfold_register_bridge.sv
netfold_opennic.sv
