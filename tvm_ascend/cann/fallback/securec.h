// The bounds-checked copies that kernels use. This folder is searched last, so a real securec wins.
#pragma once

#include <errno.h>
#include <string.h>

#define EOK 0
#define SECUREC_MEM_MAX_LEN 0x7fffffffUL

typedef int errno_t;

static inline errno_t memmove_s(void* to, size_t room, const void* from, size_t count) {
  if (room == 0 || room > SECUREC_MEM_MAX_LEN) return ERANGE;
  if (to == NULL || from == NULL) return EINVAL;
  if (count > room) return ERANGE;
  memmove(to, from, count);
  return EOK;
}

static inline errno_t memcpy_s(void* to, size_t room, const void* from, size_t count) {
  return memmove_s(to, room, from, count);
}

static inline errno_t memset_s(void* to, size_t room, int byte, size_t count) {
  if (room == 0 || room > SECUREC_MEM_MAX_LEN) return ERANGE;
  if (to == NULL) return EINVAL;
  memset(to, byte, count < room ? count : room);
  return count > room ? ERANGE : EOK;
}
