// Drives PLUS's wrapper or, with OPENNIC defined, OpenNIC's for wide.rs, by lines on standard
// input:
//   w ADDRESS VALUE   writes a register       r ADDRESS         prints one
//   f STREAM HEX      queues a frame          g STALLS PERIOD   runs until all is quiet
// In a run, each stream starts a frame at most every PERIOD cycles. Streams 0 and 1 are MACs, which
// cannot be stalled. `g` prints "STREAM CYCLE DESTINATION LENGTH HEX" for each frame that leaves,
// and then "end".

#include <cstring>
#include <deque>
#include <functional>
#include <iostream>
#include <random>
#include <string>
#include <utility>

#include "Vboard.h"

namespace {

struct Stream {
  uint8_t *data, *keep;
  CData &valid, &ready, &last;
  // Of the three above.
  int bit;
  std::function<std::pair<int, int>()> destination_and_length;

  bool get(CData signal) const { return signal >> bit & 1; }
  void set(CData &signal, bool level) const { signal = (signal & ~(1 << bit)) | level << bit; }
};

template <typename Signal> uint8_t *bytes(Signal &signal) {
  return reinterpret_cast<uint8_t *>(&signal);
}

Vboard top;

#define SIGNALS(name, n)                                                                           \
  bytes(top.name##_tdata) + n *kBeat, bytes(top.name##_tkeep) + n *kBeat / 8, top.name##_tvalid,   \
      top.name##_tready, top.name##_tlast, n

#ifdef OPENNIC
constexpr size_t kBeat = 64;
#define STREAM(name, n)                                                                            \
  Stream {                                                                                         \
    SIGNALS(name, n), [] {                                                                         \
      return std::pair<int, int>(top.name##_tuser_dst >> 16 * n & 0xffff,                          \
                                 top.name##_tuser_size >> 16 * n & 0xffff);                        \
    }                                                                                              \
  }
#define AXI(lower, upper) top.s_axil_##lower
Stream ins[] = {STREAM(s_axis_adap_rx_250mhz, 0), STREAM(s_axis_adap_rx_250mhz, 1),
                STREAM(s_axis_qdma_h2c, 0)};
Stream outs[] = {STREAM(m_axis_adap_tx_250mhz, 0), STREAM(m_axis_adap_tx_250mhz, 1),
                 STREAM(m_axis_qdma_c2h, 0)};
CData &not_reset = top.axil_aresetn;
#else
constexpr size_t kBeat = 128;
#define STREAM(name)                                                                               \
  Stream {                                                                                         \
    SIGNALS(name, 0), [] {                                                                         \
      return std::pair<int, int>(top.name##_tuser[0] >> 24, top.name##_tuser[0] & 0xffffff);       \
    }                                                                                              \
  }
#define AXI(lower, upper) top.S1_AXI_##upper
Stream ins[] = {STREAM(s_axis_0), STREAM(s_axis_1), STREAM(s_axis_2)};
Stream outs[] = {STREAM(m_axis_0), STREAM(m_axis_1), STREAM(m_axis_2)};
CData &not_reset = top.axis_resetn;
#endif

// Returns whether the register bus's next edge is the one after this.
bool cycle() {
  bool is_bus_due = true;
#ifdef OPENNIC
  // The bus has half the rate, and is in phase.
  is_bus_due = top.axil_aclk;
  top.axil_aclk = !top.axil_aclk;
#endif
  for (int level : {1, 0}) {
    top.axis_aclk = level;
    top.eval();
  }
  return is_bus_due;
}

void bus_cycle() {
  while (!cycle()) {
  }
}

// Holds `valid` high until the bus has seen `ready`.
void handshake(CData &valid, const CData &ready) {
  valid = 1;
  for (top.eval(); !ready;)
    bus_cycle();
  bus_cycle();
  valid = 0;
}

void offer(Stream &in, const std::string &hex, size_t offset) {
  in.set(in.last, hex.size() <= 2 * (offset + kBeat));
  std::memset(in.keep, 0, kBeat / 8);
  for (size_t i = 0; i < kBeat && 2 * (offset + i) < hex.size(); i++) {
    const auto digit = [&](size_t at) {
      return hex[at] <= '9' ? hex[at] - '0' : hex[at] - 'a' + 10;
    };
    in.data[i] = digit(2 * (offset + i)) << 4 | digit(2 * (offset + i) + 1);
    in.keep[i / 8] |= 1 << i % 8;
  }
}

void append(const Stream &out, std::string &hex) {
  for (size_t i = 0; i < kBeat && (out.keep[i / 8] >> i % 8 & 1); i++)
    for (int shift : {4, 0})
      hex += "0123456789abcdef"[out.data[i] >> shift & 15];
}

void fail(const char *what, int stream) {
  std::cerr << what << ", on stream " << stream << "\n";
  std::exit(1);
}

void run(std::deque<std::string> *queued, bool stalls, int period) {
  std::string leaving[3];
  std::pair<int, int> sidebands[3];
  size_t offsets[3] = {};
  int next_start[3] = {};
  std::minstd_rand random;
  for (int now = 0, quiet = 0; quiet++ < 300; now++) {
    for (int n = 0; n < 3; n++) {
      const bool offers =
          !queued[n].empty() && (offsets[n] || now >= next_start[n]) && (!stalls || random() % 2);
      ins[n].set(ins[n].valid, offers);
      if (offers)
        offer(ins[n], queued[n].front(), offsets[n]);
      outs[n].set(outs[n].ready, !stalls || random() % 4);
    }
    top.eval();
    for (int n = 0; n < 3; n++) {
      const Stream &in = ins[n], &out = outs[n];
      if (in.get(in.valid) && (n < 2 || in.get(in.ready))) {
        if (!in.get(in.ready))
          fail("a MAC was stalled", n);
        quiet = 0;
        next_start[n] = offsets[n] ? next_start[n] : now + period;
        offsets[n] = in.get(in.last) ? 0 : offsets[n] + kBeat;
        if (in.get(in.last))
          queued[n].pop_front();
      }
      if (out.get(out.valid) && out.get(out.ready)) {
        quiet = 0;
        if (leaving[n].empty()) {
          sidebands[n] = out.destination_and_length();
          for (int field : {n, now, sidebands[n].first, sidebands[n].second})
            leaving[n] += std::to_string(field) + " ";
        }
        if (sidebands[n] != out.destination_and_length())
          fail("tuser changed within a frame", n);
        append(out, leaving[n]);
        if (out.get(out.last))
          std::cout << std::exchange(leaving[n], "") << "\n";
      }
    }
    cycle();
  }
  std::cout << "end" << std::endl;
}

} // namespace

int main() {
  for (int i = 0; i < 12; i++) {
    not_reset = i >= 6;
    bus_cycle();
  }
  std::deque<std::string> queued[3];
  char command;
  for (uint32_t number; std::cin >> command >> number; bus_cycle()) {
    if (command == 'w') {
      std::cin >> AXI(wdata, WDATA);
      AXI(awaddr, AWADDR) = 0x10000 + number;
      AXI(wvalid, WVALID) = 1;
      handshake(AXI(awvalid, AWVALID), AXI(awready, AWREADY));
      AXI(wvalid, WVALID) = 0;
      handshake(AXI(bready, BREADY), AXI(bvalid, BVALID));
    } else if (command == 'r') {
      AXI(araddr, ARADDR) = 0x10000 + number;
      handshake(AXI(arvalid, ARVALID), AXI(arready, ARREADY));
      handshake(AXI(rready, RREADY), AXI(rvalid, RVALID));
      std::cout << AXI(rdata, RDATA) << std::endl;
    } else if (command == 'f') {
      std::cin >> queued[number].emplace_back();
    } else {
      int period;
      std::cin >> period;
      run(queued, number != 0, period);
    }
  }
}
