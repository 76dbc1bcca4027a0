/* Preloaded into an agent, this mocks the kernel: it forwards the boards' two ioctls on nf0, in
 * the drivers' own layout, to the simulated board whose socket is $BOARD. */

#define _GNU_SOURCE
#include <errno.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

int ioctl(int fd, unsigned long request, void *argument) {
  if (request != SIOCDEVPRIVATE + 1 && request != SIOCDEVPRIVATE + 2)
    return syscall(SYS_ioctl, fd, request, argument);

  static int board = -1;
  if (board < 0) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *path = getenv("BOARD");
    strncpy(address.sun_path, path ? path : "", sizeof address.sun_path - 1);
    board = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(board, (struct sockaddr *)&address, sizeof address))
      abort();
  }
  struct ifreq *interface = argument;
  if (strcmp(interface->ifr_name, "nf0"))
    return errno = ENODEV, -1;
  uint32_t *access = (uint32_t *)interface->ifr_data;
  uint32_t question[] = {request, access[0], access[1]}, answer[2];
  if (write(board, question, sizeof question) != sizeof question ||
      recv(board, answer, sizeof answer, MSG_WAITALL) != sizeof answer)
    abort();
  access[1] = answer[1];
  return (errno = answer[0]) ? -1 : 0;
}
