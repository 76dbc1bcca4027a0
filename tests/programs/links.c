/* Measures the network between two ranks, and knows nothing of netfold: `links FORM BYTES COUNT`.
   It prints a median: of the µs one way, or for a form with "stream" in its name of the Mb/s. */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define WINDOW 16

static int rank, bytes;
static char *out, *in;

/* Each form moves `bytes` bytes twice: there and back, or one after the other. */
static void blocking(void) {
  for (int turn = 0; turn < 2; turn++)
    if (turn == rank)
      MPI_Send(out, bytes, MPI_BYTE, !rank, 0, WORLD);
    else
      MPI_Recv(in, bytes, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
}

static void polled(void) {
  for (int turn = 0; turn < 2; turn++) {
    MPI_Request request;
    if (turn == rank)
      MPI_Isend(out, bytes, MPI_BYTE, !rank, 0, WORLD, &request);
    else
      MPI_Irecv(in, bytes, MPI_BYTE, !rank, 0, WORLD, &request);
    for (int done = 0; !done;)
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  }
}

static void bcast(void) {
  for (int root = 0; root < 2; root++)
    MPI_Bcast(in, bytes, MPI_BYTE, root, WORLD);
}

static void allreduce(void) {
  for (int turn = 0; turn < 2; turn++)
    MPI_Allreduce(out, in, bytes / sizeof(int), MPI_INT, MPI_SUM, WORLD);
}

static void iallreduce(void) {
  for (int turn = 0; turn < 2; turn++) {
    MPI_Request request;
    MPI_Iallreduce(out, in, bytes / sizeof(int), MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
}

/* Each of these moves WINDOW messages from rank 0, which never hears back. */
static void stream(void) {
  for (int message = 0; message < WINDOW; message++)
    if (rank == 0)
      MPI_Send(out, bytes, MPI_BYTE, 1, 0, WORLD);
    else
      MPI_Recv(in, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static void nonblocking_stream(void) {
  MPI_Request requests[WINDOW];
  MPI_Status statuses[WINDOW];
  for (size_t message = 0; message < WINDOW; message++)
    if (rank == 0)
      MPI_Isend(out, bytes, MPI_BYTE, 1, 0, WORLD, requests + message);
    else
      MPI_Irecv(in + message * bytes, bytes, MPI_BYTE, 0, 0, WORLD, requests + message);
  MPI_Waitall(WINDOW, requests, statuses);
}

static void bcast_stream(void) {
  for (int message = 0; message < WINDOW; message++)
    MPI_Bcast(in, bytes, MPI_BYTE, 0, WORLD);
}

/* For a program that is bound by its work. */
static void compute(void) {
  for (double start = MPI_Wtime(); MPI_Wtime() < start + 0.01;)
    continue;
  allreduce();
}

static int rising(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
#define FORM(name)                                                                                 \
  { #name, name }
  static const struct {
    const char *name;
    void (*run)(void);
  } forms[] = {FORM(blocking),           FORM(polled),       FORM(bcast),
               FORM(allreduce),          FORM(iallreduce),   FORM(stream),
               FORM(nonblocking_stream), FORM(bcast_stream), FORM(compute)};
  size_t form = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  while (strcmp(forms[form].name, argv[1]))
    if (++form == sizeof forms / sizeof *forms)
      return MPI_Abort(WORLD, 2);
  int count = atoi(argv[3]);
  bytes = atoi(argv[2]);
  out = calloc(1, bytes + 1), in = calloc(WINDOW, bytes + 1);
  double *times = calloc(count, sizeof *times), before = MPI_Wtime();
  if (!out || !in || !times)
    return MPI_Abort(WORLD, 2);
  for (int turn = 0; turn < count; turn++) {
    forms[form].run();
    double now = MPI_Wtime();
    times[turn] = 1e6 * (now - before), before = now;
  }
  qsort(times, count, sizeof *times, rising);
  if (rank == 1)
    printf("%.3f\n", strstr(argv[1], "stream") ? 8.0 * WINDOW * bytes / times[count / 2]
                                               : times[count / 2] / 2);
  free(times);
  return MPI_Finalize();
}
