#include "costs.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "errors.h"
#include "footprint.h"

namespace ascend::timing {
namespace {

using std::int64_t, std::uint64_t;

constexpr int64_t kFractalBytes = kFractalRows * kBlockBytes;
// Neighbouring bursts that share a piece find it in L2, which bounds the waste in memory.
constexpr double kMaxOverfetch = 2;
constexpr Transfer kOnCore{-1, false, 0, 0, 0, 0, 0};

// The mean traffic of a burst whose address is known to be a multiple of `alignment`.
double traffic_of(int64_t burst, int64_t alignment) {
  if (alignment >= kMinBurstBytes) return round_up(burst, kMinBurstBytes);
  const int64_t piece =
      std::clamp<int64_t>(std::bit_ceil(uint64_t(burst)), kMinBurstBytes, kMaxBurstBytes);
  return round_up(burst, alignment) + piece - alignment;
}

uint64_t window_of(int tensor, const Footprint& footprint) {
  uint64_t key = tensor + 1;
  for (const int64_t part : {footprint.begin, footprint.end, footprint.run}) {
    key = (std::rotl(key, 29) ^ part) * 0x9E3779B97F4A7C15;
  }
  return key;
}

// `longest_burst`: what the tile's side can take in one piece. `rate`: the core's bytes per cycle.
Cost copy(const Operand& view, bool writes, int64_t longest_burst, double rate, double miss_rate,
          const Constants& c) {
  const Footprint footprint = footprint_of(view);
  const int64_t burst = std::min(footprint.run, longest_burst);
  const double bytes = view.bytes(), runs = bytes / footprint.run, bursts = bytes / burst;
  int64_t offsets = footprint.begin | kMaxBurstBytes;
  for (int i = 0; i < footprint.rank; ++i) offsets |= footprint.dimensions[i].stride;
  const auto alignment = [](int64_t bits) { return bits & -bits; };
  const double traffic =
      traffic_of(burst, alignment(burst < footprint.run ? offsets | burst : offsets));
  const double requested = bursts * std::max<double>(traffic, kRequestBytes);
  const double fetched = std::min({runs * traffic_of(footprint.run, alignment(offsets)),
                                   kMaxOverfetch * bytes, double(view.extent + kMaxBurstBytes)});
  // The engine takes bursts at one stride; the scalar unit loops over further dimensions.
  const int inner = burst < footprint.run ? 0 : 1;
  double copies = 1;
  for (int i = inner; i < footprint.rank; ++i) copies *= footprint.dimensions[i].count;
  const double least =
      copies * c.copy_cycles + (burst % kBlockBytes ? bursts * c.ragged_row_cycles : 0);
  const int tensor = view.code->owner;
  return {copies * c.issue_cycles,
          std::max(least, requested / rate),
          writes ? c.write_latency : c.read_latency,
          {tensor, writes, window_of(tensor, footprint), bytes, requested,
           std::max(fetched, bytes) + runs * c.memory_burst_bytes,
           std::max(least, requested / std::min(rate, miss_rate))}};
}

// Rows that touch in the tile can move as one burst.
int64_t longest_burst(const Operand& tile) {
  const bool dense = tile.layout == Layout::NC1HWC0 || tile.pitch == tile.cols;
  return dense ? tile.bytes() : tile.cols * tile.itemsize;
}

Cost store_accumulator(const Operand& view, const Operand& tile, const Constants& c) {
  const int64_t burst = view.layout == Layout::NC1HWC0 ? tile.rows * kBlockBytes : view.bytes();
  Cost cost = copy(view, true, burst, c.l0c_to_gm, c.l0c_to_gm, c);
  const double read = tile.rows * round_up(tile.cols, kFractalRows) * tile.itemsize;
  cost.cycles = std::max({cost.cycles, read / c.l0c_read, c.fixpipe_cycles});
  return cost;
}

// The mean cycles for one fractal, whose 16 pixels may come from several rows of the map.
double img2col_cycles(const Instruction& in, const Constants& c) {
  constexpr double kSlowest = kFractalRows;  // a pixel a cycle
  const auto p = [&](Param name) { return in.param(name); };
  const int64_t stride = std::max<int64_t>(p(Param::stride_w), 1);
  if (stride > 8 || !std::has_single_bit(uint64_t(stride))) return kSlowest;
  const int64_t reach = (p(Param::kernel_w) - 1) * p(Param::dilation_w) + 1;
  const int64_t padded = p(Param::width) + p(Param::pad_left) + p(Param::pad_right);
  const int64_t width = std::max<int64_t>((padded - reach) / stride + 1, 1);
  const double breaks = double(kFractalRows - std::gcd(width, kFractalRows)) / width;
  const double within_a_row = stride * kFractalBytes / c.l1_to_l0a;
  return std::min(within_a_row + breaks + std::min(breaks, 1.0), kSlowest);
}

}  // namespace

Constants::Constants(const Soc& soc) : clock_mhz(soc.clock_mhz) {
  const auto amount = [&](std::string_view name) {
    const double value = soc.constant(name);
    if (!(value >= 0)) throw Error(concat(soc.name, ": the timing constant '", name, "' is < 0."));
    return value;
  };
  const auto rate = [&](std::string_view name) {
    const double value = amount(name);
    if (value == 0) throw Error(concat(soc.name, ": the timing constant '", name, "' is 0."));
    return value;
  };
  launch_us = amount("launch_us");
  launch_us_per_core = amount("launch_us_per_core");
  setup_cycles = amount("setup_cycles");
  issue_cycles = amount("issue_cycles");
  flag_issue_cycles = amount("flag_issue_cycles");
  arithmetic_cycles = amount("arithmetic_cycles");
  memory_read_rate = rate("memory_read_gb_s") * 1e3 / clock_mhz;
  memory_write_rate = rate("memory_write_gb_s") * 1e3 / clock_mhz;
  l2_read_rate = rate("l2_read_rate") * soc.cube_cores;
  l2_write_rate = rate("l2_write_rate") * soc.cube_cores;
  l2_capacity = amount("l2_usable_share") * soc.l2_bytes;
  memory_burst_bytes = amount("memory_burst_bytes");
  read_latency = amount("read_latency");
  miss_latency = amount("miss_latency");
  first_miss_latency = amount("first_miss_latency");
  write_latency = amount("write_latency");
  copy_cycles = amount("copy_cycles");
  ragged_row_cycles = amount("ragged_row_cycles");
  gm_to_l1 = rate("gm_to_l1_rate");
  gm_to_nz = rate("gm_to_nz_rate");
  gm_to_ub = rate("gm_to_ub_rate");
  ub_to_gm = rate("ub_to_gm_rate");
  l0c_to_gm = rate("l0c_to_gm_rate");
  cube_miss_rate = rate("cube_miss_rate");
  vector_miss_rate = rate("vector_miss_rate");
  l0c_read = rate("l0c_read_rate");
  fixpipe_cycles = amount("fixpipe_cycles");
  l1_to_l0a = rate("l1_to_l0a_rate");
  l1_to_l0b = rate("l1_to_l0b_rate");
  l1_to_bt = rate("l1_to_bt_rate");
  ub_to_l1 = rate("ub_to_l1_rate");
  l0c_to_ub = rate("l0c_to_ub_rate");
  start_cycles = amount("start_cycles");
  mte1_latency = amount("mte1_latency");
  cube_latency = amount("cube_latency");
  vector_latency = amount("vector_latency");
  vector_min_cycles = amount("vector_min_cycles");
  slow_elements = rate("transcendental_elements");
  divide_cycles = amount("divide_cycles");
  reduce_cycles = amount("reduce_cycles");
  float32_sum_cycles = amount("float32_sum_cycles");
  gather_elements = rate("gather_elements");
}

Cost cost_of(const Instruction& in, const Constants& c) {
  // From one measurement, of the vendor's tutorial that adds on the scalar unit.
  constexpr double kScalarLoadCycles = 7;
  const Operand &dst = in.operands[0], &src = in.operands[1];
  const auto on_core = [&](double cycles, double latency) {
    return Cost{c.issue_cycles, c.start_cycles + cycles, latency, kOnCore};
  };
  switch (in.opcode) {
    case Opcode::LOAD_UB:
    case Opcode::LOAD_PADDED:
      return copy(src, false, longest_burst(dst), c.gm_to_ub, c.vector_miss_rate, c);
    case Opcode::LOAD_L1:
    case Opcode::LOAD_MAP:
      return copy(src, false, longest_burst(dst), c.gm_to_l1, c.cube_miss_rate, c);
    case Opcode::LOAD_NZ:  // converting slows misses as much as hits
      return copy(src, false, dst.cols * dst.itemsize, c.gm_to_nz,
                  c.cube_miss_rate * c.gm_to_nz / c.gm_to_l1, c);
    case Opcode::STORE_UB:
    case Opcode::STORE_ATOMIC:
      return copy(dst, true, longest_burst(src), c.ub_to_gm, c.ub_to_gm, c);
    case Opcode::STORE_ACC:
    case Opcode::STORE_ACC_SCALED:
    case Opcode::QUANTIZE_ACC:
    case Opcode::QUANTIZE_ACC_COLUMNS:
      return store_accumulator(dst, src, c);
    case Opcode::EXTRACT_A:
      return on_core(dst.extent / c.l1_to_l0a, c.mte1_latency);
    case Opcode::EXTRACT_B:
      return on_core(dst.extent / c.l1_to_l0b, c.mte1_latency);
    case Opcode::FRACTALS_A:
      return on_core(dst.bytes() / c.l1_to_l0a, c.mte1_latency);
    case Opcode::FRACTALS_B:
      return on_core(dst.bytes() / c.l1_to_l0b, c.mte1_latency);
    case Opcode::IMG2COL:
      return on_core(dst.extent / kFractalBytes * img2col_cycles(in, c), c.mte1_latency);
    case Opcode::MOVE_BIAS:
    case Opcode::MOVE_SCALES:
      return on_core(src.bytes() / c.l1_to_bt, c.mte1_latency);
    case Opcode::MOVE_ACC_V:
    case Opcode::MOVE_ACC_FIX:
    case Opcode::MOVE_ACC_V_SCALED:
    case Opcode::MOVE_ACC_FIX_SCALED:
      return on_core(src.extent / c.l0c_to_ub, c.vector_latency);
    case Opcode::MOVE_UB_L1:
      return on_core(src.rows * round_up(src.cols * src.itemsize, kBlockBytes) / c.ub_to_l1,
                     c.mte1_latency);
    case Opcode::MATMUL:
    case Opcode::MATMUL_ACC:
    case Opcode::MATMUL_BIAS: {
      const int64_t fractals = ceil_div(dst.rows, kFractalRows) * ceil_div(dst.cols, kFractalRows);
      return on_core(fractals * ceil_div(src.cols, cube_depth(src.dtype)), c.cube_latency);
    }
    case Opcode::GET_GM:
    case Opcode::PUT_GM:
      return cost_of_load(dst, c);
    case Opcode::GET_UB:
      return {c.issue_cycles, kScalarLoadCycles, 0, kOnCore};
    case Opcode::PUT_UB:
    case Opcode::SET_REGISTER:
    case Opcode::COMPUTE:
      return {c.issue_cycles, 0, 0, kOnCore};
    case Opcode::PRINT:
    case Opcode::PRINT_REGISTER:
    case Opcode::DUMP_UB:
    case Opcode::DUMP_GM:
      return {0, 0, 0, kOnCore};
    case Opcode::SYNC_ALL:  // a guess: as far as to L2 and back
      return {c.issue_cycles, c.write_latency + c.read_latency, 0, kOnCore};
    default: {
      Cost cost = cost_of_vector(in, c);
      cost.transfer = kOnCore;
      return cost;
    }
  }
}

// The scalar unit's data cache fetches a line, and so serves the loads that follow within it.
Cost cost_of_load(const Operand& source, const Constants& c) {
  constexpr int64_t kLineBytes = 64;
  const double share = double(source.itemsize) / kLineBytes;
  return {c.issue_cycles, c.issue_cycles + share * (c.read_latency + c.miss_latency), 0, kOnCore};
}

}  // namespace ascend::timing
