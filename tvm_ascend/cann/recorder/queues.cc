// TQue: a buffer that is queued or freed sets a flag, and whoever takes it next waits for that.
#include <deque>

#include "sync.h"

namespace tvm_ascend::kernel {
namespace {

struct Signal {
  Pipe source, target;
  int id;
};

struct Slot {
  enum State { free, allocated, queued, dequeued };

  int buffer;
  State state = free;
  Caller holder = {};
  std::optional<Signal> signal = {};
};

struct Queue {
  const void* pool;  // null once that is reset
  Memory source, target;
  int depth;
  std::vector<Slot> slots = {};
  std::deque<int> order = {};  // the queued buffers
  std::size_t next = 0;
};

struct State {
  std::vector<Queue> queues;
  std::vector<int> open;
};

PerBlock<State> state;

// The pipe that fills a buffer on its way between two memories, and the pipe that empties it.
std::pair<Pipe, Pipe> PipesBetween(Memory source, Memory target) {
  using enum Memory;
  if (source == GM) {
    return {Pipe::MTE2, target == UB ? Pipe::V : target == L1 ? Pipe::MTE1 : Pipe::M};
  }
  if (source == UB && target == GM) return {Pipe::V, Pipe::MTE3};
  if (source == UB && target == UB) return {Pipe::MTE2, Pipe::MTE3};
  if (source == UB && target == L1) return {Pipe::MTE3, Pipe::MTE1};
  if (source == L1)
    return {Pipe::MTE1, target == FB ? Pipe::FIX : target == UB ? Pipe::V : Pipe::M};
  if (source == L0C) return {Pipe::M, Pipe::FIX};
  Fail("no queue leads from ", NameOf(source), " to ", NameOf(target));
}

void Raise(Slot& slot, Pipe source, Pipe target) {
  slot.signal = {source, target, FreeFlagId(source, target)};
  HoldFlagId(source, target, slot.signal->id, true);
  SetFlag(source, target, slot.signal->id);
}

void Await(Slot& slot) {
  if (const std::optional<Signal> signal = std::exchange(slot.signal, {})) {
    WaitFlag(signal->source, signal->target, signal->id);
    HoldFlagId(signal->source, signal->target, signal->id, false);
  }
}

Queue& QueueOf(int number) {
  if (number < 0 || number >= std::ssize(state->queues) || !state->queues[number].pool) {
    Fail("the queue has had no InitBuffer, or its TPipe has been reset or destroyed since");
  }
  return state->queues[number];
}

Slot& SlotOf(Queue& queue, int buffer) {
  const auto slot = std::ranges::find(queue.slots, buffer, &Slot::buffer);
  if (slot == queue.slots.end()) Fail("the tensor is not one of this queue's");
  return *slot;
}

// One that the kernel holds.
Slot& HeldSlot(Queue& queue, int buffer) {
  Slot& slot = SlotOf(queue, buffer);
  if (slot.state == Slot::free) Fail("the tensor has been freed, by ", slot.holder.Where());
  if (slot.state == Slot::queued) {
    Fail("a DeQue is missing: the tensor is still queued, since ", slot.holder.Where());
  }
  return slot;
}

void Enter(Slot& slot, Slot::State next) { slot.state = next, slot.holder = caller; }

void Close(int number) {
  for (Slot& slot : QueueOf(number).slots) {
    if (slot.state == Slot::queued)
      FailAt(slot.holder, "a DeQue is missing: the tensor stays queued");
    Await(slot);
  }
  state->queues[number] = {};
}

}  // namespace

int AddQueue(const void* pool, Memory source, Memory target, int depth) {
  state->open.push_back(state->queues.size());
  state->queues.push_back({pool, source, target, depth});
  return state->open.back();
}

void AddSlot(int queue, int buffer) { QueueOf(queue).slots.push_back({buffer}); }

int AllocSlot(int number) {
  Queue& queue = QueueOf(number);
  if (queue.slots.empty()) Fail("InitBuffer has given the queue no buffer");
  for (std::size_t tried = 0; tried < queue.slots.size(); ++tried) {
    Slot& slot = queue.slots[queue.next++ % queue.slots.size()];
    if (slot.state != Slot::free) continue;
    Await(slot);
    Enter(slot, Slot::allocated);
    return slot.buffer;
  }
  Fail("it would hang: none of the queue's ", queue.slots.size(),
       " buffers is free. No FreeTensor has followed ",
       queue.slots[queue.next % queue.slots.size()].holder.Where());
}

void FreeSlot(int number, int buffer) {
  Queue& queue = QueueOf(number);
  Slot& slot = HeldSlot(queue, buffer);
  const auto [filler, emptier] = PipesBetween(queue.source, queue.target);
  Raise(slot, emptier, filler);
  Enter(slot, Slot::free);
}

void Enqueue(int number, int buffer, Memory source, Memory target) {
  Queue& queue = QueueOf(number);
  Slot& slot = HeldSlot(queue, buffer);
  if (queue.depth > 0 && std::ssize(queue.order) == queue.depth) {
    Fail("the queue is full: its depth is ", queue.depth);
  }
  const auto [filler, emptier] = PipesBetween(source, target);
  Raise(slot, filler, emptier);
  Enter(slot, Slot::queued);
  queue.order.push_back(buffer);
}

int Dequeue(int number, int buffer) {
  Queue& queue = QueueOf(number);
  if (buffer == Place::kNowhere && !queue.order.empty()) buffer = queue.order.front();
  if (std::erase(queue.order, buffer) == 0) {
    const auto held = std::ranges::find(queue.slots, Slot::allocated, &Slot::state);
    Fail("an EnQue is missing: ",
         held == queue.slots.end()
             ? "the queue is empty"
             : concat("the tensor of ", held->holder.Where(), " is not queued"));
  }
  Slot& slot = SlotOf(queue, buffer);
  Await(slot);
  Enter(slot, Slot::dequeued);
  return buffer;
}

int CountSlots(int queue, bool queued) {
  return std::ranges::count(QueueOf(queue).slots, queued ? Slot::queued : Slot::free, &Slot::state);
}

void AwaitFreedSlots(int queue) {
  for (Slot& slot : QueueOf(queue).slots) {
    if (slot.state == Slot::free) Await(slot);
  }
}

void ClosePool(const void* pool) {
  std::erase_if(state->open, [&](int number) {
    return state->queues[number].pool == pool && (Close(number), true);
  });
}

void CloseQueues() { std::ranges::for_each(std::exchange(state->open, {}), Close); }

}  // namespace tvm_ascend::kernel
