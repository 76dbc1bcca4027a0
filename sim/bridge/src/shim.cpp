// A C interface to the Verilated models. The structs mirror those of ffi.rs.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "Vnetfold_alu.h"
#include "Vnetfold_sim.h"
#include "Vnetfold_sim___024root.h"
#include "verilated.h"

namespace {

template <typename Top> struct Model {
  // Without this each context starts a thread.
  static VerilatedContext *single_threaded(VerilatedContext *context) {
    context->threads(1);
    return context;
  }

  Model() : top(single_threaded(&context)) {}
  // A model's scopes take themselves out of the thread's current context.
  ~Model() { Verilated::threadContextp(&context); }

  void cycle() {
    top.clk_i = 0;
    top.eval();
    top.clk_i = 1;
    top.eval();
  }

  VerilatedContext context;
  Top top;
};

// Verilator writes zeros over all 3 MB of a card's RAM, of which most groups use little. Pages that
// are given back read as zeros still, and take no memory until they are written.
void release_zero_pages(void *object, size_t size) {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto start = reinterpret_cast<uintptr_t>(object);
  uintptr_t run = (start + page - 1) / page * page;
  for (uintptr_t at = run; at < start + size; at += page) {
    const auto *words = reinterpret_cast<const uint64_t *>(at);
    if (at + page >= start + size ||
        std::any_of(words, words + page / 8, [](uint64_t word) { return word != 0; })) {
      madvise(reinterpret_cast<void *>(run), at - run, MADV_DONTNEED);
      run = at + page;
    }
  }
}

using Core = Model<Vnetfold_sim>;
using Alu = Model<Vnetfold_alu>;

struct Inputs {
  uint32_t wdata;
  uint16_t awaddr, araddr;
  uint8_t rx_valid, rx_last, tx_ready;
  bool running, write, read;
};

struct Outputs {
  uint32_t rdata;
  uint8_t rx_ready, tx_valid, tx_last;
  bool awready, bvalid, arready, rvalid, idle;
};

struct Streams {
  void *rx_data, *rx_keep;
  const void *tx_data, *tx_keep, *tx_user;
};

} // namespace

extern "C" {

void *netfold_core_new(void *streams) {
  auto *core = new Core;
  auto &top = core->top;
  *static_cast<Streams *>(streams) = {top.rx_data_i.data(), top.rx_keep_i.data(),
                                      top.tx_data_o.data(), top.tx_keep_o.data(),
                                      top.tx_user_o.data()};
  release_zero_pages(top.rootp, sizeof *top.rootp);
  top.bready_i = 1;
  top.rready_i = 1;
  return core;
}

void netfold_core_free(void *core) { delete static_cast<Core *>(core); }

void netfold_core_cycle(void *model, const void *inputs, void *outputs) {
  auto *core = static_cast<Core *>(model);
  auto &top = core->top;
  const auto &in = *static_cast<const Inputs *>(inputs);
  top.rst_ni = in.running;
  top.rx_valid_i = in.rx_valid;
  top.rx_last_i = in.rx_last;
  top.tx_ready_i = in.tx_ready;
  top.awaddr_i = in.awaddr;
  top.wdata_i = in.wdata;
  top.awvalid_i = in.write;
  top.wvalid_i = in.write;
  top.araddr_i = in.araddr;
  top.arvalid_i = in.read;
  core->cycle();
  *static_cast<Outputs *>(outputs) = {top.rdata_o,        top.rx_ready_o,     top.tx_valid_o,
                                      top.tx_last_o,      top.awready_o != 0, top.bvalid_o != 0,
                                      top.arready_o != 0, top.rvalid_o != 0,  top.idle_o != 0};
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
  std::memcpy(top.a_i.data(), a, sizeof top.a_i);
  std::memcpy(top.b_i.data(), b, sizeof top.b_i);
  alu->cycle();
  std::memcpy(result, top.result_o.data(), sizeof top.result_o);
}
}
