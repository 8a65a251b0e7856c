// An object that Python holds: a graph, a node, a builder, a match.
#pragma once

#include "graph/tensor.h"

namespace tvm_ascend {

// A call that cannot be carried out gives GRAPH_FAILED, and leaves its result as it was.
struct Remote {
  Remote() = default;
  Remote(Session owner, int64_t number) : session(owner), handle(number) {}

  template <class... Arguments>
  Reply Call(const char* method, const Arguments&... arguments) const {
    return session.Call(method, handle, arguments...);
  }

  template <class... Arguments>
  ge::graphStatus Edit(const char* method, const Arguments&... arguments) const {
    return Call(method, arguments...).ok ? ge::GRAPH_SUCCESS : ge::GRAPH_FAILED;
  }

  template <class T, class... Arguments>
  ge::graphStatus Read(T& out, const char* method, const Arguments&... arguments) const {
    const Reply reply = Call(method, arguments...);
    return reply.ok && reply.value.To(out) ? ge::GRAPH_SUCCESS : ge::GRAPH_FAILED;
  }

  template <class T, class... Arguments>
  std::vector<T> Several(const char* method, const Arguments&... arguments) const {
    std::vector<T> objects;
    for (const Value& each : Call(method, arguments...).value.items) {
      objects.emplace_back(Remote(session, each.number));
    }
    return objects;
  }

  template <class T, class... Arguments>
  std::vector<std::shared_ptr<T>> Pointers(const char* method,
                                           const Arguments&... arguments) const {
    std::vector<std::shared_ptr<T>> objects;
    for (const T& each : Several<T>(method, arguments...)) {
      objects.push_back(std::make_shared<T>(each));
    }
    return objects;
  }

  Session session;
  int64_t handle = 0;
};

inline const char* FormatName(types::Format format) {
  const bool is_named = format >= 0 && format <= types::FORMAT_END;
  return is_named && format != types::FORMAT_RESERVED ? kFormatNames[format] : "ND";
}

inline types::Format FormatNamed(const std::string& name) {
  for (int number = 0; number <= types::FORMAT_END; ++number) {
    if (name == kFormatNames[number]) return static_cast<types::Format>(number);
  }
  return types::FORMAT_ND;
}

// The dtype, the shape, the format and the origin format.
inline Value Described(const ge::TensorDesc& desc) {
  return List(desc.GetDataType(), desc.GetShape().GetDims(), FormatName(desc.GetFormat()),
              FormatName(desc.GetOriginFormat()));
}

}  // namespace tvm_ascend
