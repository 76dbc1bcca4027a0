/* What the plugin adds to a call that it hands on, as a row of Markdown for each reason.
 *
 * Each call is timed through the plugin and straight into the MPI library, in alternating batches
 * on two ranks, and the fastest batch of each counts. The status is 1 if any adds 100 ns. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

enum { BATCHES = 400, CALLS = 200 };

static int rank, slow;

static void nothing(void *in, void *out, int *count, MPI_Datatype *type) {}

static void *real(const char *name) {
  Dl_info library;
  dladdr(dlsym(RTLD_DEFAULT, "PMPI_Comm_rank"), &library);
  return dlsym(dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
}

#define TIME(what, name, ...)                                                                      \
  {                                                                                                \
    __typeof__(name) *ways[] = {real(#name), name};                                                \
    double best[] = {1, 1};                                                                        \
    for (int batch = 0; batch < 2 * BATCHES; batch++) {                                            \
      double began = MPI_Wtime();                                                                  \
      for (int i = 0; i < CALLS; i++)                                                              \
        ways[batch % 2](__VA_ARGS__);                                                              \
      double each = (MPI_Wtime() - began) / CALLS;                                                 \
      best[batch % 2] = each < best[batch % 2] ? each : best[batch % 2];                           \
    }                                                                                              \
    slow |= best[1] - best[0] >= 100e-9;                                                           \
    if (rank == 0)                                                                                 \
      printf("| %s | %s | %.0f | %.0f |\n", argv[1], what, best[0] * 1e9,                          \
             (best[1] - best[0]) * 1e9);                                                           \
  }

int main(int argc, char **argv) {
  long double from[4] = {0}, to[4];
  int done, ones[] = {1, 1}, places[] = {0, 1};
  MPI_Comm pair, alone;
  MPI_Datatype strided;
  MPI_Op own;
  MPI_Request none = MPI_REQUEST_NULL;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_dup(MPI_COMM_WORLD, &pair);
  MPI_Comm_dup(MPI_COMM_SELF, &alone);
  MPI_Type_vector(2, 1, 2, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  MPI_Op_create(nothing, 1, &own);

  TIME("Scan", MPI_Scan, from, to, 1, MPI_INT, MPI_SUM, alone);
  TIME("Allreduce with the program's op", MPI_Allreduce, from, to, 1, MPI_INT, own, alone);
  TIME("Allreduce of long double", MPI_Allreduce, from, to, 1, MPI_LONG_DOUBLE, MPI_SUM, alone);
  TIME("Allreduce on one rank", MPI_Allreduce, from, to, 1, MPI_INT, MPI_SUM, alone);
  TIME("Allreduce below `--min-size`", MPI_Allreduce, from, to, 1, MPI_INT, MPI_SUM, pair);
  TIME("The same on the world", MPI_Allreduce, from, to, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  TIME("Strided Bcast below `--min-size`", MPI_Bcast, to, 1, strided, 0, pair);
  TIME("Allgatherv with no gain", MPI_Allgatherv, from, 1, MPI_LONG_DOUBLE, to, ones, places,
       MPI_LONG_DOUBLE, pair);
  TIME("Test of another request", MPI_Test, &none, &done, MPI_STATUS_IGNORE);
  MPI_Finalize();
  return rank == 0 && slow;
}
