// A line for the log of the kernel or inference function that is running.
#pragma once

#include <cstdarg>
#include <cstdio>

#include "tvm_ascend/plugin.h"

namespace tvm_ascend {

inline void LogList(Session session, const char* level, const char* file, int line,
                    const char* format, va_list values) {
  va_list measured;
  va_copy(measured, values);
  const int size = std::vsnprintf(nullptr, 0, format, measured);
  va_end(measured);
  std::string text(size < 0 ? 0 : static_cast<size_t>(size), '\0');
  std::vsnprintf(text.data(), text.size() + 1, format, values);
  if (session.host == nullptr) {  // a thread of the user's own
    std::fprintf(stderr, "[%s] %s:%d %s\n", level, file, line, text.c_str());
  }
  session.Call("log", level, file, line, text);
}

// For the macros that are given no context.
TVM_ASCEND_LOCAL inline void LogHere(const char* level, const char* file, int line,
                                     const char* format, ...) {
  va_list values;
  va_start(values, format);
  LogList(ThreadSession(), level, file, line, format, values);
  va_end(values);
}

}  // namespace tvm_ascend

#define TVM_ASCEND_LOG_HERE(level, ...) \
  ::tvm_ascend::LogHere(level, __FILE__, __LINE__, __VA_ARGS__)
