// The core on an UltraScale+ board with wide streams: two for MACs, which are the core's ports 0 and 1, and then one for
// DMA, its port 4. Stream n is slice n of each signal. The MACs are never stalled.
module netfold_wide_core #(
    parameter int WIDTH = 1024,
    // How many of the two MACs the board has.
    parameter int MACS = 2,
    parameter int CLOCK_MHZ = 200
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic [          2:0] rx_valid_i,
    output logic [          2:0] rx_ready_o,
    input  logic [  3*WIDTH-1:0] rx_data_i,
    input  logic [3*WIDTH/8-1:0] rx_keep_i,
    input  logic [          2:0] rx_last_i,

    output logic [          2:0] tx_valid_o,
    input  logic [          2:0] tx_ready_i,
    output logic [  3*WIDTH-1:0] tx_data_o,
    output logic [3*WIDTH/8-1:0] tx_keep_o,
    output logic [          2:0] tx_last_o,
    output logic [     3*11-1:0] tx_bytes_o,

    input  logic [11:0] awaddr_i,
    input  logic        awvalid_i,
    output logic        awready_o,
    input  logic [31:0] wdata_i,
    input  logic        wvalid_i,
    output logic        wready_o,
    output logic        bvalid_o,
    input  logic        bready_i,
    input  logic [11:0] araddr_i,
    input  logic        arvalid_i,
    output logic        arready_o,
    output logic [31:0] rdata_o,
    output logic        rvalid_o,
    input  logic        rready_i
);
  localparam int KEEP = WIDTH / 8;

  logic [4:0] rx_valid, rx_ready, rx_last, tx_valid, tx_ready, tx_last;
  logic [5*256-1:0] rx_data, tx_data;
  logic [5*32-1:0] rx_keep, tx_keep;
  logic [5*11-1:0] tx_bytes;
  logic [1:0] overrun;
  logic unused_idle;

  netfold_core #(
      .ETHERNET  (4'(2 ** MACS - 1)),
      .CLOCK_MHZ (CLOCK_MHZ),
      .BANK_STYLE("ultra")
  ) u_core (
      .rx_valid_i  (rx_valid),
      .rx_ready_o  (rx_ready),
      .rx_data_i   (rx_data),
      .rx_keep_i   (rx_keep),
      .rx_last_i   (rx_last),
      .rx_overrun_i({2'b0, overrun}),
      .tx_valid_o  (tx_valid),
      .tx_ready_i  (tx_ready),
      .tx_data_o   (tx_data),
      .tx_keep_o   (tx_keep),
      .tx_last_o   (tx_last),
      .tx_bytes_o  (tx_bytes),
      .idle_o      (unused_idle),
      .*
  );

  for (genvar n = 0; n < 3; n++) begin : gen_stream
    localparam int PORT = n < 2 ? n : 4;
    logic valid, ready, last;
    logic [WIDTH-1:0] data;
    logic [KEEP-1:0] keep;

    if (n < 2) begin : gen_mac
      assign rx_ready_o[n] = 1'b1;

      netfold_receive_buffer #(
          .WIDTH(WIDTH)
      ) u_buffer (
          .clk_i,
          .rst_ni,
          .valid_i  (rx_valid_i[n]),
          .data_i   (rx_data_i[n*WIDTH+:WIDTH]),
          .keep_i   (rx_keep_i[n*KEEP+:KEEP]),
          .last_i   (rx_last_i[n]),
          .dropped_o(overrun[n]),
          .valid_o  (valid),
          .data_o   (data),
          .keep_o   (keep),
          .last_o   (last),
          .ready_i  (ready)
      );
    end else begin : gen_dma
      assign {valid, data, keep, last} = {rx_valid_i[n], rx_data_i[n*WIDTH+:WIDTH], rx_keep_i[n*KEEP+:KEEP], rx_last_i[n]};
      assign rx_ready_o[n] = ready;
    end

    netfold_narrow #(
        .WIDTH(WIDTH)
    ) u_narrow (
        .clk_i,
        .rst_ni,
        .valid_i(valid),
        .data_i (data),
        .keep_i (keep),
        .last_i (last),
        .ready_o(ready),
        .valid_o(rx_valid[PORT]),
        .data_o (rx_data[PORT*256+:256]),
        .keep_o (rx_keep[PORT*32+:32]),
        .last_o (rx_last[PORT]),
        .ready_i(rx_ready[PORT])
    );
    netfold_widen #(
        .WIDTH(WIDTH)
    ) u_widen (
        .clk_i,
        .rst_ni,
        .valid_i(tx_valid[PORT]),
        .data_i (tx_data[PORT*256+:256]),
        .keep_i (tx_keep[PORT*32+:32]),
        .last_i (tx_last[PORT]),
        .bytes_i(tx_bytes[PORT*11+:11]),
        .ready_o(tx_ready[PORT]),
        .valid_o(tx_valid_o[n]),
        .data_o (tx_data_o[n*WIDTH+:WIDTH]),
        .keep_o (tx_keep_o[n*KEEP+:KEEP]),
        .last_o (tx_last_o[n]),
        .bytes_o(tx_bytes_o[n*11+:11]),
        .ready_i(tx_ready_i[n])
    );
  end

  // The board has no ports 2 and 3.
  logic unused_ports;
  assign {rx_valid[3:2], rx_last[3:2], rx_data[2*256+:512], rx_keep[2*32+:64]} = '0;
  assign tx_ready[3:2] = '1;
  assign unused_ports = ^{
    rx_ready[3:2], tx_valid[3:2], tx_last[3:2], tx_data[2*256+:512], tx_keep[2*32+:64], tx_bytes[2*11+:22]
  };
endmodule
