// Who builds and runs graphs: in a pass the compiler that runs it, and in a program a Python
// process that starts on first use. tvm_ascend/cann/server.py is the other end.
#pragma once

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <mutex>

#include "tvm_ascend/cann.h"
#include "tvm_ascend/message.h"

extern "C" char** environ;

namespace tvm_ascend {

class TVM_ASCEND_LOCAL Server {
 public:
  // It is never destroyed, so that static objects may use it to the end. The process then ends
  // with the socket.
  static Server& Get() {
    static Server* server = new Server;
    return *server;
  }

  static void Call(const char* request, size_t size, TvmAscendReceive receive, void* receiver) {
    const std::string reply = Get().Exchange(request, size);
    receive(receiver, reply.data(), reply.size());
  }

  std::string LastError() {
    const std::lock_guard<std::mutex> lock(mutex_);
    return last_error_;
  }

 private:
  Server() {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return;
    const int inherited = dup(ends[1]);
    const std::string number = std::to_string(inherited);
    const char* line[] = {TVM_ASCEND_PYTHON,        "-P",           "-m",
                          "tvm_ascend.cann.server", number.c_str(), nullptr};
    pid_t child;
    posix_spawn(&child, line[0], nullptr, nullptr, const_cast<char**>(line), environ);
    close(inherited);
    close(ends[1]);
    socket_ = ends[0];
  }

  std::string Exchange(const char* request, uint64_t size) {
    const std::lock_guard<std::mutex> lock(mutex_);
    std::fflush(stdout);  // so that what passes print comes in its place
    std::string reply;
    bool is_whole = Send(&size, sizeof size) && Send(request, size) && Receive(&size, sizeof size);
    reply.resize(is_whole ? size : 0);
    if (!is_whole || !Receive(reply.data(), size)) {
      const char* cause =
          "tvm-ascend could not be started with " TVM_ASCEND_PYTHON ", or has ended.";
      if (last_error_ != cause) std::fprintf(stderr, "error: %s\n", cause);
      List(false, cause).Encode(reply = "");
    }
    // The status is the first item of a list, and each has a letter and eight bytes.
    if (const char* at = reply.data() + 9; Value::Decode(at).number == 0) {
      last_error_ = Value::Decode(at).text;
    }
    return reply;
  }

  bool Send(const void* data, size_t size) {
    return Whole(size, [&](size_t done) {
      return send(socket_, static_cast<const char*>(data) + done, size - done, MSG_NOSIGNAL);
    });
  }

  bool Receive(void* data, size_t size) {
    return Whole(size, [&](size_t done) {
      return recv(socket_, static_cast<char*>(data) + done, size - done, 0);
    });
  }

  template <class Step>
  static bool Whole(size_t size, Step step) {
    for (size_t done = 0; done < size;) {
      const ssize_t moved = step(done);
      if (moved == 0 || (moved < 0 && errno != EINTR)) return false;
      done += moved > 0 ? static_cast<size_t>(moved) : 0;
    }
    return true;
  }

  std::mutex mutex_;
  int socket_ = -1;
  std::string last_error_;
};

// While one exists, its thread is in a pass.
class TVM_ASCEND_LOCAL InPass {
 public:
  explicit InPass(Session session) : outer_(std::exchange(Current(), session)) {}
  InPass(const InPass&) = delete;
  InPass& operator=(const InPass&) = delete;
  ~InPass() { Current() = outer_; }

  static Session& Current() {
    static thread_local Session session;
    return session;
  }

 private:
  Session outer_;
};

TVM_ASCEND_LOCAL inline Session Host() {
  return InPass::Current().host != nullptr ? InPass::Current() : Session{Server::Call, 0};
}

}  // namespace tvm_ascend
