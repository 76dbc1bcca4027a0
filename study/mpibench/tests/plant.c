/* Gives each rank's clock an offset and a drift, and holds every hundredth Bcast of rank 1 for 200
 * ms. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static long long rank(void) {
  const char *text = getenv("OMPI_COMM_WORLD_RANK");
  return atoi(text ? text : getenv("PMI_RANK"));
}

/* Rank R is 1000 R seconds ahead, and gains 500 R parts in a million. */
int clock_gettime(clockid_t clock, struct timespec *time) {
  static int (*real)(clockid_t, struct timespec *);
  static long long own_rank;
  if (!real)
    own_rank = rank(), real = dlsym(RTLD_NEXT, "clock_gettime");
  int code = real(clock, time);
  if (clock == CLOCK_MONOTONIC) {
    long long nanos = time->tv_sec * 1000000000 + time->tv_nsec;
    nanos += own_rank * 1000000000000 + nanos * own_rank / 2000;
    time->tv_sec = nanos / 1000000000, time->tv_nsec = nanos % 1000000000;
  }
  return code;
}

int MPI_Bcast(void *data, int count, MPI_Datatype type, int root, MPI_Comm comm) {
  static int calls;
  if (rank() == 1 && ++calls % 100 == 0)
    usleep(200000);
  return PMPI_Bcast(data, count, type, root, comm);
}
