/* Nonblocking collectives, on four ranks. */

#include "cases.h"
#include <pthread.h>

/* Several windows of frames. */
enum { COUNT = 100000 };
static int data[COUNT];

static MPI_Request start_sum(MPI_Comm comm) {
  MPI_Request request;
  for (int i = 0; i < COUNT; i++)
    data[i] = i + rank;
  MPI_Iallreduce(MPI_IN_PLACE, data, COUNT, MPI_INT, MPI_SUM, comm, &request);
  return request;
}

static void end_sum(MPI_Request request) {
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  for (int i = 0; i < COUNT; i++)
    EXPECT(data[i] == ranks * i + ranks * (ranks - 1) / 2);
}

/* Rank 1 gets its result while ranks 0 and 3 are in no MPI call. */
static void computing(void) {
  MPI_Request request = start_sum(WORLD);
  if (rank % 3 == 0)
    await("done", 1);
  end_sum(request);
  announce("done");
}

/* Rank 1 gets its result while ranks 0 and 3 block in a receive, and sends to them only then. */
static void blocked(void) {
  MPI_Request request = start_sum(WORLD);
  if (rank % 3 == 0)
    MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
  end_sum(request);
  for (int to = 0; to < 4 && rank == 1; to += 3)
    MPI_Send(NULL, 0, MPI_INT, to, 0, WORLD);
}

/* A communicator's first call returns before the next rank has made it. */
static void first_call(void) {
  MPI_Comm comms[3] = {WORLD};
  MPI_Request requests[3];
  MPI_Comm_dup(WORLD, &comms[1]);
  MPI_Comm_idup(WORLD, &comms[2], requests);
  MPI_Wait(requests, MPI_STATUS_IGNORE);
  if (rank > 0)
    await("started", rank - 1);
  for (int i = 0; i < 3; i++)
    MPI_Ibarrier(comms[i], &requests[i]);
  announce("started");
  for (int i = 0; i < 3; i++)
    MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
  /* A blocking call gives the last communicator its group. */
  MPI_Barrier(comms[2]);
  end_sum(start_sum(comms[2]));
}

/* Waitany returns a message while the Ibarrier beside it cannot complete. */
static void message_first(void) {
  MPI_Request requests[2];
  MPI_Status statuses[2];
  int index, done, indices[2];
  if (rank == 0) {
    MPI_Ibarrier(WORLD, &requests[0]);
    MPI_Irecv(NULL, 0, MPI_INT, 1, 0, WORLD, &requests[1]);
    MPI_Waitany(2, requests, &index, statuses);
    MPI_Irecv(NULL, 0, MPI_INT, 1, 1, WORLD, &requests[1]);
    MPI_Waitsome(2, requests, &done, indices, statuses);
    EXPECT(index == 1 && done == 1 && indices[0] == 1 && statuses[0].MPI_TAG == 1);
    MPI_Test(requests, &done, statuses);
    EXPECT(!done);
    announce("got");
  } else {
    for (int tag = 0; tag < 2 && rank == 1; tag++)
      MPI_Ssend(NULL, 0, MPI_INT, 0, tag, WORLD);
    await("got", 0);
    MPI_Ibarrier(WORLD, &requests[0]);
  }
  MPI_Wait(requests, statuses);
  MPI_Test_cancelled(statuses, &done);
  EXPECT(!done);
}

/* The world, and a communicator that is made late, have groups though many others are little used.
 */
static void among_idle(void) {
  MPI_Comm comm;
  for (int i = 0; i < 80; i++) {
    MPI_Comm_dup(WORLD, &comm);
    MPI_Barrier(comm);
  }
  end_sum(start_sum(WORLD));
  MPI_Comm_dup(WORLD, &comm);
  end_sum(start_sum(comm));
}

static void freed_while_pending(void) {
  MPI_Comm comm;
  MPI_Comm_dup(WORLD, &comm);
  MPI_Request request = start_sum(comm);
  MPI_Comm_free(&comm);
  end_sum(request);
}

static void *sum_often(void *comm) {
  for (int i = 0; i < 50; i++) {
    MPI_Request request;
    int sum = i;
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, *(MPI_Comm *)comm, &request);
    EXPECT(sum_of_ones(*(MPI_Comm *)comm) == ranks);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(sum == ranks * i);
  }
  return NULL;
}

static void threads(void) {
  MPI_Comm comms[3] = {WORLD};
  pthread_t workers[3];
  for (int i = 1; i < 3; i++)
    MPI_Comm_dup(WORLD, &comms[i]);
  for (int i = 0; i < 3; i++)
    pthread_create(&workers[i], NULL, sum_often, &comms[(rank + i) % 3]);
  for (int i = 0; i < 3; i++)
    pthread_join(workers[i], NULL);
}

int main(int argc, char **argv) {
  const struct test cases[] = {CASE(computing),  CASE(blocked),       CASE(among_idle),
                               CASE(first_call), CASE(message_first), CASE(freed_while_pending),
                               CASE(threads)};
  return run_case(argc, argv, cases, sizeof cases / sizeof *cases);
}
