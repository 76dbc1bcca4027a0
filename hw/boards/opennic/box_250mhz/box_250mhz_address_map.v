// The shell's build needs this file. netfold has the box's whole address window, so there is nothing to decode.
