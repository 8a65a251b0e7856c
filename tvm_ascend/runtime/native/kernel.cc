#include "kernel.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <tuple>

#include "errors.h"
#include "json.h"

namespace ascend {
namespace {

// In the order of ScalarOp::Kind.
constexpr std::string_view kOperators[] = {"add", "sub", "mul", "div",   "mod", "min",
                                           "max", "lt",  "le",  "gt",    "ge",  "eq",
                                           "ne",  "and", "or",  "select"};
constexpr std::string_view kRoles[] = {"input", "output", "workspace"};
constexpr std::string_view kUnits[] = {"cube", "vector", "core"};
constexpr std::int64_t kMaxSide = 1 << 26;

int position(std::span<const std::string_view> names, const Json& json, std::string_view what) {
  const std::string& word = json.string();
  const auto same = [](unsigned char a, unsigned char b) { return tolower(a) == tolower(b); };
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (std::ranges::equal(names[i], word, same)) return i;
  }
  throw Error(concat("there is no ", what, " '", word, "'"));
}

template <typename Enum>
Enum member(const Json& json, std::string_view what) {
  return static_cast<Enum>(position(names(Enum{}), json, what));
}

const Json::Array& list(const Json& json, std::size_t length) {
  if (json.array().size() != length) throw Error(concat("expected a list of ", length));
  return json.array();
}

int number_in(const Json& json, const auto& items) {
  return json.integer(0, std::ssize(items) - 1);
}

std::vector<Op::Tie> ties_of(const InstructionSpec& spec) {
  std::vector<Op::Tie> ties;
  std::map<char, std::uint8_t> first;
  for (std::uint8_t size = 0; size < 2 * spec.operands.size(); ++size) {
    const char letter = spec.operands[size / 2].shape[size % 2];
    if (!std::isalpha(letter)) continue;
    const auto [known, is_new] = first.emplace(letter, size);
    if (!is_new) ties.push_back({known->second, size});
  }
  return ties;
}

class Assembler {
 public:
  explicit Assembler(const Kernel& kernel) : kernel_(kernel) {}

  Program assemble(const Json& json) && {
    program_.unit = kUnits[position(kUnits, json["unit"], "unit")];
    Scope scope;
    scope.variables = {{0, fresh()}, {1, fresh()}};
    for (const std::int64_t size : kernel_.sizes) {
      const Register number = fresh(size);
      scope.variables[number] = number;
    }
    body(json["body"], scope);
    emit({ScalarOp::stop});
    return std::move(program_);
  }

 private:
  // What is known from here to the end of a body.
  struct Scope {
    std::map<std::int64_t, Register> variables;
    std::map<int, Register> slots;
    std::map<std::tuple<int, Register, Register, Register>, Register> computed;
  };

  Register fresh(std::int64_t value = 0) {
    program_.registers.push_back(value);
    return program_.registers.size() - 1;
  }

  Register constant(std::int64_t value) {
    const auto known = constants_.find(value);
    return known != constants_.end() ? known->second : constants_[value] = fresh(value);
  }

  int emit(ScalarOp step) {
    program_.steps.push_back(step);
    return program_.steps.size() - 1;
  }

  void land_here(int jump) { program_.steps[jump].c = program_.steps.size(); }

  Register index(const Json& json, Scope& scope) {
    if (!json.is<Json::Array>()) return constant(json.integer());
    if (json.array().empty()) throw Error("an index expression is empty");
    if (json.array()[0].string() == "var") {
      const std::int64_t number = list(json, 2)[1].integer();
      if (!scope.variables.contains(number)) throw Error(concat("variable ", number, " is unset"));
      return scope.variables[number];
    }
    const auto kind =
        static_cast<ScalarOp::Kind>(position(kOperators, json.array()[0], "operator"));
    const Json::Array& parts = list(json, kind == ScalarOp::select ? 4 : 3);
    const Register a = index(parts[1], scope), b = index(parts[2], scope);
    const Register c = kind == ScalarOp::select ? index(parts[3], scope) : 0;
    const auto [known, is_new] = scope.computed.emplace(std::tuple{kind, a, b, c}, 0);
    if (is_new) emit({kind, known->second = fresh(), a, b, c});
    return known->second;
  }

