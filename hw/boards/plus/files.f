../netfold_vacant.sv
../wide/netfold_narrow.sv
../wide/netfold_receive_buffer.sv
../wide/netfold_wide_core.sv
../wide/netfold_widen.sv
nf_datapath.sv
