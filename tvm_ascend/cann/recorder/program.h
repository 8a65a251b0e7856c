// The instructions of one core, folded into loops as they arrive.
//
// A statement has a form and numbers. An instruction's numbers are the offsets and sizes of its
// operands and a few parameters; all else is its form. A loop's form is the list of its body's, and
// its numbers are its extent, those of its first iteration, and what each iteration adds to them.
#pragma once

#include <bitset>
#include <optional>
#include <span>

#include "operands.h"

namespace tvm_ascend::kernel {

using Lanes = std::bitset<kRepeatBytes / 2>;

struct Instruction {
  Opcode opcode;
  std::vector<Operand> operands = {};
  std::vector<std::pair<Param, int64_t>> params = {};  // the others are 0
  Scalar scalar = {};
  std::optional<Lanes> lanes = {};
  std::string text = {};
};

class Program {
 public:
  void Append(const Instruction& instruction);

 private:
  friend class Programs;

  struct Statement {
    int form;
    int same_before;  // the position of the last statement of this form, or -1
    std::vector<int64_t> numbers;
  };

  void Push(int form, std::vector<int64_t> numbers);
  void Truncate(std::size_t size);
  bool ExtendLoop();
  bool StartLoop();
  bool RepeatsThrice(int period) const;

  std::vector<Statement> statements_;
  std::vector<int> latest_;  // by form
  // By position, the loops whose next iteration may end there.
  std::vector<std::vector<int>> awaited_;
};

// Those of consecutive cores. Neighbours whose numbers differ by even steps become one.
class Programs {
 public:
  void Add(const Program& program);
  Value ToValue() const;

 private:
  struct Group {
    int64_t cores;
    std::vector<int> forms;
    std::vector<int64_t> first, step;
  };

  std::vector<Group> groups_;
};

Value DescribeForms();

}  // namespace tvm_ascend::kernel
