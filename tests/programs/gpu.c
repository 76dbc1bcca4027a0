/* As a library, a stand-in for a GPU's runtime and for an MPI that can reach its memory.
   As a program, their user. Device memory is mapped so that the host cannot touch it. */

#define _GNU_SOURCE
#include <stdint.h>

enum { SIZE = 4096 };
/* The device's memory, and what it holds. */
extern char *device, contents[SIZE];

#ifdef LIBRARY
#include <dlfcn.h>
#include <mpi.h>
#include <sys/mman.h>

char *device, contents[SIZE] __attribute__((aligned(16)));

__attribute__((constructor)) static void start(void) {
  device = mmap(0, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void *reach(const void *address) {
  uintptr_t offset = (uintptr_t)address - (uintptr_t)device;
  return offset < SIZE ? contents + offset : (void *)address;
}

#ifdef CUDA
int cuPointerGetAttribute(unsigned *type, int attribute, void *address) {
  return *type = 2, reach(address) == address;
}
#else
int hipMalloc(void) { return 1; }
#endif

int PMPI_Sendrecv(const void *from, int sends, MPI_Datatype stype, int to, int stag, void *into,
                  int receives, MPI_Datatype rtype, int source, int rtag, MPI_Comm comm,
                  MPI_Status *status) {
  __typeof__(PMPI_Sendrecv) *next = dlsym(RTLD_NEXT, "PMPI_Sendrecv");
  return next(reach(from), sends, stype, to, stag, reach(into), receives, rtype, source, rtag, comm,
              status);
}
#else
#include "cases.h"

/* Odd ranks' buffers are on the device. */
static void mixed(void) {
  int *seen = (int *)contents, *buffer = rank % 2 ? (int *)device : seen;
  MPI_Request request;
  seen[0] = 1, seen[1] = rank;
  MPI_Allreduce(MPI_IN_PLACE, buffer, 1, MPI_INT, MPI_SUM, WORLD);
  MPI_Iallreduce(buffer, buffer + 2, 1, MPI_2INT, MPI_MAXLOC, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Allgather(buffer + 1, 1, MPI_INT, buffer + 8, 1, MPI_INT, WORLD);
  MPI_Scatter(buffer + 8, 1, MPI_INT, buffer + 4, 1, MPI_INT, 1, WORLD);
  MPI_Bcast(buffer + 1, 1, MPI_INT, 1, WORLD);
  EXPECT(seen[0] == ranks && seen[1] == 1 && seen[2] == ranks && seen[3] == 0 && seen[4] == rank);
}

int main(int argc, char **argv) { return run_case(argc, argv, &(struct test)CASE(mixed), 1); }
#endif
