// A C interface to the Verilated models. The structs mirror those of ffi.rs.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>

#include "Vnetfold_alu.h"
#include "Vnetfold_sim.h"
#include "Vnetfold_sim___024root.h"
#include "Vnetfold_traced.h"
#include "verilated.h"
#include "verilated_vcd_c.h"

namespace {

template <typename Top> struct Model {
  static VerilatedContext *configure(VerilatedContext *context) {
    // Without this each context starts a thread.
    context->threads(1);
    context->traceEverOn(true);
    return context;
  }

  Model() : top(configure(&context)) {}
  // A model's scopes unregister from the thread's current context, so make that this model's.
  ~Model() { Verilated::threadContextp(&context); }

  void edge(bool clock) {
    top.clk_i = clock;
    top.eval();
  }

  VerilatedContext context;
  Top top;
};

// Verilator writes zeros over all 3 MB of a card's RAM, of which most groups use little. Pages that
// are returned to the kernel still read as zeros, and take no memory until they are written.
void release_zero_pages(void *object, size_t size) {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto start = reinterpret_cast<uintptr_t>(object);
  uintptr_t zeros_start = (start + page - 1) / page * page;
  for (uintptr_t at = zeros_start; at < start + size; at += page) {
    const auto *words = reinterpret_cast<const uint64_t *>(at);
    if (at + page >= start + size ||
        std::any_of(words, words + page / 8, [](uint64_t word) { return word != 0; })) {
      madvise(reinterpret_cast<void *>(zeros_start), at - zeros_start, MADV_DONTNEED);
      zeros_start = at + page;
    }
  }
}

using Alu = Model<Vnetfold_alu>;

struct Inputs {
  uint64_t cycle;
  uint32_t wdata;
  uint16_t awaddr, araddr;
  uint8_t rx_valid, rx_last, tx_ready;
  bool rst_n, write, read;
};

struct Outputs {
  uint32_t rdata, cell, round;
  uint8_t rx_ready, tx_valid, tx_last;
  bool awready, bvalid, arready, rvalid, idle, stored, complete;
};

struct Streams {
  void *rx_data, *rx_keep;
  const void *tx_data, *tx_keep, *tx_user;
};

struct Core {
  virtual ~Core() = default;
  virtual void cycle(const Inputs &in, Outputs &out) = 0;
};

template <typename Top> struct CorePins : Core, Model<Top> {
  explicit CorePins(Streams &streams) {
    auto &top = this->top;
    streams = {top.rx_data_i.data(), top.rx_keep_i.data(), top.tx_data_o.data(),
               top.tx_keep_o.data(), top.tx_user_o.data()};
    top.bready_i = 1;
    top.rready_i = 1;
  }

  void drive(const Inputs &in) {
    auto &top = this->top;
    top.rst_ni = in.rst_n;
    top.rx_valid_i = in.rx_valid;
    top.rx_last_i = in.rx_last;
    top.tx_ready_i = in.tx_ready;
    top.awaddr_i = in.awaddr;
    top.wdata_i = in.wdata;
    top.awvalid_i = in.write;
    top.wvalid_i = in.write;
    top.araddr_i = in.araddr;
    top.arvalid_i = in.read;
  }

  Outputs sample() const {
    const auto &top = this->top;
    return {top.rdata_o,        top.cell_o,        top.round_o,        top.rx_ready_o,
            top.tx_valid_o,     top.tx_last_o,     top.awready_o != 0, top.bvalid_o != 0,
            top.arready_o != 0, top.rvalid_o != 0, top.idle_o != 0,    top.stored_o != 0,
            top.complete_o != 0};
  }
};

struct UntracedCore final : CorePins<Vnetfold_sim> {
  explicit UntracedCore(Streams &streams) : CorePins(streams) {
    release_zero_pages(top.rootp, sizeof *top.rootp);
  }

  void cycle(const Inputs &in, Outputs &out) override {
    drive(in);
    edge(false);
    edge(true);
    out = sample();
  }
};

// Keeps the waveform's text for Rust to write, since Verilator aborts if a write fails.
struct VcdBuffer final : VerilatedVcdFile {
  bool open(const std::string &) override { return true; }
  void close() override {}
  ssize_t write(const char *bytes, ssize_t length) override {
    pending.append(bytes, length);
    return length;
  }

  std::string pending, taken;
};

struct TracedCore final : CorePins<Vnetfold_traced> {
  explicit TracedCore(Streams &streams) : CorePins(streams) { top.trace(&vcd, 99); }

  void cycle(const Inputs &in, Outputs &out) override {
    drive(in);
    for (const bool clock : {false, true}) {
      edge(clock);
      if (vcd.isOpen())
        vcd.dump((in.cycle - origin) * period + (clock ? period / 2 : 0));
    }
    out = sample();
  }

  VcdBuffer text;
  VerilatedVcdC vcd{&text};
  uint64_t origin = 0, period = 0;
};

TracedCore &traced(void *core) { return *static_cast<TracedCore *>(static_cast<Core *>(core)); }

} // namespace

extern "C" {

void *netfold_core_new(void *streams, bool with_waveform) {
  auto &pointers = *static_cast<Streams *>(streams);
  return with_waveform ? static_cast<Core *>(new TracedCore(pointers)) : new UntracedCore(pointers);
}

void netfold_core_free(void *core) { delete static_cast<Core *>(core); }

void netfold_core_cycle(void *core, const void *inputs, void *outputs) {
  static_cast<Core *>(core)->cycle(*static_cast<const Inputs *>(inputs),
                                   *static_cast<Outputs *>(outputs));
}

void netfold_waveform_begin(void *core, uint64_t origin, uint64_t period) {
  auto &card = traced(core);
  card.origin = origin;
  card.period = period;
  card.vcd.open("waveform");
}

// The text stays valid until the next call.
const char *netfold_waveform_take(void *core, size_t *length) {
  auto &card = traced(core);
  card.vcd.flush();
  card.text.taken.clear();
  card.text.taken.swap(card.text.pending);
  *length = card.text.taken.size();
  return card.text.taken.data();
}

void *netfold_alu_new() { return new Alu; }

void netfold_alu_free(void *alu) { delete static_cast<Alu *>(alu); }

void netfold_alu_cycle(void *model, uint8_t op, uint8_t element, const void *a, const void *b,
                       void *result) {
  auto *alu = static_cast<Alu *>(model);
  auto &top = alu->top;
  top.op_i = op;
  top.element_i = element;
  top.a_valid_i = 1;
  top.b_valid_i = 1;
  alu->edge(false);
  alu->edge(true);
  // The beats follow their op by a cycle.
  std::memcpy(top.a_i.data(), a, sizeof top.a_i);
  std::memcpy(top.b_i.data(), b, sizeof top.b_i);
  std::memcpy(result, top.result_o.data(), sizeof top.result_o);
}
}