  void body(const Json& statements, Scope scope) {
    for (const Json& json : statements.array()) statement(json, scope);
  }

  void statement(const Json& json, Scope& scope) {
    if (json.find("op")) {
      program_.ops.push_back(op(json, scope));
      emit({ScalarOp::issue, 0, int(program_.ops.size() - 1)});
    } else if (const Json* variable = json.find("let")) {
      const Register value = index(json["value"], scope);
      scope.variables[variable->integer()] = value;
    } else if (const Json* variable = json.find("loop")) {
      const Register extent = index(json["extent"], scope), counter = fresh();
      const int head = emit({ScalarOp::loop, counter, extent});
      Scope inner = scope;
      inner.variables[variable->integer()] = counter;
      body(json["body"], std::move(inner));
      emit({ScalarOp::repeat, counter, extent, 0, head + 1});
      land_here(head);
    } else if (const Json* condition = json.find("when")) {
      const int head = emit({ScalarOp::unless, 0, index(*condition, scope)});
      body(json["body"], scope);
      land_here(head);
    } else if (const Json* number = json.find("acquire")) {
      const int buffer = number_in(*number, kernel_.buffers);
      scope.slots[buffer] = index(json["slot"], scope);
      emit({ScalarOp::acquire, 0, scope.slots[buffer], buffer});
    } else {
      const std::int64_t target = json["read"].integer();
      const OperandCode from = view(json["from"], scope);
      if (name_of(from.dtype).find("int") == std::string_view::npos) {
        throw KernelError(concat("the scalar unit cannot read ", name_of(from.dtype)));
      }
      program_.reads.push_back(
          {from, json["low"].integer(), json["high"].integer(), json["what"].string()});
      emit({ScalarOp::read, scope.variables[target] = fresh(), int(program_.reads.size() - 1)});
    }
  }

  Op op(const Json& json, Scope& scope) {
    const InstructionSpec& spec = spec_of(member<Opcode>(json["op"], "instruction"));
    Op op{&spec, {}, {}, ties_of(spec), 0, {}};
    if (const Json* source = json.find("source")) op.source = source->string();
    if (const Json* text = json.find("text")) op.text = text->string();
    if (const Json* number = json.find("register")) {
      op.scalar_register = number->integer(0, kScalarRegisters - 1);
    } else if (spec.takes_scalar) {
      op.scalar = json["scalar"].integer(0, UINT32_MAX);
    }
    if (const Json* lanes = json.find("lanes")) {
      op.lanes.emplace();
      for (const Json& lane : lanes->array()) op.lanes->set(lane.integer(0, op.lanes->size() - 1));
    }
    for (const ParamSpec& param : spec.params) {
      op.params.push_back(index(json["params"][name_of(param.param)], scope));
    }
    const auto refuse = [&](const auto&... reason) {
      throw KernelError(
          concat(spec.mnemonic, op.source.empty() ? "" : " at ", op.source, reason...));
    };
    std::uint64_t signature = 0;
    std::string dtypes;
    int typed = 0;
    for (const Json& given : list(json["operands"], spec.operands.size())) {
      const OperandSpec& wanted = spec.operands[op.operands.size()];
      const OperandCode code = given.find("tensor") ? view(given, scope) : tile(given, scope);
      if (code.memory != wanted.memory || !(wanted.layouts >> int(code.layout) & 1)) {
        refuse(" cannot take ", name_of(code.memory), " ", name_of(code.layout), " as ",
               wanted.name);
      }
      if (code.memory == Memory::GM && wanted.writes) {
        const Tensor& tensor = kernel_.tensors[code.owner];
        if (tensor.role == Role::input) refuse(" writes to the input ", tensor.name);
      }
      if (!wanted.scratch) {
        dtypes += concat(typed ? ", " : "", name_of(code.dtype));
        signature |= std::uint64_t(code.dtype) << (8 * typed++);
      }
      op.operands.push_back(code);
    }
    if (!std::ranges::count(spec.dtypes, signature)) refuse(" cannot take (", dtypes, ")");
    return op;
  }

