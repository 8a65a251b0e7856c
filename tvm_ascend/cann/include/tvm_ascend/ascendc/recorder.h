// What the calls of kernel_operator.h come down to. The library behind it lists the instructions
// that each core would run. Nothing in the namespace tvm_ascend is for users' code.
//
// A kernel and that library may be built with different compilers, so only plain types pass here.
#pragma once

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)
namespace tvm_ascend::kernel {

// The user's file and line.
class Site {
 public:
  static constexpr Site Here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return Site(file, line);
  }

  const char* file;
  int line;

 private:  // so that no list in braces is taken for one
  constexpr explicit Site(const char* file, int line) : file(file), line(line) {}
};

// All that is recorded during its life belongs to this call of the user's, unless one is under way.
class Call {
 public:
  Call(Site site, const char* name);
  ~Call();
  Call(const Call&) = delete;
};

// The first ones are in the order of the instruction table's.
// clang-format off
enum class Type : uint8_t {
  int8, uint8, float16, bfloat16, float32, int16, uint16, int32, uint32, int64, uint64, int4
};
// clang-format on
enum class Memory : uint8_t { GM, L1, L0A, L0B, L0C, BT, UB, FB };
enum class Pipe : uint8_t { S, MTE1, MTE2, MTE3, M, V, FIX, ALL };
enum class Combination : uint8_t { sum, max, min, none };
enum class Function : uint8_t { add, sub, mul, div, max, min, sqrt, abs, neg, convert };
enum class Cores : uint8_t { vector, cube, mix, coupled };

constexpr int BitsOf(Type type) {
  constexpr int kBits[] = {8, 8, 16, 16, 32, 16, 16, 32, 32, 64, 64, 4};
  return kBits[static_cast<int>(type)];
}

// The start of a tensor: a byte of a buffer, or an address in global memory.
struct Place {
  static constexpr int kNowhere = -1, kGlobal = -2;

  int buffer = kNowhere;
  int64_t at = 0;
  Type type = Type::uint8;
  bool bypasses_l2 = false;

  constexpr Place Plus(int64_t elements) const {
    return {buffer, at + elements * BitsOf(type) / 8, type, bypasses_l2};
  }
};

// A value that is known now, or one that a register of the scalar unit will hold.
struct Scalar {
  Type type = Type::uint8;
  uint64_t bits = 0;
  int reg = -1;
};

// The launch.

void Run(uint8_t** arguments);  // The kernel's own program defines this one.
int Main(char** words, void (*run)(uint8_t**), char* statics, char* statics_end);
[[noreturn]] void Fault(const char* reason);
void Warning(const char* reason);
uint64_t TilingKey();
int64_t BlockIndex();
int64_t BlockCount();
int64_t SubBlockIndex();
int64_t SubBlockCount();
Cores ThisCore();  // never `mix`
void DeclareCores(Cores cores, bool is_for_this_key);
uint8_t* Workspace();

// Buffers and queues.

int AddBuffer(Memory memory, int64_t address, int64_t bytes, const char* position);
int AddRestOfUb();               // what lies behind the buffers so far
int64_t BytesFrom(Place place);  // to the end of its buffer
int AddQueue(const void* pool, Memory source, Memory target, int depth);
void AddSlot(int queue, int buffer);
int AllocSlot(int queue);
void FreeSlot(int queue, int buffer);
void Enqueue(int queue, int buffer, Memory source, Memory target);
int Dequeue(int queue, int buffer);      // with Place::kNowhere, the oldest
int CountSlots(int queue, bool queued);  // or else the free ones
void AwaitFreedSlots(int queue);
void ClosePool(const void* pool);

// Synchronisation.

void SetFlag(Pipe source, Pipe target, int id);
void WaitFlag(Pipe source, Pipe target, int id);
int FreeFlagId(Pipe source, Pipe target);
void HoldFlagId(Pipe source, Pipe target, int id, bool holds);
void Barrier(Pipe pipe);
void SetCrossCoreFlag(int mode, Pipe pipe, int id);
void WaitCrossCoreFlag(int id);
void SyncAllCores();

// Copies. Sizes and pitches are in bytes.

struct Bursts {
  int64_t count, bytes, source_pitch, target_pitch;
};

struct Padding {
  int64_t left, right;  // in elements
  bool has_value;
  Scalar value;
};

void CopyElements(Place target, Place source, int64_t count);
// The length and the gaps count the path's own unit, which is mostly a block.
void CopyBlocks(Place target, Place source, int64_t count, int64_t length, int64_t source_gap,
                int64_t target_gap);
void CopyBursts(Place target, Place source, Bursts bursts);
// The length counts bytes. So does a gap in global memory; one in UB counts blocks.
void CopyRagged(Place target, Place source, int64_t count, int64_t length, int64_t source_gap,
                int64_t target_gap, Padding padding);
void SetPadValue(Scalar value);
void SetAtomic(Combination combination);
void SetAtomicType(Type type);

// The vector unit.

// The vendor's first `count` elements, or its mask and repeats.
struct Extent {
  enum Kind { counted, leading_lanes, lane_bits, mask_as_set } kind;
  uint64_t low, high;  // the count, or the bits
  int64_t repeats;
};

