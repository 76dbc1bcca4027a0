#![no_main]

netfold_fuzz::libfuzzer!(openflow);
