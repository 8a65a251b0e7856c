#include "cursor.h"

#include <algorithm>

#include "errors.h"

namespace ascend {
namespace {

using std::int64_t, std::uint64_t;

constexpr int kQuietIterations = 4096;
constexpr int64_t kMaxStridedSide = 1 << 26;

// Index arithmetic wraps around; whatever is then used as a size or an offset is checked.
int64_t floor_div(int64_t a, int64_t b) {
  if (b == -1) return 0 - uint64_t(a);
  return a / b - (a % b != 0 && (a ^ b) < 0);
}

int64_t floor_mod(int64_t a, int64_t b) { return a - uint64_t(floor_div(a, b)) * b; }

// Stops growing just above kLargest.
int64_t capped_product(int64_t a, int64_t b) {
  int64_t product;
  return __builtin_mul_overflow(a, b, &product) || product > kLargest ? kLargest + 1 : product;
}

// For a step that is a power of two.
int64_t pad(int64_t size, int64_t step) { return (size + step - 1) & -step; }

// Keeps the building of messages out of the code that runs for every instruction.
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Cursor* cursor, auto... parts) {
  cursor->fault(concat(parts...));
}

}  // namespace

Cursor::Cursor(const Kernel& kernel, int core, Kernel::Member member, bool reports_loops)
    : kernel_(&kernel),
      program_(&kernel.programs[member.program]),
      registers_(program_->registers),
      report_period_(reports_loops ? 1 : kQuietIterations),
      until_report_(report_period_) {
  registers_[kCoreRegister] = core;
  registers_[kSubcoreRegister] = member.subcore;
}

Cursor::Event Cursor::next() {
  int64_t* const r = registers_.data();
  const ScalarOp* const steps = program_->steps.data();
  while (true) {
    const auto [kind, out, a, b, c] = steps[step_++];
    bool iterates = false;
    // clang-format off
    switch (kind) {
      case ScalarOp::add: r[out] = uint64_t(r[a]) + r[b]; break;
      case ScalarOp::sub: r[out] = uint64_t(r[a]) - r[b]; break;
      case ScalarOp::mul: r[out] = uint64_t(r[a]) * r[b]; break;
      case ScalarOp::min: r[out] = std::min(r[a], r[b]); break;
      case ScalarOp::max: r[out] = std::max(r[a], r[b]); break;
      case ScalarOp::lt: r[out] = r[a] < r[b]; break;
      case ScalarOp::le: r[out] = r[a] <= r[b]; break;
      case ScalarOp::gt: r[out] = r[a] > r[b]; break;
      case ScalarOp::ge: r[out] = r[a] >= r[b]; break;
      case ScalarOp::eq: r[out] = r[a] == r[b]; break;
      case ScalarOp::ne: r[out] = r[a] != r[b]; break;
      case ScalarOp::both: r[out] = r[a] && r[b]; break;
      case ScalarOp::either: r[out] = r[a] || r[b]; break;
      case ScalarOp::select: r[out] = r[a] ? r[b] : r[c]; break;
      // clang-format on
      case ScalarOp::div:
      case ScalarOp::mod:
        if (r[b] == 0) fail(this, "divides by zero");
        r[out] = kind == ScalarOp::div ? floor_div(r[a], r[b]) : floor_mod(r[a], r[b]);
        break;
      case ScalarOp::unless:
        if (!r[a]) step_ = c;
        break;
      case ScalarOp::loop:
        r[out] = 0;
        iterates = r[a] > 0;
        if (!iterates) step_ = c;
        break;
      case ScalarOp::repeat:
        iterates = ++r[out] < r[a];
        if (iterates) step_ = c;
        break;
      case ScalarOp::acquire:
        if (const Buffer& buffer = kernel_->buffers[b]; r[a] < 0 || r[a] >= buffer.slots) {
          fail(this, "takes slot ", r[a], " of ", buffer.name.c_str(), ", which has ",
               buffer.slots);
        }
        break;
      case ScalarOp::issue:
        resolve(program_->ops[a]);
        return Event::instruction;
      case ScalarOp::read:
        resolve_view(program_->reads[a].from, instruction_.operands[0]);
        r[out] = program_->reads[a].low;
        return Event::read;
      case ScalarOp::stop:
        --step_;
        return Event::end;
    }
    if (iterates && --until_report_ == 0) {
      until_report_ = report_period_;
      return Event::iteration;
    }
  }
}

