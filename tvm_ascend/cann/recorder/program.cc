#include "program.h"

#include <map>
#include <unordered_map>

namespace tvm_ascend::kernel {
namespace {

constexpr int64_t kMaxInstructions = 20'000'000, kMaxStatements = 100'000;
constexpr int kPeriodsTried = 64;

struct Form {
  std::vector<int> body;  // of a loop
  int64_t statements;     // in the text of the program
  Value description;
};

std::vector<Form> forms;
int64_t instructions = 0, statements_kept = 0;

bool Varies(Param param) {
  return param == Param::low || param == Param::high || param == Param::row || param == Param::col;
}

int64_t ValueOf(const Instruction& instruction, Param param) {
  for (const auto& [name, value] : instruction.params) {
    if (name == param) return value;
  }
  return 0;
}

Value Describe(const Instruction& instruction) {
  const ascend::InstructionSpec& spec = spec_of(instruction.opcode);
  std::vector<Value> operands, params;
  for (const Operand& o : instruction.operands) {
    operands.push_back(List(o.memory == Memory::GM, o.owner, int(o.type), int(o.layout),
                            o.is_strided, o.sides[0], o.sides[1]));
  }
  for (const auto& [param, maximum] : spec.params) {
    params.push_back(Varies(param) ? Value() : Value(ValueOf(instruction, param)));
  }
  std::vector<int> lanes;
  for (int lane = 0; instruction.lanes && lane < std::ssize(*instruction.lanes); ++lane) {
    if ((*instruction.lanes)[lane]) lanes.push_back(lane);
  }
  const Scalar scalar = instruction.scalar;
  return List(std::string(name_of(instruction.opcode)), operands, params,
              spec.takes_scalar && scalar.reg < 0 ? Value(uint32_t(scalar.bits)) : Value(),
              caller.Source(), scalar.reg < 0 ? Value() : Value(scalar.reg), lanes,
              instruction.text);
}

int FormOf(const Instruction& instruction) {
  static std::unordered_map<std::string, int> numbers;
  static std::string key;
  const auto add = [](const auto&... parts) {
    (key.append(reinterpret_cast<const char*>(&parts), sizeof parts), ...);
  };
  key.clear();
  const Scalar scalar = instruction.scalar;
  add(instruction.opcode, caller.file, caller.line, caller.name, scalar.reg < 0 ? scalar.bits : 0,
      scalar.reg, instruction.lanes.value_or(0));
  for (const Operand& o : instruction.operands)
    add(o.owner, o.type, o.layout, o.is_strided, o.sides);
  for (const auto& [param, maximum] : spec_of(instruction.opcode).params) {
    if (!Varies(param)) add(ValueOf(instruction, param));
  }
  const auto [entry, is_new] = numbers.try_emplace(key += instruction.text, forms.size());
  if (is_new) forms.push_back({{}, 1, Describe(instruction)});
  return entry->second;
}

int LoopOver(const std::vector<int>& body) {
  static std::map<std::vector<int>, int> numbers;
  const auto [entry, is_new] = numbers.try_emplace(body, forms.size());
  if (is_new) {
    int64_t statements = 1;
    for (const int form : body) statements += forms[form].statements;
    forms.push_back({body, statements, List("", body)});
  }
  return entry->second;
}

void LimitStatements(int64_t count) {
  if (count <= kMaxStatements) return;
  Fail("the kernel is too large to record: more than ", kMaxStatements,
       " of its instructions do not repeat with even steps");
}

}  // namespace

void Program::Append(const Instruction& instruction) {
  if (++instructions > kMaxInstructions) {
    Fail("the kernel is too large to record, or never ends: it has issued ", kMaxInstructions,
         " instructions");
  }
  std::vector<int64_t> numbers;
  for (const Operand& o : instruction.operands)
    numbers.insert(numbers.end(), {o.offset, o.rows, o.cols});
  for (const auto& [param, maximum] : spec_of(instruction.opcode).params) {
    if (Varies(param)) numbers.push_back(ValueOf(instruction, param));
  }
  Push(FormOf(instruction), std::move(numbers));
  while (ExtendLoop() || StartLoop()) continue;
  LimitStatements(statements_.size());
}

void Program::Push(int form, std::vector<int64_t> numbers) {
  latest_.resize(std::max<std::size_t>(latest_.size(), form + 1), -1);
  statements_.push_back(
      {form, std::exchange(latest_[form], statements_.size()), std::move(numbers)});
}

void Program::Truncate(std::size_t size) {
  for (; statements_.size() > size; statements_.pop_back()) {
    latest_[statements_.back().form] = statements_.back().same_before;
  }
}

bool Program::ExtendLoop() {
  const int last = statements_.size() - 1;
  if (last >= std::ssize(awaited_)) return false;
  for (const int position : awaited_[last]) {
    std::vector<int64_t>& numbers = statements_[position].numbers;
    const auto tail = std::span(statements_).subspan(position + 1);
    if (!std::ranges::equal(forms[statements_[position].form].body, tail, {}, {}, &Statement::form))
      continue;
    const int64_t *first = numbers.data() + 1, *step = first + numbers.size() / 2;
    const auto goes_on = [&](const Statement& statement) {
      return std::ranges::all_of(statement.numbers, [&](int64_t number) {
        return number == *first++ + *step++ * numbers[0];
      });
    };
    if (!std::ranges::all_of(tail, goes_on)) continue;
    ++numbers[0];
    Truncate(position + 1);
    return true;
  }
  return false;
}

bool Program::RepeatsThrice(int period) const {
  for (int at = statements_.size() - 1; at >= std::ssize(statements_) - period; --at) {
    const Statement &a = statements_[at - 2 * period], &b = statements_[at - period],
                    &c = statements_[at];
    if (a.form != c.form || b.form != c.form) return false;
    for (std::size_t i = 0; i < c.numbers.size(); ++i) {
      if (c.numbers[i] - b.numbers[i] != b.numbers[i] - a.numbers[i]) return false;
    }
  }
  return true;
}

bool Program::StartLoop() {
  const int size = statements_.size();
  int before = statements_.back().same_before;
  for (int tried = 0; before >= 0 && tried < kPeriodsTried;
       ++tried, before = statements_[before].same_before) {
    const int period = size - 1 - before, start = size - 3 * period;
    if (start < 0) break;
    if (!RepeatsThrice(period)) continue;
    std::vector<int> body;
    std::vector<int64_t> numbers{3}, steps;
    for (int at = start; at < start + period; ++at) {
      body.push_back(statements_[at].form);
      for (std::size_t i = 0; const int64_t number : statements_[at].numbers) {
        numbers.push_back(number);
        steps.push_back(statements_[at + period].numbers[i++] - number);
      }
    }
    numbers.insert(numbers.end(), steps.begin(), steps.end());
    Truncate(start);
    Push(LoopOver(body), std::move(numbers));
    awaited_.resize(std::max<std::size_t>(awaited_.size(), size));
    std::vector<int>& loops = awaited_[start + period];
    if (std::ranges::find(loops, start) == loops.end()) loops.push_back(start);
    return true;
  }
  return false;
}

void Programs::Add(const Program& program) {
  Group own{1, {}, {}, {}};
  for (const Program::Statement& statement : program.statements_) {
    own.forms.push_back(statement.form);
    own.first.insert(own.first.end(), statement.numbers.begin(), statement.numbers.end());
  }
  own.step.resize(own.first.size());
  if (!groups_.empty() && groups_.back().forms == own.forms) {
    Group& group = groups_.back();
    bool goes_on = true;
    for (std::size_t i = 0; i < own.first.size(); ++i) {
      if (group.cores == 1) group.step[i] = own.first[i] - group.first[i];
      goes_on &= own.first[i] == group.first[i] + group.step[i] * group.cores;
    }
    group.cores += goes_on;
    if (goes_on) return;
  }
  for (const int form : own.forms) statements_kept += forms[form].statements;
  LimitStatements(statements_kept);
  groups_.push_back(std::move(own));
}

Value Programs::ToValue() const {
  std::vector<Value> rows;
  for (const Group& group : groups_)
    rows.push_back(List(group.cores, group.forms, group.first, group.step));
  return rows;
}

Value DescribeForms() {
  std::vector<Value> rows;
  for (const Form& form : forms) rows.push_back(form.description);
  return rows;
}

}  // namespace tvm_ascend::kernel