  OperandCode operand(const Json& json, const Json::Array& shape, Scope& scope) {
    OperandCode code{};
    code.dtype = member<Dtype>(json["dtype"], "dtype");
    code.layout = member<Layout>(json["layout"], "layout");
    code.offset = index(json["offset"], scope);
    for (const Json& size : shape) code.shape[code.rank++] = index(size, scope);
    return code;
  }

  OperandCode view(const Json& json, Scope& scope) {
    const Json::Array& shape = json["shape"].array();
    if (shape.size() < 2 || shape.size() > kMaxRank) {
      throw KernelError(concat("a view has ", shape.size(), " dimensions, not 2 to ", kMaxRank));
    }
    OperandCode code = operand(json, shape, scope);
    code.memory = Memory::GM;
    code.owner = number_in(json["tensor"], kernel_.tensors);
    const Json::Array& strides = list(json["strides"], code.rank);
    for (int i = 0; i < code.rank; ++i) code.strides[i] = strides[i].integer(0, kLargest);
    if (code.strides[code.rank - 1] != 1) throw KernelError("a view's last stride is not 1");
    if (code.layout == Layout::NC1HWC0 && code.rank != 4) {
      throw KernelError("a view of a feature map must be (C1, H, W, C0)");
    }
    return code;
  }

  OperandCode tile(const Json& json, Scope& scope) {
    OperandCode code = operand(json, list(json["valid"], 2), scope);
    code.owner = number_in(json["buffer"], kernel_.buffers);
    code.memory = kernel_.buffers[code.owner].memory;
    code.slot = scope.slots.contains(code.owner) ? scope.slots[code.owner] : constant(0);
    for (int i : {0, 1}) code.capacity[i] = list(json["capacity"], 2)[i].integer(1, kMaxSide);
    if (const Json* strides = json.find("strides")) {
      code.is_strided = true;
      for (int i : {0, 1}) code.strides[i] = list(*strides, 2)[i].integer(0, kMaxSide);
      if (code.layout != Layout::ND || code.strides[0] % itemsize(code.dtype)) {
        throw Error("a strided tile is not made of rows of elements");
      }
    }
    const bool by_columns = code.layout == Layout::DN || code.layout == Layout::ZN;
    if (code.capacity[by_columns ? 0 : 1] * itemsize(code.dtype) % kBlockBytes) {
      throw KernelError(concat("a tile in ", kernel_.buffers[code.owner].name,
                               " has a capacity that is not whole blocks of 32 bytes"));
    }
    return code;
  }

