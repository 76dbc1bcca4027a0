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

static int is_nonblocking;

static void sum(MPI_Comm comm, int step) {
  MPI_Request request;
  static int data[2000];
  int count = step % 7 ? 1 + step % 50 : 2000;
  for (int i = 0; i < count; i++)
    data[i] = (step + i) * (rank + 1);
  if (is_nonblocking) {
    MPI_Iallreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_SUM, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else {
    MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_SUM, comm);
  }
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

/* Makes CALLS calls, waits for the file "go.0", and makes 20 more. */
static void pause_between(void) {
  int calls = atoi(getenv("CALLS"));
  for (int step = 1; step <= calls + 20; step++) {
    EXPECT(sum_of_ones(WORLD) == ranks);
    note("step", step);
    if (step == calls)
      await("go", 0);
  }
}

/* Makes large calls on COMMS communicators in turn, until the file "stop" is there. If IDLE is set,
 * it waits for the file "go.0" once each has made that many, and with NONBLOCKING goes on with
 * nonblocking calls. */
static void many(void) {
  int count = atoi(getenv("COMMS"));
  MPI_Comm comms[100] = {WORLD};
  for (int i = 1; i < count; i++)
    MPI_Comm_dup(WORLD, &comms[i]);
  for (int step = 1, stop = 0; !stop; step++) {
    for (int i = 0; i < count; i++)
      sum(comms[i], 7 * step);
    note("step", step);
    if (getenv("IDLE") && step == atoi(getenv("IDLE"))) {
      await("go", 0);
      is_nonblocking = getenv("NONBLOCKING") != NULL;
      continue;
    }
    stop = !access("stop", F_OK);
    MPI_Bcast(&stop, 1, MPI_INT, 0, WORLD);
  }
}

/* Seven communicators all but fill a card. On an eighth, the root runs a Bcast ahead and comes to a
 * call that needs a wider group, while the other ranks wait for the file "go.0". */
static void root_ahead(void) {
  MPI_Comm comm = WORLD;
  for (int i = 0; i < 7; i++) {
    for (int step = 1; step < 18; step++)
      sum(comm, 7 * step);
    MPI_Comm_dup(WORLD, &comm);
  }
  for (int step = 1; step < 13; step++) {
    int root = ranks - 1, got = rank == root ? step : 0;
    if (rank != root && step == 12) {
      note("step", 1);
      await("go", 0);
    }
    MPI_Bcast(&got, 1, MPI_INT, root, comm);
    EXPECT(got == step);
  }
  sum(comm, 7);
}

/* Random calls on communicators that come and go, with pauses, from the seed SEED. */
static void at_random(void) {
  enum { COMMS = 12 };
  MPI_Comm comms[COMMS] = {WORLD};
  unsigned seed = atoi(getenv("SEED"));
  int count = 1 + rand_r(&seed) % COMMS;
  for (int i = 1; i < count; i++)
    MPI_Comm_dup(WORLD, &comms[i]);
  for (int step = 1, steps = 50 + rand_r(&seed) % 400; step <= steps; step++) {
    int which = rand_r(&seed) % count, kind = rand_r(&seed) % 100, root = rand_r(&seed) % ranks;
    int mine = step * (rank + 1), got = 0;
    MPI_Request request;
    if (kind < 50) {
      sum(comms[which], step);
    } else if (kind < 70) {
      for (int i = 0; i < kind - 49; i++) {
        got = mine + i;
        MPI_Bcast(&got, 1, MPI_INT, root, comms[which]);
        EXPECT(got == step * (root + 1) + i);
      }
    } else if (kind < 80) {
      MPI_Reduce(&mine, &got, 1, MPI_INT, MPI_MAX, root, comms[which]);
      EXPECT(rank != root || got == step * ranks);
    } else if (kind < 92) {
      MPI_Iallreduce(&mine, &got, 1, MPI_INT, MPI_MAX, comms[which], &request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      EXPECT(got == step * ranks);
    } else if (kind < 97 && which) {
      MPI_Comm_free(&comms[which]);
      MPI_Comm_dup(WORLD, &comms[which]);
    } else if (kind == 99 && (root % 2 || rank == root)) {
      usleep(1500000);
    }
    usleep(20000);
  }
}

int main(int argc, char **argv) {
  const struct test cases[] = {CASE(steady),     CASE(busy),          CASE(churn),
                               CASE(late_twice), CASE(a_minute_late), CASE(pause_between),
                               CASE(many),       CASE(root_ahead),    CASE(at_random)};
  return run_case(argc, argv, cases, sizeof cases / sizeof *cases);
}