// Strides count blocks. With none, each repeat follows the last.
struct Strided {
  Place place;
  int64_t block_stride = 1, repeat_stride = -1;
};

struct Setting {
  const char* name;
  int64_t value;
};

// What stands for the address of a local tensor. Bytes may be added to it.
constexpr uint64_t AddressOf(Place place) { return (uint64_t(place.buffer + 1) << 32) + place.at; }

struct BlockList {
  const uint64_t* addresses;  // sixteen
  int64_t repeat_stride;
  bool is_high_half;  // for elements of one byte
};

void SetMaskMode(bool counts);
void SetMask(uint64_t high, uint64_t low);
void SetLeadingLanes(int64_t lanes);
// An instruction of the table whose operands all have an element in each lane.
void Lanewise(const char* opcode, Extent extent, const Strided* operands, int count,
              Scalar scalar = {}, Setting first = {}, Setting second = {});
void Shift(const char* opcode, Extent extent, Strided target, Strided source, int64_t bits,
           bool rounds);
void SetCastScale(Scalar scale);
void CopyLanes(Extent extent, Strided target, Strided source);
void Convert(Extent extent, Strided target, Strided source, const char* rounding);  // null: none
// A target that is nowhere stands for the chip's register of comparisons, and such an `other` for
// the scalar.
void Compare(Extent extent, Place target, Strided source, Strided other, Scalar scalar,
             const char* mode);
void Choose(Extent extent, Strided target, Place bits, bool reuses_bits, Strided source,
            Strided other, Scalar scalar);
// The register of comparisons holds the bits, or else the scalar.
void ChooseByRegister(int64_t repeats, Strided target, Place bits, Strided source, Strided other);
void GetComparison(Place target);
void SetComparison(Place source);
// `group`: the lanes that give one result, or 0 for a repeat. A stride counts a repeat's results.
void Reduce(Extent extent, Combination combination, int group, const char* order, Place target,
            int64_t target_stride, Strided source);
void ReduceAll(Extent extent, Combination combination, bool with_index, Place target,
               Strided source, Place scratch);
void Accumulate(Extent extent, Place target, Place source);
Scalar LastSum(Type type);  // of Accumulate
void Broadcast(Strided target, Place source, int64_t repeats);
void TransposeSquare(Place target, Place source);
void MoveChannels(Place target, Place source, Place scratch, int64_t images, int64_t channels,
                  int64_t pixels, bool to_last);
void TransposeBlocks(Type type, BlockList target, BlockList source, int64_t repeats);
void Gather(Extent extent, Strided target, Place source, int64_t base, Place offsets);
void GatherBlocks(Strided target, Place source, Place offsets, int64_t repeats);
void Sort(Place target, Place scores, Place indices, int64_t repeats);
// There are four lists, of which `valid` has a bit for each.
void Merge(Place target, const Place* lists, const uint16_t* lengths, int valid, int64_t repeats);
int64_t Pick(Place target, Strided source, int pattern, int64_t cols, int64_t repeats);

// The cube.

struct ToFractals {
  int64_t rows, cols, source_pitch, block_stride, row_stride;  // strides count blocks
};

struct Fractals {
  int64_t first, count, source_stride, target_gap, fractal_gap;
  bool transposes, in_squares;
};

struct Product {
  int64_t m, n, k;
  bool starts_at_zero, takes_bias, aligns_k, has_unit_flag;
};

struct Drain {
  int64_t m, n, source_stride, target_stride;
  bool to_rows, relu, has_unit_flag;
  enum Scaling { none, one_scale, by_column } scaling;
  uint64_t scale;
  Place scales;
};

void CopyToFractals(Place target, Place source, ToFractals shape);
void LoadFractals(Place target, Place source, Fractals fractals);
void Multiply(Place sums, Place left, Place right, Place bias, Product product);
void DrainSums(Place target, Place source, Drain drain);

// A part of a Matmul object's work: all the tiles of m × n. Pitches count elements.
struct MatmulJob {
  Place a, b, bias, c;
  int64_t m, n, k, a_pitch, b_pitch, c_pitch, base_m, base_n, base_k;
  bool transposes_a, transposes_b, rows_first;
};

bool ServeMatmuls(bool is_cube_only);  // true on a cube core that has now done its vector cores'
void RunMatmul(const MatmulJob& job, bool waits = true);
void AwaitMatmul();

// Tensors' values in the scalar unit. A register is free once nothing holds it.

[[noreturn]] void NeedValues();
bool IsSecondRecording();
bool IsHeld(int reg);
void Hold(int reg, int change);
Scalar GetValue(Place place);
void SetValue(Place place, Scalar value);
Scalar Compute(Function function, Type result, Scalar first, Scalar second = {});
[[noreturn]] void RefuseValue(int reg, const char* use);

// Printing.

struct Printed {
  enum Kind { integer, real, text, unknown } kind = integer;
  int64_t number = 0;
  double value = 0;
  const char* characters = nullptr;
  Scalar scalar = {};
};

int64_t ShownAddress(const volatile void* pointer);
void Print(const char* format, const Printed* arguments, int count);
[[noreturn]] void FailAssertion(const char* condition, const char* format, const Printed* arguments,
                                int count);
void Dump(Place place, int64_t label, int64_t count);

}  // namespace tvm_ascend::kernel
#pragma GCC visibility pop
