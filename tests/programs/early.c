/* Calls that return before the other ranks have their data, on four ranks. The cases repeat their
 * calls, so that lossy links lose some frame of a rank that has returned. */

#include "cases.h"
#include <sys/resource.h>

enum { TIMES = 12, INTS = 700 };

/* One frame or two, by turns. */
static int count(int call) { return call % 2 ? INTS : 1; }

/* The root overwrites its buffer at once. */
static void bcast(int call, int root, MPI_Comm comm) {
  int data[INTS], own;
  MPI_Comm_rank(comm, &own);
  for (int i = 0; i < count(call); i++)
    data[i] = own == root ? call + i : -1;
  MPI_Bcast(data, count(call), MPI_INT, root, comm);
  for (int i = 0; i < count(call); i++)
    EXPECT(data[i] == call + i);
  memset(data, 0xff, sizeof data);
  __asm__ volatile("" : : "r"(data) : "memory");
}

static void reduce(int call, int root) {
  int data[INTS], sums[INTS];
  for (int i = 0; i < count(call); i++)
    data[i] = call + i + rank;
  MPI_Reduce(data, sums, count(call), MPI_INT, MPI_SUM, root, WORLD);
  for (int i = 0; i < count(call) && rank == root; i++)
    EXPECT(sums[i] == ranks * (call + i) + ranks * (ranks - 1) / 2);
  memset(data, 0xff, sizeof data);
  __asm__ volatile("" : : "r"(data) : "memory");
}

static void blocks(int call, int root) {
  int all[4] = {call, call + 1, call + 2, call + 3}, own = -1;
  MPI_Scatter(all, 1, MPI_INT, &own, 1, MPI_INT, root, WORLD);
  EXPECT(own == call + rank);
  memset(all, 0xff, sizeof all);
  own *= 2;
  MPI_Gather(&own, 1, MPI_INT, all, 1, MPI_INT, root, WORLD);
  for (int i = 0; i < ranks && rank == root; i++)
    EXPECT(all[i] == 2 * (call + i));
}

static void overwrite(void) {
  for (int call = 0; call < 60; call++)
    bcast(call, 1, WORLD);
  for (int call = 0; call < 40; call++)
    reduce(call, 2);
  for (int call = 0; call < TIMES; call++) {
    bcast(call, call % ranks, WORLD);
    reduce(call, call % ranks);
    blocks(call, call % ranks);
  }
}

static void step(const char *what, int call, char name[32]) {
  snprintf(name, 32, "%s%d", what, call);
}

/* The others enter only once the root has returned, and the root makes no MPI call until they have
 * their data. Then likewise for the root of a Reduce. */
static void sleeping(void) {
  char sent[32], got[32];
  for (int call = 0; call < TIMES; call++) {
    int is_sender = call < TIMES / 2 ? rank == 0 : rank != 0;
    step("sent", call, sent), step("got", call, got);
    for (int other = 0; other < ranks && !is_sender; other++)
      if ((other == 0) != (rank == 0))
        await(sent, other);
    call < TIMES / 2 ? bcast(call, 0, WORLD) : reduce(call, 0);
    announce(is_sender ? sent : got);
    for (int other = 0; other < ranks && is_sender; other++)
      if ((other == 0) != (rank == 0))
        await(got, other);
  }
}

/* The root waits in MPI_Recv for ranks that answer only once they have its data. */
static void blocked(void) {
  for (int call = 0; call < TIMES; call++) {
    int word = 0;
    bcast(call, 0, WORLD);
    if (rank != 0)
      MPI_Send(&word, 1, MPI_INT, 0, 0, WORLD);
    for (int other = 1; other < ranks && rank == 0; other++)
      MPI_Recv(&word, 1, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
  }
}

/* On two hosts. Rank 0 has returned from the Reduce, and waits in the next call for its host's
 * other rank, which waits for the root. */
static void next_call(void) {
  for (int call = 0; call < 4 * TIMES; call++) {
    int word = 0;
    reduce(call, 2);
    if (rank == 2)
      MPI_Send(&word, 1, MPI_INT, 1, 0, WORLD);
    if (rank == 1)
      MPI_Recv(&word, 1, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
  }
}

/* The root has freed the communicator before the others enter the call. */
static void freed(void) {
  char name[32];
  for (int call = 0; call < TIMES; call++) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    bcast(1, 0, comm);
    step("freed", call, name);
    if (rank != 0)
      await(name, 0);
    bcast(call, 0, comm);
    MPI_Comm_free(&comm);
    announce(name);
  }
}

/* The root is in MPI_Finalize before the others enter their calls. */
static void finalize(void) {
  if (rank != 0) {
    await("returned", 0);
    usleep(200000);
  }
  for (int call = 0; call < TIMES; call++)
    bcast(call, 0, WORLD);
  announce("returned");
}

/* The root has 20 MB to send, and the others sleep at first. */
static void far_ahead(void) {
  static char data[20000];
  struct rusage before, after;
  for (int call = 0; call < 1050; call++) {
    if (call == 50) {
      getrusage(RUSAGE_SELF, &before);
      usleep(rank ? 500000 : 0);
    }
    data[0] = rank ? -1 : call % 100;
    MPI_Bcast(data, sizeof data, MPI_CHAR, 0, WORLD);
    EXPECT(data[0] == call % 100);
  }
  getrusage(RUSAGE_SELF, &after);
  EXPECT(after.ru_maxrss - before.ru_maxrss < 4000);
}

/* Rank 2 is late, and rank 1 gets the data without it. */
static void late_bystander(void) {
  if (rank == 2)
    await("got", 1);
  bcast(0, 0, WORLD);
  announce("got");
}

/* The others wait for rank 0 for some seconds. */
static void long_wait(void) {
  MPI_Barrier(WORLD);
  usleep(rank ? 0 : 2700000);
  bcast(0, 0, WORLD);
}

static void reduces(void) {
  for (int call = 0; call < 10; call++)
    reduce(1, 0);
}

int main(int argc, char **argv) {
  const struct test cases[] = {
      CASE(overwrite), CASE(sleeping),       CASE(blocked),   CASE(freed),   CASE(finalize),
      CASE(far_ahead), CASE(late_bystander), CASE(next_call), CASE(reduces), CASE(long_wait)};
  return run_case(argc, argv, cases, sizeof cases / sizeof *cases);
}
