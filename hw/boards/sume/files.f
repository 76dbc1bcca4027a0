../netfold_vacant.sv
nf_datapath.sv
