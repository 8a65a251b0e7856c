// What makes a shared library a plugin: a mark that is read before it is loaded, and one entry.
#pragma once

#include <functional>

#include "tvm_ascend/message.h"

#define TVM_ASCEND_PLUGIN_MARK "tvm-ascend plugin, header version 2;"
#define TVM_ASCEND_JOIN_(first, second) first##second
#define TVM_ASCEND_JOIN(first, second) TVM_ASCEND_JOIN_(first, second)
#define TVM_ASCEND_UNIQUE(stem) TVM_ASCEND_JOIN(stem, __COUNTER__)

namespace tvm_ascend {

// One in each object file, so that a library of mixed versions shows them all.
__attribute__((used)) static const char kPluginMark[] = TVM_ASCEND_PLUGIN_MARK;

struct Export {
  Value declaration;  // its kind, such as "pass" or "kernel", the name, and the settings
  std::function<uint32_t(Session, const Value&)> run;
};

TVM_ASCEND_LOCAL inline std::vector<Export>& Exports() {
  static std::vector<Export> exports;
  return exports;
}

// That of the export which this thread last began.
TVM_ASCEND_LOCAL inline Session& ThreadSession() {
  static thread_local Session session;
  return session;
}

// The request is none, to list the exports, or else an export's index, a session and an argument.
TVM_ASCEND_LOCAL inline Value Serve(TvmAscendCall host, const Value& request) {
  if (request.tag == Value::kNone) {
    Value declarations = List();
    for (const Export& each : Exports()) declarations.items.push_back(each.declaration);
    return declarations;
  }
  const Export& chosen = Exports().at(request[0].As<size_t>());
  ThreadSession() = {host, request[1].number};
  return static_cast<int32_t>(chosen.run(ThreadSession(), request[2]));
}

}  // namespace tvm_ascend

extern "C" __attribute__((visibility("default"), used)) inline const char* tvm_ascend_plugin(
    TvmAscendCall host, const char* request, TvmAscendReceive receive, void* receiver) {
  std::string reply;
  try {
    tvm_ascend::List(true, tvm_ascend::Serve(host, tvm_ascend::Value::Decode(request)))
        .Encode(reply);
  } catch (const std::exception& error) {
    tvm_ascend::List(false, error.what()).Encode(reply);
  } catch (...) {
    tvm_ascend::List(false, "it is no std::exception").Encode(reply);
  }
  receive(receiver, reply.data(), reply.size());
  return TVM_ASCEND_PLUGIN_MARK;  // in use, so that no linker drops it
}
