../netfold_vacant.sv
netfold_narrow.sv
netfold_widen.sv
nf_datapath.sv
