// What the four kinds of module have in common. A model is this tree of imports:
//
//   ascend.model ─┬─ ascend.weights ◄───────────────────────────────┐
//                 └─ ascend.variant … ── TVM's VM executable ─┬─ ascend (the AI Core's regions)
//                                                             └─ LLVM code (the AI CPU's)
#pragma once

#include <tvm/ffi/cast.h>
#include <tvm/ffi/extra/module.h>

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "archive.h"
#include "boundary.h"

namespace ascend::module {

// `Self` has a constant `kKind` and a constructor from the bytes that it saves.
template <typename Self>
class SavedModule : public ffi::ModuleObj {
 public:
  const char* kind() const final { return Self::kKind; }

  int GetPropertyMask() const final {
    return ffi::Module::kBinarySerializable | ffi::Module::kRunnable;
  }

  // Replaces the stand-in that loaded this library.
  static void register_loader() {
    const auto load = [](ffi::Bytes bytes) {
      return reporting_errors([&] { return ffi::Module(ffi::make_object<Self>(bytes)); });
    };
    ffi::Function::SetGlobal(std::string("ffi.Module.load_from_bytes.") + Self::kKind,
                             ffi::Function::FromTyped(load), /*override=*/true);
  }

  static Self* from(const ffi::Module& module) {
    auto* object = const_cast<ffi::ModuleObj*>(module.operator->());
    return std::string_view(object->kind()) == Self::kKind ? static_cast<Self*>(object) : nullptr;
  }

  // TVM reorders imports when it saves them, and attaches them only after it has loaded all.
  static std::vector<Self*> imported_by(const ffi::ModuleObj& parent) {
    std::vector<Self*> found;
    for (const ffi::Any& import : parent.imports()) {
      if (Self* self = from(import.cast<ffi::Module>())) found.push_back(self);
    }
    return found;
  }

 protected:
  // For the functions of a module, which must keep it alive.
  ffi::ObjectPtr<Self> shared() { return ffi::GetObjectPtr<Self>(static_cast<Self*>(this)); }
};

// Things that are costly to make and that one thread at a time may use.
template <typename Thing>
class Spares {
 public:
  // Null if there is none.
  std::unique_ptr<Thing> take() {
    const std::scoped_lock lock(mutex_);
    if (spares_.empty()) return nullptr;
    std::unique_ptr<Thing> thing = std::move(spares_.back());
    spares_.pop_back();
    return thing;
  }

  void give_back(std::unique_ptr<Thing> thing) {
    const std::scoped_lock lock(mutex_);
    spares_.push_back(std::move(thing));
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Thing>> spares_;
};

// Rethrows as an AscendError that begins with `place`. Ctrl-C and a warning stay what they are.
[[noreturn]] inline void fail_at(const std::string& place, const ffi::Error& error) {
  const std::string kind = error.kind();
  if (place.empty() || kind == "EnvErrorAlreadySet" || kind == "KeyboardInterrupt" ||
      kind == "AscendOverflowWarning")
    throw error;
  const std::string message = place + ": " + error.message();
  if (kind == "InternalError") {  // one of TVM's own checks
    throw ffi::Error("AscendInternalError",
                     message + "\nThis is a fault of tvm-ascend, not of its input.", "");
  }
  throw ffi::Error(kind.starts_with("Ascend") ? kind : "AscendError", message, "");
}

}  // namespace ascend::module
