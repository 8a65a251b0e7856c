// The bytes of a saved module: a format version, then numbers and strings.
#pragma once

#include <tvm/ffi/error.h>
#include <tvm/ffi/string.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

namespace ascend::module {

namespace ffi = tvm::ffi;

inline constexpr uint64_t kFormatVersion = 2;

[[noreturn]] inline void fail(std::string message) {
  throw ffi::Error("AscendError", std::move(message), std::string());
}

class Writer {
 public:
  Writer() { number(kFormatVersion); }

  Writer& number(uint64_t value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }

  // Padding keeps every field aligned for any element type.
  Writer& text(std::string_view value) {
    number(value.size());
    bytes_.append(value).append(-value.size() % sizeof(uint64_t), '\0');
    return *this;
  }

  ffi::Bytes finish() { return ffi::Bytes(std::move(bytes_)); }

 private:
  std::string bytes_;
};

// What it returns points into the bytes that it was given.
class Reader {
 public:
  explicit Reader(const ffi::Bytes& bytes) : rest_(bytes.data(), bytes.size()) {
    if (const uint64_t version = number(); version > kFormatVersion) {
      fail("The saved model has format version " + std::to_string(version) +
           ", and this tvm-ascend reads up to version " + std::to_string(kFormatVersion) +
           ". Upgrade tvm-ascend.");
    }
  }

  uint64_t number() {
    uint64_t value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view text() {
    const std::string_view value = take(number());
    take(-value.size() % sizeof(uint64_t));
    return value;
  }

 private:
  std::string_view take(uint64_t size) {
    if (size > rest_.size()) fail("The saved model is damaged: one of its modules ends early.");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view rest_;
};

}  // namespace ascend::module
