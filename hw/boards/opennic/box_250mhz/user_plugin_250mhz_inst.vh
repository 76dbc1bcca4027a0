// The shell includes this file in its module box_250mhz.
if (USE_PHYS_FUNC == 0) begin : gen_no_dma
  $error("netfold needs -use_phys_func 1");
end

logic axil_aresetn;

assign mod_rst_done[15:1] = '1;

generic_reset u_reset (
    .mod_rstn    (mod_rstn[0]),
    .mod_rst_done(mod_rst_done[0]),
    .clk         (axil_aclk),
    .rstn        (axil_aresetn)
);

netfold_opennic #(
    .NUM_PHYS_FUNC(NUM_PHYS_FUNC),
    .NUM_CMAC_PORT(NUM_CMAC_PORT)
) u_netfold (
    .*
);
