// Operators by the name of their type.
#pragma once

#include "graph/operator.h"
#include "tvm_ascend/host.h"

namespace ge {

class OperatorFactory {
 public:
  // It is empty if there is no such type.
  static Operator CreateOperator(const AscendString& name, const AscendString& type) {
    const tvm_ascend::Value ports = PortsOf(type);
    if (ports.items.empty()) return Operator();
    return Declared(name, type, ports);
  }

  static bool IsExistOp(const AscendString& type) { return !PortsOf(type).items.empty(); }

 private:
  struct Declared : Operator {
    Declared(const AscendString& name, const AscendString& type, const tvm_ascend::Value& ports)
        : Operator(name, type) {
      for (const tvm_ascend::Value& port : ports.items) {
        DeclarePort(port[0].As<bool>(), port[1].text.c_str(), port[2].As<bool>());
      }
    }
  };

  static tvm_ascend::Value PortsOf(const AscendString& type) {
    return tvm_ascend::Host().Call("ports_of", type).value;
  }
};

}  // namespace ge
