// Drives PLUS's wrapper for plus.rs, by lines on standard input:
//   w ADDRESS VALUE   writes a register       r ADDRESS    prints one
//   f PORT HEX        queues a frame          g STALLS     runs until all is quiet
// `g` prints "PORT CYCLE TUSER HEX" for each frame that leaves, and then "end".

#include <cstring>
#include <deque>
#include <iostream>
#include <random>
#include <string>

#include "Vnf_datapath.h"

namespace {

constexpr size_t kBeat = 128;

struct Stream {
  VlWide<32> &data;
  VlWide<4> &keep, &user;
  CData &valid, &ready, &last;
};

#define STREAM(name)                                                                               \
  Stream {                                                                                         \
    top.name##_tdata, top.name##_tkeep, top.name##_tuser, top.name##_tvalid, top.name##_tready,    \
        top.name##_tlast                                                                           \
  }

void cycle(Vnf_datapath &top) {
  for (int level : {1, 0}) {
    top.axis_aclk = level;
    top.eval();
  }
}

void offer(Stream &in, const std::string &hex) {
  in.valid = 1;
  in.last = hex.size() <= 2 * kBeat;
  std::memset(in.keep.data(), 0, sizeof in.keep);
  for (size_t i = 0; i < kBeat && 2 * i < hex.size(); i++) {
    reinterpret_cast<uint8_t *>(in.data.data())[i] = std::stoi(hex.substr(2 * i, 2), nullptr, 16);
    in.keep[i / 32] |= 1u << i % 32;
  }
}

void append(const Stream &out, std::string &hex) {
  for (size_t i = 0; i < kBeat && (out.keep[i / 32] >> i % 32 & 1); i++)
    for (int shift : {4, 0})
      hex += "0123456789abcdef"[out.data[i / 4] >> (i % 4 * 8 + shift) & 15];
}

void run(Vnf_datapath &top, std::deque<std::string> *queued, bool stalls) {
  Stream ins[] = {STREAM(s_axis_0), STREAM(s_axis_1), STREAM(s_axis_2)};
  Stream outs[] = {STREAM(m_axis_0), STREAM(m_axis_1), STREAM(m_axis_2)};
  std::string leaving[3];
  std::minstd_rand random;
  for (int now = 0, quiet = 0; quiet++ < 1000; now++) {
    for (int port = 0; port < 3; port++) {
      ins[port].valid = 0;
      if (!queued[port].empty() && (!stalls || random() % 2))
        offer(ins[port], queued[port].front());
      outs[port].ready = !stalls || random() % 4;
    }
    top.eval();
    for (int port = 0; port < 3; port++) {
      if (ins[port].valid && ins[port].ready) {
        quiet = 0;
        if (queued[port].front().erase(0, 2 * kBeat).empty())
          queued[port].pop_front();
      }
      if (outs[port].valid && outs[port].ready) {
        quiet = 0;
        if (leaving[port].empty())
          leaving[port] = std::to_string(port) + " " + std::to_string(now) + " " +
                          std::to_string(outs[port].user[0]) + " ";
        append(outs[port], leaving[port]);
        if (outs[port].last) {
          std::cout << leaving[port] << "\n";
          leaving[port].clear();
        }
      }
    }
    cycle(top);
  }
  std::cout << "end" << std::endl;
}

} // namespace

int main() {
  Vnf_datapath top;
  for (int i = 0; i < 8; i++) {
    top.axis_resetn = i >= 5;
    cycle(top);
  }
  top.S1_AXI_BREADY = top.S1_AXI_RREADY = 1;
  std::deque<std::string> queued[3];
  char command;
  for (uint32_t number; std::cin >> command >> number;) {
    if (command == 'w') {
      std::cin >> top.S1_AXI_WDATA;
      top.S1_AXI_AWADDR = 0x10000 + number;
      for (top.S1_AXI_AWVALID = top.S1_AXI_WVALID = 1; !top.S1_AXI_AWREADY;)
        cycle(top);
      cycle(top);
      for (top.S1_AXI_AWVALID = top.S1_AXI_WVALID = 0; !top.S1_AXI_BVALID;)
        cycle(top);
    } else if (command == 'r') {
      top.S1_AXI_ARADDR = 0x10000 + number;
      for (top.S1_AXI_ARVALID = 1; !top.S1_AXI_RVALID; top.S1_AXI_ARVALID = 0)
        cycle(top);
      std::cout << top.S1_AXI_RDATA << std::endl;
    } else if (command == 'f') {
      std::cin >> queued[number].emplace_back();
    } else {
      run(top, queued, number != 0);
    }
    cycle(top);
  }
}
