#include "operands.h"

#include <map>
#include <tuple>

#include "coverage.h"

namespace tvm_ascend::kernel {
namespace {

// Tensors lie far apart, and an address this far before one still belongs to it.
constexpr int64_t kReach = int64_t{1} << 34;

struct Buffer {
  Memory memory;
  int64_t address, bytes, room;  // the room is rounded up to the memory's alignment
  std::string position;
  Caller maker;

  std::string Describe() const { return concat("the ", position, " buffer of ", maker.Where()); }
};

struct Usage {
  int64_t ends[ascend::kMemoryCount] = {};
  std::vector<int> biases;
};

std::vector<Buffer> buffers;  // of all blocks, which share those that are alike
PerBlock<Usage> usage;

int64_t AlignmentOf(Memory memory) { return alignment(ascend::Memory(memory)); }

int Intern(Memory memory, int64_t address, int64_t bytes, const char* position) {
  static std::map<std::tuple<Memory, int64_t, int64_t, const char*, int>, int> numbers;
  if (memory == Memory::GM) Fail("the position ", position, " is not supported for a buffer");
  const int64_t room = round_up(bytes, AlignmentOf(memory));
  if (const int64_t capacity = launch.chip.Capacity(memory); address + room > capacity) {
    Fail("the buffer overflows ", NameOf(memory), ": its ", bytes, " bytes follow ", address,
         " others, and ", launch.chip.name, " has ", capacity);
  }
  if (address % AlignmentOf(memory)) {
    Fail("the buffer is misaligned: it starts at byte ", address, " of ", NameOf(memory),
         ", which is no multiple of ", AlignmentOf(memory));
  }
  const auto [entry, is_new] =
      numbers.try_emplace({memory, address, bytes, position, caller.line}, buffers.size());
  if (is_new) buffers.push_back({memory, address, bytes, room, position, caller});
  return entry->second;
}

const Buffer& BufferOf(Place place) {
  if (MemoryOf(place) == Memory::GM) Fail("it needs a LocalTensor, and is given a GlobalTensor");
  return buffers[place.buffer];
}

void RequireWholeBytes(Place place) {
  if (place.type == Type::int4) Fail("int4 is not supported here");
}

Operand Within(Place place, Layout layout, bool is_strided, Sides sides, Sides valid,
               int64_t extent) {
  RequireWholeBytes(place);
  const Buffer& buffer = BufferOf(place);
  if (place.at < 0 || place.at + extent > buffer.room) {
    Fail("it overflows ", buffer.Describe(), ": it touches ", extent, " bytes from byte ", place.at,
         ", and the buffer has ", buffer.bytes);
  }
  if (buffer.memory != Memory::UB) RequireAligned(place, AlignmentOf(buffer.memory), "a tensor");
  const int64_t begin = buffer.address + place.at;
  return {buffer.memory, place.buffer,
          place.type,    layout,
          is_strided,    {sides.rows, sides.cols},
          place.at,      valid.rows,
          valid.cols,    {begin, begin + extent}};
}

}  // namespace

int AddBuffer(Memory memory, int64_t address, int64_t bytes, const char* position) {
  const int number = Intern(memory, address, bytes, position);
  int64_t& end = usage->ends[int(memory)];
  end = std::max(end, address + buffers[number].room);
  if (memory == Memory::BT) usage->biases.push_back(number);
  return number;
}

Place OwnBuffer(Memory memory, int64_t address, int64_t bytes, const char* name, Type type) {
  static std::map<std::tuple<Memory, int64_t, int64_t, const char*>, int> numbers;
  const auto [entry, is_new] = numbers.try_emplace({memory, address, bytes, name});
  if (is_new) entry->second = Intern(memory, address, bytes, name);
  return {entry->second, 0, type};
}

int AddRestOfUb() {
  const int64_t end = launch.chip.Capacity(Memory::UB) - launch.chip.ub_reserved_bytes;
  const int64_t start = BytesInUse(Memory::UB);
  if (start >= end)
    Fail("it overflows UB: it needs room behind the kernel's buffers, which take ", start,
         " bytes");
  return OwnBuffer(Memory::UB, start, end - start, "STACK", Type::uint8).buffer;
}

int64_t BytesInUse(Memory memory) { return usage->ends[int(memory)]; }
int64_t BytesFrom(Place place) { return BufferOf(place).bytes - place.at; }

Place FirstBias() {
  for (const int number : usage->biases) {
    if (buffers[number].address == 0) return {number};
  }
  Fail("the kernel has no buffer at the start of the bias table");
}

Memory MemoryOf(Place place) {
  if (place.buffer == Place::kNowhere) {
    Fail(
        "a tensor has no memory. A GlobalTensor needs SetGlobalBuffer, and a LocalTensor needs "
        "AllocTensor, DeQue or Get");
  }
  return place.buffer == Place::kGlobal ? Memory::GM : buffers.at(place.buffer).memory;
}

void RequireAligned(Place place, int64_t bytes, const char* role) {
  if (place.at % bytes == 0) return;
  Fail(role, " is misaligned: it starts at byte ", place.at, " of ", BufferOf(place).Describe(),
       ", which is no multiple of ", bytes);
}

Operand Rows(Place place, int64_t rows, int64_t cols, int64_t row_stride, int64_t piece_stride) {
  const int64_t piece = piece_bytes(ascend::Memory(MemoryOf(place))),
                bytes = cols * SizeOf(place.type);
  const int64_t last = (bytes - 1) / piece;
  if (piece_stride == kDense || last == 0) piece_stride = piece;
  if (rows == 1) row_stride = 0;
  if (row_stride < 0 || piece_stride < 0) Fail("a stride is negative");
  const int64_t row = std::max(last * piece_stride + bytes - last * piece, last ? piece : 0);
  return Within(place, Layout::ND, true, {row_stride, piece_stride}, {rows, cols},
                (rows - 1) * row_stride + row);
}

Operand Tile(Place place, Layout layout, Sides valid, Sides capacity) {
  const int64_t size = SizeOf(place.type);
  const auto [lines, length] = layout == Layout::ZN ? Sides{valid.cols, valid.rows} : valid;
  const int64_t lanes = MemoryOf(place) == Memory::L0C ? kFractalRows : kBlockBytes / size;
  const int64_t height = round_up(lines, kFractalRows);
  const int64_t pitch = MemoryOf(place) != Memory::L1 ? height
                        : layout == Layout::ZN        ? capacity.cols
                                                      : capacity.rows;
  const int64_t elements = layout == Layout::ND
                               ? (lines - 1) * capacity.cols + length
                               : ((ceil_div(length, lanes) - 1) * pitch + height) * lanes;
  return Within(place, layout, false, capacity, valid, elements * size);
}

const GlobalTensor* TensorAt(int64_t address) {
  const auto& all = launch.tensors;
  const auto next = std::ranges::upper_bound(all, address + kReach, {}, &GlobalTensor::address);
  if (next == all.begin() || address > next[-1].address + next[-1].bytes + kReach) return nullptr;
  return &next[-1];
}

Operand View(Place place, int64_t rows, int64_t cols, int64_t pitch) {
  RequireWholeBytes(place);
  if (MemoryOf(place) != Memory::GM) Fail("it needs a GlobalTensor, and is given a LocalTensor");
  const GlobalTensor* tensor = TensorAt(place.at);
  if (tensor == nullptr) {
    Fail(
        "the GlobalTensor points to none of the operator's tensors. The pointer of an optional "
        "one that was left out is null");
  }
  if (rows == 1) pitch = 0;
  if (pitch < 0) Fail("a stride is negative");
  const int64_t size = SizeOf(place.type), start = place.at - tensor->address;
  const int64_t end = start + ((rows - 1) * pitch + cols) * size;
  if (start < 0 || end > tensor->bytes) {
    const bool is_workspace = !tensor->is_input && !tensor->is_output;
    Fail("it reaches ", start < 0 ? "before the start" : "past the end", " of ", tensor->name,
         ": it touches bytes ", start, " to ", end - 1, ", and the tensor has ", tensor->bytes,
         is_workspace ? " beyond GetLibApiWorkSpaceSize()" : "");
  }
  if (start % size) Fail("it starts within an element of ", tensor->name);
  const int owner = tensor - launch.tensors.data();
  if (place.bypasses_l2) BypassL2(owner);
  return {Memory::GM,   owner,
          place.type,   Layout::ND,
          false,        {pitch, 1},
          start / size, rows,
          cols,         {tensor->address + start, tensor->address + end}};
}

Value DescribeBuffers() {
  std::vector<Value> rows;
  for (const Buffer& buffer : buffers) {
    rows.push_back(List(concat(buffer.position, "@", buffer.maker.line), int(buffer.memory),
                        buffer.address, buffer.room));
  }
  return rows;
}

}  // namespace tvm_ascend::kernel
