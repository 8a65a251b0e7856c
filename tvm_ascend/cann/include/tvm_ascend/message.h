// How a plugin and tvm-ascend call each other. op_strategies/plugin/messages.py is the other end.
// Nothing in the namespace tvm_ascend is for users' code.
#pragma once

#include <cstring>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

#include "tvm_ascend/types.h"

// Otherwise the system's loader would give all plugins one copy of a function's statics.
#define TVM_ASCEND_LOCAL __attribute__((visibility("hidden")))

// The whole binary interface, the same in both directions: the callee hands its reply to `receive`.
extern "C" {
using TvmAscendReceive = void (*)(void* receiver, const char* reply, size_t size);
using TvmAscendCall = void (*)(const char* request, size_t size, TvmAscendReceive receive,
                               void* receiver);
}

namespace tvm_ascend {

struct Value {
  enum Tag : char {
    kNone = 'n',
    kBool = 'b',
    kInt = 'i',
    kFloat = 'f',
    kText = 's',
    kBytes = 'y',
    kList = 'l',
    kArray = 'a'
  };

  Tag tag = kNone;
  int64_t number = 0;  // the bits of a double, for kFloat
  std::string text;
  std::vector<Value> items;  // dtype, dimensions and bytes, for kArray

  Value() = default;
  Value(std::string value, Tag kind = kText) : tag(kind), text(std::move(value)) {}
  Value(const char* value) : Value(std::string(value ? value : "")) {}
  Value(types::DataType type) : Value(types::RowOf(type).name) {}

  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  Value(T value) {
    if constexpr (std::is_floating_point_v<T>) {
      const double real = value;
      tag = kFloat;
      std::memcpy(&number, &real, sizeof real);
    } else {
      tag = std::is_same_v<T, bool> ? kBool : kInt;
      number = static_cast<int64_t>(value);
    }
  }

  template <class T, class = decltype(&T::ToValue)>
  Value(const T& object) : Value(object.ToValue()) {}

  template <class T>
  Value(const std::vector<T>& values) : tag(kList) {
    for (const T& value : values) items.emplace_back(value);
  }

  const Value& operator[](size_t index) const { return items.at(index); }

  // False, with `out` unchanged, if the value is of another type or does not fit.
  template <class T>
  bool To(T& out) const {
    if constexpr (std::is_same_v<T, std::string>) {
      if (tag != kText) return false;
      out = text;
    } else if constexpr (std::is_same_v<T, types::DataType>) {
      if (types::DataTypeNamed(text) == types::DT_UNDEFINED) return false;
      out = types::DataTypeNamed(text);
    } else if constexpr (std::is_floating_point_v<T>) {
      if (tag != kFloat && tag != kInt) return false;
      double real = static_cast<double>(number);
      if (tag == kFloat) std::memcpy(&real, &number, sizeof real);
      out = static_cast<T>(real);
    } else if constexpr (std::is_integral_v<T>) {
      if (tag != kInt && tag != kBool) return false;
      if (static_cast<int64_t>(static_cast<T>(number)) != number) return false;
      out = static_cast<T>(number);
    } else {
      return out.FromValue(*this);
    }
    return true;
  }

  template <class T>
  bool To(std::vector<T>& out) const {
    if (tag != kList) return false;
    std::vector<T> values;
    for (const Value& item : items) {
      T value{};
      if (!item.To(value)) return false;
      values.push_back(std::move(value));
    }
    out = std::move(values);
    return true;
  }

  template <class T>
  T As() const {
    T value{};
    if (!To(value)) throw std::invalid_argument("a value was read as a type that it does not have");
    return value;
  }

  void Encode(std::string& out) const {
    const int64_t word = number + static_cast<int64_t>(text.size() + items.size());
    out.append(1, tag).append(reinterpret_cast<const char*>(&word), sizeof word).append(text);
    for (const Value& item : items) item.Encode(out);
  }

  static Value Decode(const char*& at) {
    Value value;
    int64_t word;
    value.tag = static_cast<Tag>(*at);
    std::memcpy(&word, at + 1, sizeof word);
    at += 1 + sizeof word;
    if (value.tag == kText || value.tag == kBytes) {
      value.text.assign(at, static_cast<size_t>(word));
      at += word;
    } else if (value.tag == kList || value.tag == kArray) {
      while (word-- > 0) value.items.push_back(Decode(at));
    } else {
      value.number = word;
    }
    return value;
  }
};

template <class... Items>
Value List(const Items&... items) {
  Value list;
  list.tag = Value::kList;
  (list.items.emplace_back(items), ...);
  return list;
}

// The result of a call, or the text of why it was refused.
struct Reply {
  bool ok;
  Value value;
};

// The Python object that serves one run of a pass or of a kernel's block.
struct Session {
  TvmAscendCall host = nullptr;
  int64_t id = 0;

  template <class... Arguments>
  Reply Call(const char* method, const Arguments&... arguments) const {
    if (host == nullptr) return {false, "the object belongs to no running pass or kernel"};
    std::string request, reply;
    List(id, method, arguments...).Encode(request);
    const TvmAscendReceive keep = [](void* receiver, const char* data, size_t size) {
      static_cast<std::string*>(receiver)->assign(data, size);
    };
    host(request.data(), request.size(), keep, &reply);
    if (reply.empty()) throw std::runtime_error("tvm-ascend was interrupted");
    const char* at = reply.data();
    Value pair = Value::Decode(at);
    return {pair[0].number != 0, std::move(pair.items.at(1))};
  }
};

}  // namespace tvm_ascend
