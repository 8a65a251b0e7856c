#include "soc.h"

#include "errors.h"
#include "isa.h"
#include "json.h"

namespace ascend {
namespace {

constexpr std::int64_t kMaxCores = 1024, kMaxBufferBytes = 1 << 26;

void flatten(const Json& table, const std::string& prefix, Soc& soc) {
  for (const auto& [key, value] : table.object()) {
    if (value.is<Json::Object>()) flatten(value, prefix + key + ".", soc);
    if (value.is<bool>()) soc.timing[prefix + key] = value.boolean();
    if (value.is<double>() || value.is<std::int64_t>()) soc.timing[prefix + key] = value.number();
  }
}

Soc read(const Json& json) {
  const auto buffer = [&](std::string_view key) { return json[key].integer(0, kMaxBufferBytes); };
  Soc soc{};
  soc.name = json["name"].string();
  soc.split_cores = json["split_cores"].boolean();
  soc.has_fixpipe = json["has_fixpipe"].boolean();
  soc.saturates = json["saturates"].boolean();
  soc.cube_cores = json["cube_cores"].integer(1, kMaxCores);
  soc.vector_cores = json["vector_cores"].integer(soc.cube_cores, kMaxCores);
  soc.clock_mhz = json["clock_mhz"].integer(1, 1'000'000);
  soc.flag_ids = json["flag_ids"].integer(1, kFlagIds);
  soc.l2_bytes = json["l2_bytes"].integer(0, kLargest);
  const auto capacity = [&](Memory memory) -> auto& { return soc.capacities[int(memory)]; };
  capacity(Memory::GM) = json["memory_bytes"].integer(0, kLargest);
  capacity(Memory::L1) = buffer("l1_bytes");
  capacity(Memory::L0A) = buffer("l0a_bytes");
  capacity(Memory::L0B) = buffer("l0b_bytes");
  capacity(Memory::L0C) = buffer("l0c_bytes");
  capacity(Memory::BT) = buffer("bt_bytes");
  capacity(Memory::FB) = json["has_fixpipe"].boolean() ? kFbBytes : 0;
  capacity(Memory::UB) = buffer("ub_bytes");
  soc.ub_reserved_bytes = json["ub_reserved_bytes"].integer(0, buffer("ub_bytes"));
  flatten(json["timing"], "", soc);
  return soc;
}

}  // namespace

double Soc::constant(std::string_view key) const {
  const auto found = timing.find(key);
  if (found == timing.end()) throw Error(concat(name, " has no timing constant '", key, "'."));
  return found->second;
}

Soc load_soc(std::string_view json) {
  try {
    return read(Json::parse(json));
  } catch (const Error& error) {
    throw Error(concat("The description of the SoC is damaged: ", error.what(), "."));
  }
}

}  // namespace ascend
