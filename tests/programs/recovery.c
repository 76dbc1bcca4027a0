/* Jobs that run while something breaks. */

#include "cases.h"
#include <time.h>

static void note(const char *what, long number) {
  char path[64];
  snprintf(path, sizeof path, "%s.%d", what, rank);
  FILE *file = fopen(path, "w");
  fprintf(file, "%ld", number);
  fclose(file);
}

static void sum(MPI_Comm comm, int step) {
  static int data[2000];
  int count = step % 7 ? 1 + step % 50 : 2000;
  for (int i = 0; i < count; i++)
    data[i] = (step + i) * (rank + 1);
  MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_SUM, comm);
  for (int i = 0; i < count; i++)
    EXPECT(data[i] == (step + i) * ranks * (ranks + 1) / 2);
}

/* Loops until the file "stop" is there. */
static void loop(int with_communicators) {
  for (int step = 1, stop = 0; !stop; step++) {
    note("step", step);
    sum(WORLD, step);
    if (with_communicators && step % 10 == 0) {
      MPI_Comm comm;
      MPI_Comm_dup(WORLD, &comm);
      sum(comm, step);
      MPI_Comm_free(&comm);
    }
    usleep(2000);
    stop = !access("stop", F_OK);
    MPI_Bcast(&stop, 1, MPI_INT, 0, WORLD);
  }
}

static void steady(void) { loop(0); }

static void busy(void) { loop(1); }

static void churn(void) {
  for (int i = atoi(getenv("GROUPS_EACH")); i > 0; i--) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    EXPECT(sum_of_ones(comm) == ranks);
    MPI_Comm_free(&comm);
  }
}

static double seconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

/* Each rank prints its number, its CPU load while it waited, and when it left the call. */
static void a_minute_late(void) {
  if (rank == ranks - 1)
    sleep(60);
  double began = seconds(CLOCK_MONOTONIC), used = seconds(CLOCK_PROCESS_CPUTIME_ID);
  EXPECT(sum_of_ones(WORLD) == ranks);
  double left = seconds(CLOCK_MONOTONIC);
  printf("%d %f %f\n", rank, (seconds(CLOCK_PROCESS_CPUTIME_ID) - used) / (left - began), left);
}

/* The last rank is late for each of two calls, until the file "go.N" is there. */
static void late_twice(void) {
  for (int step = 1; step < 43; step++) {
    note("step", step);
    if (rank == ranks - 1 && step > 40)
      await("go", step);
    sum(WORLD, step);
  }
  note("step", 43);
}

int main(int argc, char **argv) {
  const struct test cases[] = {CASE(steady), CASE(busy), CASE(churn), CASE(late_twice),
                               CASE(a_minute_late)};
  return run_case(argc, argv, cases, sizeof cases / sizeof *cases);
}
