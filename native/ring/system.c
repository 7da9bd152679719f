/* The few system calls that Node lacks. src/platform/helper.ts has the types. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/serial.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/timex.h>
#include <sys/un.h>
#include <unistd.h>

#include "calls.h"

static napi_value open_pty(napi_env env, napi_callback_info info) {
  (void)info;
  char path[64];
  napi_value result, name;
  int fd = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  if (fd < 0) return throw_errno(env, errno);
  if (grantpt(fd) || unlockpt(fd) || ptsname_r(fd, path, sizeof path)) {
    int error = errno;
    close(fd);
    return throw_errno(env, error);
  }
  napi_create_object(env, &result);
  napi_create_string_utf8(env, path, NAPI_AUTO_LENGTH, &name);
  napi_set_named_property(env, result, "path", name);
  napi_set_named_property(env, result, "fd", integer_value(env, fd));
  return result;
}

static napi_value overruns(napi_env env, napi_callback_info info) {
  napi_value argument;
  int32_t fd = -1;
  struct serial_icounter_struct counts;
  if (!get_arguments(env, info, 1, &argument)) return NULL;
  napi_get_value_int32(env, argument, &fd);
  return integer_value(env, ioctl(fd, TIOCGICOUNT, &counts) ? -1 : counts.overrun + counts.buf_overrun);
}

static napi_value clock_error_us(napi_env env, napi_callback_info info) {
  (void)info;
  struct timex state = {0};
  return integer_value(env, adjtimex(&state) < 0 ? -1 : (int)state.maxerror);
}

static napi_value evict(napi_env env, napi_callback_info info) {
  napi_value argument;
  int32_t fd = -1;
  if (!get_arguments(env, info, 1, &argument)) return NULL;
  napi_get_value_int32(env, argument, &fd);
  posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
  return NULL;
}

static napi_value send_datagram(napi_env env, napi_callback_info info) {
  napi_value arguments[2];
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  char text[1024];
  size_t path_length, text_length;
  if (!get_arguments(env, info, 2, arguments)) return NULL;
  if (napi_get_value_string_utf8(env, arguments[0], address.sun_path, sizeof address.sun_path, &path_length) ||
      napi_get_value_string_utf8(env, arguments[1], text, sizeof text, &text_length))
    return throw_errno(env, EINVAL);
  if (address.sun_path[0] == '@') address.sun_path[0] = 0;
  socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + path_length);
  int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0) return throw_errno(env, errno);
  int error = sendto(fd, text, text_length, MSG_NOSIGNAL, (struct sockaddr *)&address, size) < 0 ? errno : 0;
  close(fd);
  return error ? throw_errno(env, error) : NULL;
}

void export_system_calls(napi_env env, napi_value exports) {
  export_function(env, exports, "openPty", open_pty);
  export_function(env, exports, "overruns", overruns);
  export_function(env, exports, "clockErrorUs", clock_error_us);
  export_function(env, exports, "evict", evict);
  export_function(env, exports, "sendDatagram", send_datagram);
}
