// The cube's own calls.
#include "copies.h"

namespace tvm_ascend::kernel {
namespace {

constexpr int64_t kFractalBytes = kFractalRows * kBlockBytes;

// With the unit flag, the chip itself orders a product and the fixpipe's reading of it.
struct State {
  Intervals draining;
};

PerBlock<State> state;

void Require(Place place, Memory memory, const char* role) {
  if (MemoryOf(place) == memory) return;
  Fail(role, " is in ", NameOf(MemoryOf(place)), ", and is supported only in ", NameOf(memory));
}

Operand Matrix(Place place, Layout layout, int64_t rows, int64_t cols) {
  const int64_t step = std::max<int64_t>(kFractalRows, kBlockBytes / SizeOf(place.type));
  return Tile(place, layout, {rows, cols}, {round_up(rows, step), round_up(cols, step)});
}

// Out of L1, the vendor's call first brings them to the fixpipe's buffer.
Place ScalesInFixpipe(Place scales, int64_t count) {
  if (MemoryOf(scales) == Memory::FB) return scales;
  const Place own = OwnBuffer(Memory::FB, 0, ascend::kFbBytes, "SCALES", Type::uint64);
  MoveParameters(own, scales, count);
  return own;
}

}  // namespace

void CopyToFractals(Place target, Place source, ToFractals shape) {
  const auto [rows, cols, pitch, block_stride, row_stride] = shape;
  if (!Runs(MemoryOf(target) == Memory::UB ? Cores::vector : Cores::cube) || rows * cols == 0)
    return;
  const int64_t size = SizeOf(source.type), lanes = kBlockBytes / size,
                blocks = ceil_div(cols, lanes);
  const int64_t height = blocks == 1 ? round_up(rows, kFractalRows) : block_stride;
  if (MemoryOf(target) == Memory::L1 && (row_stride == 1 || rows == 1) && height >= rows &&
      height % kFractalRows == 0) {
    return Emit({Opcode::LOAD_NZ,
                 {Tile(target, Layout::NZ, {rows, cols}, {height, blocks * lanes}),
                  View(source, rows, cols, pitch)}});
  }
  if (cols % lanes) Fail("with these strides, only rows of whole blocks are supported");
  for (int64_t column = 0; column < blocks; ++column) {
    CopyBursts(Shifted(target, column * block_stride * kBlockBytes), source.Plus(column * lanes),
               {rows, kBlockBytes, pitch * size, row_stride * kBlockBytes});
  }
}

void LoadFractals(Place target, Place source, Fractals f) {
  if (!Runs(Cores::cube) || f.count == 0) return;
  Require(source, Memory::L1, "the source");
  if (MemoryOf(target) != Memory::L0A) Require(target, Memory::L0B, "the target");
  const int64_t size = SizeOf(source.type);
  if (f.transposes && !f.in_squares && size != 2)
    Fail("ifTranspose takes only elements of two bytes");
  const int64_t bytes = kFractalBytes * (f.in_squares && size != 2 ? 2 : 1);
  Emit({MemoryOf(target) == Memory::L0A ? Opcode::FRACTALS_A : Opcode::FRACTALS_B,
        {Rows(target, f.count, bytes / size, (f.target_gap + 1) * kFractalBytes,
              (f.fractal_gap + 1) * kFractalBytes),
         Rows(Shifted(source, f.first * bytes), f.count, bytes / size, f.source_stride * bytes)},
        {{Param::transposes, f.transposes}}});
}

void Multiply(Place sums, Place left, Place right, Place bias, Product p) {
  if (!Runs(Cores::cube) || p.m * p.n * p.k == 0) return;
  Require(sums, Memory::L0C, "the result");
  Require(left, Memory::L0A, "the left operand");
  Require(right, Memory::L0B, "the right operand");
  if (p.m == 1)
    Fail("m = 1 is not supported: the chip then reads the left operand as a plain vector");
  if (p.aligns_k && left.type == Type::float32 && round_up(p.k, 8) % kFractalRows) {
    Fail("kDirectionAlign is supported only where it changes nothing");
  }
  Instruction product{p.starts_at_zero ? Opcode::MATMUL
                      : p.takes_bias   ? Opcode::MATMUL_BIAS
                                       : Opcode::MATMUL_ACC,
                      {Matrix(sums, Layout::NZ, p.m, p.n), Matrix(left, Layout::ZZ, p.m, p.k),
                       Matrix(right, Layout::ZN, p.k, p.n)}};
  if (product.opcode == Opcode::MATMUL_BIAS) {
    if (bias.buffer == Place::kNowhere) bias = As(sums.type, FirstBias());
    Require(bias, Memory::BT, "the bias");
    product.operands.push_back(Tile(bias, Layout::ND, {1, p.n}, {1, round_up(p.n, kFractalRows)}));
  }
  if (p.has_unit_flag && state->draining.Overlaps(product.operands[0].span)) {
    Order(Pipe::FIX, Pipe::M);
    state->draining = {};
  }
  Emit(product);
}

void DrainSums(Place target, Place source, Drain d) {
  if (!Runs(Cores::cube) || d.m * d.n == 0) return;
  Require(source, Memory::L0C, "the source");
  Require(target, Memory::GM, "the target");
  if (StoresAtomically()) Fail("an atomic store from the cube is not supported");
  if (d.has_unit_flag) Order(Pipe::M, Pipe::FIX);
  const Place scales = d.scaling == Drain::by_column ? ScalesInFixpipe(d.scales, d.n) : Place();
  const int64_t lanes = std::max<int64_t>(kFractalRows, kBlockBytes / SizeOf(target.type));
  const bool is_whole = d.to_rows && d.source_stride == round_up(d.m, kFractalRows);
  for (int64_t col = 0, cols; col < d.n; col += cols) {
    cols = is_whole ? d.n : std::min<int64_t>(kFractalRows, d.n - col);
    const Place to =
        d.to_rows ? target.Plus(col)
                  : Shifted(target.Plus(col % lanes), col / lanes * d.target_stride * kBlockBytes);
    constexpr Opcode kOpcodes[] = {Opcode::STORE_ACC, Opcode::QUANTIZE_ACC,
                                   Opcode::QUANTIZE_ACC_COLUMNS};
    Instruction drain{kOpcodes[d.scaling],
                      {View(to, d.m, cols, d.to_rows ? d.target_stride : lanes),
                       Matrix(source.Plus(col * d.source_stride), Layout::NZ, d.m, cols)},
                      {{Param::relu, d.relu}, {Param::scale, d.scale % ascend::kLargest}}};
    if (d.scaling == Drain::by_column) {
      drain.operands.push_back(
          Tile(scales.Plus(col), Layout::ND, {1, cols}, {1, round_up(cols, kFractalRows)}));
    }
    if (d.has_unit_flag) state->draining.Add(drain.operands[1].span);
    Emit(drain);
  }
}

}  // namespace tvm_ascend::kernel