void Cursor::supply(int64_t value) {
  if (value < read().low || value >= read().high) {
    throw Error(concat(read().what, " is out of range: ", value, " is not in [", read().low, ", ",
                       read().high, "). Kernel ", kernel_->name, " stopped."));
  }
  registers_[last().out] = value;
}

// Whether a body is entered or repeated, the step before its first is the head of the loop.
Cursor::Iteration Cursor::iteration() const {
  return {step_ - 1, registers_[last().out], registers_[last().a]};
}

void Cursor::skip(int64_t iterations) { registers_[last().out] += iterations; }

void Cursor::resolve(const Op& op) {
  const InstructionSpec& spec = *op.spec;
  instruction_.op = &op;
  instruction_.opcode = spec.opcode;
  for (std::size_t i = 0; i < spec.params.size(); ++i) {
    const auto [param, maximum] = spec.params[i];
    const int64_t value = instruction_.params[int(param)] = registers_[op.params[i]];
    if (value < 0 || value > maximum) {
      fail(this, "has ", name_of(param), " = ", value, ", outside 0 to ", maximum);
    }
  }
  int64_t sizes[2 * kMaxOperands];
  for (std::size_t i = 0; i < spec.operands.size(); ++i) {
    const OperandSpec& wanted = spec.operands[i];
    Operand& operand = instruction_.operands[i];
    if (wanted.memory == Memory::GM) {
      resolve_view(op.operands[i], operand);
    } else {
      resolve_tile(op.operands[i], operand, spec.opcode == Opcode::FILLPAD && wanted.writes);
    }
    for (int side : {0, 1}) {
      const int64_t size = sizes[2 * i + side] = side ? operand.cols : operand.rows;
      const int64_t most = wanted.shape[side] == '1' ? 1 : wanted.maxima[side];
      if (size > most) {
        fail(this, "has ", size, side ? " columns in " : " rows in ", wanted.name,
             "; the limit is ", most);
      }
    }
  }
  for (const auto [first, second] : op.ties) {
    if (sizes[first] == sizes[second]) continue;
    const auto shape = [&](int size) {
      return concat(spec.operands[size / 2].name, " is ", sizes[size & ~1], " × ", sizes[size | 1]);
    };
    fail(this, "has shapes that disagree: ", shape(first), " and ", shape(second));
  }
}

void Cursor::resolve_view(const OperandCode& code, Operand& view) const {
  const Tensor& tensor = kernel_->tensors[code.owner];
  const int bytes = itemsize(code.dtype);
  int64_t rows = 1, span = 1;
  for (int i = 0; i < code.rank; ++i) {
    const int64_t size = view.shape[i] = registers_[code.shape[i]];
    if (size < 1) fail(this, "has a view of ", tensor.name.c_str(), " with a size of ", size);
    span += capped_product(size - 1, code.strides[i]);
    if (i + 1 < code.rank) rows = capped_product(rows, size);
  }
  const int64_t offset = registers_[code.offset];
  if (offset < 0 || offset > kLargest || (offset + span) * bytes > tensor.bytes) {
    fail(this, "reaches outside ", tensor.name.c_str(), ": ", span, " elements from element ",
         offset, " of ", tensor.bytes / bytes);
  }
  view.memory = Memory::GM;
  view.dtype = code.dtype;
  view.layout = code.layout;
  view.itemsize = bytes;
  view.block = kBlockBytes / bytes;
  view.address = offset * bytes;
  view.extent = span * bytes;
  view.rows = rows;
  view.cols = view.shape[code.rank - 1];
  view.pitch = code.strides[code.rank - 2];
  view.code = &code;
  if (code.layout == Layout::NC1HWC0) {
    if (view.cols != view.block) fail(this, "has a feature map whose C0 is ", view.cols);
    view.rows = capped_product(view.shape[1], view.shape[2]);
    view.cols = capped_product(view.shape[0], view.shape[3]);
  }
}

