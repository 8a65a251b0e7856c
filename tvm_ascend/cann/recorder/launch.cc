#include "launch.h"

#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>

namespace tvm_ascend::kernel {
namespace {

int depth = 0;  // of calls
std::map<std::pair<std::string_view, int>, std::string> warnings;

std::string FileName(const char* path) { return std::filesystem::path(path).filename(); }

std::string Message(const Caller& culprit, const std::string& reason) {
  const bool is_mixed = launch.cores == Cores::mix;
  const std::string unit = !is_mixed                   ? ""
                           : block.unit == Cores::cube ? ", cube core"
                                                       : concat(", vector core ", block.subcore);
  return concat(
      culprit.file ? concat(culprit.file, ":", culprit.line, ": ", culprit.name, ": ") : "", reason,
      block.program ? concat(" (block ", block.index, unit, ").") : ".");
}

}  // namespace

std::string Caller::Where() const { return concat(name, " at ", FileName(file), ":", line); }
std::string Caller::Source() const {
  return file ? concat(FileName(file), ":", line, " (", name, ")") : "";
}

Call::Call(Site site, const char* name) {
  if (depth++ == 0) caller = {site.file, site.line, name, caller.serial + 1};
}
Call::~Call() { --depth; }

void ReadRequest(const char* request_path, const char* reply_path) {
  std::ifstream file(request_path, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  const char* at = bytes.data();
  const Value request = Value::Decode(at), &chip = request[0];
  launch = {{chip[0].text, chip[1].As<bool>(), chip[2].number, chip[3].number, chip[4].number,
             chip[5].number, chip[6].As<std::vector<int64_t>>()},
            request[1].number,
            static_cast<uint64_t>(request[2].number),
            request[5].As<bool>(),
            Cores(request[6].number),
            Basis(request[7].number),
            request[8].As<bool>(),
            {},
            request[4].items,
            reply_path};
  for (const Value& tensor : request[3].items) {
    launch.tensors.push_back({tensor[0].text, tensor[1].number, tensor[2].number,
                              tensor[3].text == "input", tensor[3].text == "output",
                              tensor[4].As<bool>(), tensor[5].text});
  }
}

// The kernel is still on the stack, and its destructors must not run.
void Answer(const Value& reply) {
  std::string bytes;
  reply.Encode(bytes);
  const bool is_written =
      (std::ofstream(launch.reply_path, std::ios::binary) << bytes).flush().good();
  std::fflush(nullptr);
  _exit(!is_written);
}

void RecordAgain(Cores cores, Basis basis) { Answer(List("cores", int(cores), int(basis))); }

void SuspectCube() {
  if (launch.basis == Basis::assumed) RecordAgain(Cores::mix, Basis::tries_cube);
}

bool Runs(Cores unit) {
  if (block.unit == Cores::coupled) return true;
  if (unit == Cores::cube) SuspectCube();
  if (unit != block.unit) return false;
  if (launch.basis == Basis::tries_cube) RecordAgain(Cores::mix, Basis::tries_vector);
  if (launch.basis == Basis::tries_vector) RecordAgain(Cores::mix, Basis::inferred);
  return true;
}

void DeclareCores(Cores cores, bool is_for_this_key) {
  const Basis basis = is_for_this_key ? Basis::declared_for_key : Basis::declared;
  if (basis > launch.basis) RecordAgain(cores, basis);
}

Cores ThisCore() { return SuspectCube(), block.unit; }
uint64_t TilingKey() { return launch.tiling_key; }
int64_t BlockCount() { return launch.blocks; }
int64_t BlockIndex() { return block.index * SubBlockCount() + block.subcore; }
int64_t SubBlockIndex() { return block.subcore; }
int64_t SubBlockCount() {
  const bool is_paired = launch.cores == Cores::mix && block.unit == Cores::vector;
  return is_paired ? launch.chip.vector_cores / launch.chip.cube_cores : 1;
}
uint8_t* Workspace() { return reinterpret_cast<uint8_t*>(launch.tensors.end()[-2].address); }

void Fault(const char* reason) { Fail(reason); }
void Warning(const char* reason) { Warn(reason); }
void FailAt(const Caller& culprit, const std::string& reason) {
  Answer(List("fault", Message(culprit, reason)));
}
void FailLaunch(const std::string& reason) { FailAt({}, reason); }

void Warn(const std::string& reason) {
  warnings.try_emplace({caller.file, caller.line}, Message(caller, reason));
}

std::vector<std::string> Warnings() {
  std::vector<std::string> texts;
  for (const auto& [line, text] : warnings) texts.push_back(text);
  return texts;
}

}  // namespace tvm_ascend::kernel