  const Kernel& kernel_;
  Program program_;
  std::map<std::int64_t, Register> constants_;
};

Buffer read_buffer(const Json& json, const Soc& soc, bool is_recorded) {
  const Buffer buffer{json["name"].string(), member<Memory>(json["memory"], "memory"),
                      json["address"].integer(0, kLargest), json["slot_bytes"].integer(0, 1L << 40),
                      json["slots"].integer(1, 1 << 20)};
  if (buffer.memory == Memory::GM) throw Error("a buffer lies in global memory");
  const std::int64_t end = buffer.address + buffer.slots * buffer.slot_bytes;
  const bool reserves = buffer.memory == Memory::UB && !is_recorded;
  const std::int64_t room = soc.capacity(buffer.memory) - reserves * soc.ub_reserved_bytes;
  if (end > room) {
    throw KernelError(concat("buffer ", buffer.name, " ends at byte ", end, " of ",
                             name_of(buffer.memory), ", which has ", room));
  }
  if ((buffer.address | buffer.slot_bytes) % alignment(buffer.memory)) {
    throw KernelError(
        concat("buffer ", buffer.name, " is not aligned to ", alignment(buffer.memory), " bytes"));
  }
  return buffer;
}

void form_group(Kernel& kernel, const Soc& soc) {
  std::ranges::sort(kernel.programs, {}, &Program::unit);
  std::string units;
  for (const Program& program : kernel.programs)
    units += (units.empty() ? "" : " and ") + program.unit;
  const bool mixed = units == "cube and vector";
  if (kernel.programs.empty()) return;
  if (soc.split_cores ? !(mixed || units == "cube" || units == "vector") : units != "core") {
    throw KernelError(concat(soc.name, " cannot run programs for ", units));
  }
  const int available = units == "vector" ? soc.vector_cores : soc.cube_cores;
  if (kernel.cores > available) {
    throw KernelError(
        concat("it needs ", kernel.cores, " cores, and ", soc.name, " has ", available));
  }
  kernel.group.push_back({0, 0});
  for (int subcore = 0; mixed && subcore < soc.subcores(); ++subcore) {
    kernel.group.push_back({1, subcore});
  }
}

bool is_set(const Json& json, std::string_view key) {
  return json.find(key) && json[key].boolean();
}

Tensor read_tensor(const Json& json) {
  Tensor tensor{json["name"].string(),
                static_cast<Role>(position(kRoles, json["role"], "role")),
                json["bytes"].integer(0, kLargest),
                is_set(json, "gaps"),
                is_set(json, "bypasses_l2"),
                {}};
  if (const Json* fill = json.find("fill")) {
    if (tensor.role == Role::input) throw Error("an input is to be filled");
    for (const Json& byte : fill->array()) tensor.fill.push_back(std::byte(byte.integer(0, 255)));
  }
  return tensor;
}

void read_kernel(const Json& json, const Soc& soc, Kernel& kernel) {
  kernel.name = json["name"].string();
  kernel.cores = json["cores"].integer(1, INT32_MAX);
  if (const Json* sizes = json.find("sizes")) {
    for (const Json& size : sizes->array()) kernel.sizes.push_back(size.integer(0, kLargest));
  }
  kernel.is_recorded = is_set(json, "recorded");
  for (const Json& tensor : json["tensors"].array()) kernel.tensors.push_back(read_tensor(tensor));
  if (!std::ranges::is_sorted(kernel.tensors, {}, &Tensor::role)) {
    throw Error("its tensors are out of order");
  }
  for (const Json& buffer : json["buffers"].array()) {
    kernel.buffers.push_back(read_buffer(buffer, soc, kernel.is_recorded));
  }
  for (const Json& program : json["programs"].array()) {
    kernel.programs.push_back(Assembler(kernel).assemble(program));
  }
  form_group(kernel, soc);
}

}  // namespace

bool Kernel::has(Opcode opcode) const {
  return std::ranges::any_of(programs, [&](const Program& program) {
    return std::ranges::any_of(program.ops,
                               [&](const Op& op) { return op.spec->opcode == opcode; });
  });
}

Kernel load_kernel(std::string_view image, const Soc& soc) {
  Kernel kernel{};
  std::int64_t version = 0;
  try {
    const Json json = Json::parse(image);
    version = json["version"].integer(1, INT64_MAX);
    if (version <= kImageVersion) read_kernel(json, soc, kernel);
  } catch (const KernelError& error) {
    throw KernelError(concat("Kernel ", kernel.name, ": ", error.what(), "."));
  } catch (const Error& error) {
    throw Error(concat("A kernel's image is damaged: ", error.what(), "."));
  }
  if (version > kImageVersion) {
    throw Error(concat("A kernel's image has format version ", version, ", and this tvm-ascend ",
                       "reads up to version ", kImageVersion, ". Upgrade it, or compile again."));
  }
  return kernel;
}

}  // namespace ascend