// `whole`: the instruction touches all of the capacity.
void Cursor::resolve_tile(const OperandCode& code, Operand& tile, bool whole) const {
  const Buffer& buffer = kernel_->buffers[code.owner];
  int64_t rows = tile.rows = registers_[code.shape[0]];
  int64_t cols = tile.cols = registers_[code.shape[1]];
  const auto most = [&](int side) {
    return code.is_strided ? kMaxStridedSide : code.capacity[side];
  };
  if (rows < 1 || cols < 1 || rows > most(0) || cols > most(1)) {
    fail(this, "has a valid region of ", rows, " × ", cols, " in ", buffer.name.c_str(),
         ", whose capacity is ", code.capacity[0], " × ", code.capacity[1]);
  }
  if (whole) rows = code.capacity[0], cols = code.capacity[1];
  const bool compact = code.memory != Memory::L1;
  const int bytes = itemsize(code.dtype);
  const int block =
      std::max(kBlockBytes / bytes, code.layout == Layout::NZ && compact ? kFractalRows : 0);
  int64_t pitch = 0, elements = 0;
  switch (code.layout) {
    case Layout::DN:
      std::swap(rows, cols);
      [[fallthrough]];
    case Layout::ND:
      pitch = code.capacity[code.layout == Layout::ND];
      elements = (rows - 1) * pitch + cols;
      break;
    case Layout::ZN:
      std::swap(rows, cols);
      [[fallthrough]];
    case Layout::NZ:
      pitch = compact ? pad(rows, kFractalRows) : code.capacity[code.layout == Layout::ZN];
      elements = (pad(cols, block) - block) * pitch + pad(rows, kFractalRows) * block;
      break;
    case Layout::ZZ:
      pitch = pad(cols, block);
      elements = pad(rows, kFractalRows) * pitch;
      break;
    case Layout::NC1HWC0:
      pitch = rows;
      elements = rows * pad(cols, block);
      break;
  }
  const int64_t offset = registers_[code.offset];
  int64_t extent = elements * bytes;
  if (code.is_strided) {
    const int64_t piece = piece_bytes(code.memory), last = (cols * bytes - 1) / piece;
    pitch = code.strides[0] / bytes;
    extent = (rows - 1) * code.strides[0] +
             std::max(last * code.strides[1] + cols * bytes - last * piece, last ? piece : 0);
  }
  if (offset < 0 || offset > buffer.slot_bytes - extent) {
    fail(this, "overflows ", buffer.name.c_str(), ": ", extent, " bytes from byte ", offset, " of ",
         buffer.slot_bytes);
  }
  const int unit = code.is_strided && code.memory == Memory::UB ? bytes : alignment(code.memory);
  if (offset & (unit - 1)) {
    fail(this, "has a tile at byte ", offset, " of ", buffer.name.c_str(),
         ", which is not aligned to ", unit);
  }
  tile.memory = code.memory;
  tile.dtype = code.dtype;
  tile.layout = code.layout;
  tile.itemsize = bytes;
  tile.block = block;
  tile.address = buffer.address + registers_[code.slot] * buffer.slot_bytes + offset;
  tile.extent = extent;
  tile.pitch = pitch;
  tile.code = &code;
}

std::string Cursor::where() const {
  const bool paired = kernel_->group.size() > 1 && program_->unit == "vector";
  std::string text = concat("Kernel ", kernel_->name, ", ");
  if (program_->unit != "core") text += program_->unit + " ";
  text += concat("core ", core(), paired ? concat(".", subcore()) : "", ": ");
  if (step_ == 0 || last().kind != ScalarOp::issue) return text + "the scalar unit";
  const Op& op = program_->ops[last().a];
  return concat(text, op.spec->mnemonic, op.source.empty() ? "" : " at ", op.source);
}

void Cursor::fault(const std::string& reason) const {
  throw KernelError(concat(where(), " ", reason, "."));
}

}  // namespace ascend
