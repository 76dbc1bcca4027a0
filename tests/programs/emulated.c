/* Under a latency of 10 ms, nothing may arrive sooner, however it is sent and waited for. Each
   message holds the time at which it was sent. */

#include "cases.h"
#include <time.h>

#define ONE 1, MPI_DOUBLE

static double latency = 0.01;

static int is_virtual;

static double now(void) {
  if (is_virtual)
    return MPI_Wtime();
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

#define ARRIVED(sent) EXPECT((sent) > 0 && now() - (sent) >= latency)

static void send_by(int form, MPI_Comm comm) {
  MPI_Request request;
  double sent = now();
  if (form == 0)
    MPI_Send(&sent, ONE, 1, 5, comm);
  if (form == 1) {
    MPI_Ssend(&sent, ONE, 1, 5, comm);
    ARRIVED(sent + latency);
  }
  if (form == 2) {
    MPI_Isend(&sent, ONE, 1, 5, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  if (form == 3) {
    MPI_Send_init(&sent, ONE, 1, 5, comm, &request);
    MPI_Startall(1, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
  }
}

#define RECEIVES 16
static void receive_by(int form, MPI_Comm comm) {
  MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  MPI_Status statuses[2], *status = statuses;
  MPI_Message message;
  int done = 0, index = 1, indices[2], source = form % 2 ? 0 : MPI_ANY_SOURCE;
  double sent = 0, found = 0;
  memset(statuses, 0xff, sizeof statuses);
  if (form < 9)
    MPI_Irecv(&sent, ONE, source, MPI_ANY_TAG, comm, requests + 1);
  while (!done) {
    done = 1;
    switch (form) {
    case 0:
      MPI_Wait(requests + 1, status);
      break;
    case 1:
      MPI_Waitall(2, requests, status++);
      break;
    case 2:
      MPI_Waitany(2, requests, &index, status);
      break;
    case 3:
      MPI_Waitsome(2, requests, &done, indices, status);
      break;
    case 4:
      MPI_Test(requests + 1, &done, status);
      break;
    case 5:
      MPI_Testall(2, requests, &done, statuses), status += done;
      break;
    case 6:
      MPI_Testany(2, requests, &index, &done, status);
      break;
    case 7:
      MPI_Testsome(2, requests, &done, indices, status);
      break;
    case 8:
      MPI_Request_get_status(requests[1], &done, status);
      break;
    case 9:
      MPI_Recv(&sent, ONE, source, 5, comm, status);
      break;
    case 10:
      MPI_Sendrecv_replace(&sent, ONE, MPI_PROC_NULL, 0, source, 5, comm, status);
      break;
    case 11:
      MPI_Probe(source, 5, comm, status);
      break;
    case 12:
      MPI_Iprobe(source, 5, comm, &done, status);
      break;
    case 13:
      MPI_Mprobe(source, 5, comm, &message, status);
      break;
    case 14:
      MPI_Improbe(source, 5, comm, &done, &message, status);
      break;
    default:
      MPI_Recv_init(&sent, ONE, source, 5, comm, requests);
      MPI_Start(requests);
      MPI_Wait(requests, status);
      MPI_Request_free(requests);
    }
  }
  found = now();
  EXPECT(done == 1 && index == 1 && status->MPI_SOURCE == 0 && status->MPI_TAG == 5);
  if (form == 8)
    MPI_Wait(requests + 1, MPI_STATUS_IGNORE);
  if (form == 11 || form == 12)
    MPI_Recv(&sent, ONE, 0, 5, comm, MPI_STATUS_IGNORE);
  if (form == 13 || form == 14)
    MPI_Mrecv(&sent, ONE, &message, MPI_STATUS_IGNORE);
  EXPECT(sent > 0 && found - sent >= latency && requests[1] == MPI_REQUEST_NULL);
}

static void messages(void) {
  MPI_Comm reversed;
  MPI_Comm_split(WORLD, 0, -rank, &reversed);
  for (int form = 0; form < 4 * RECEIVES; form++) {
    MPI_Comm comm = form % 3 ? WORLD : reversed;
    int place;
    MPI_Comm_rank(comm, &place);
    if (place == 0)
      send_by(form / RECEIVES, comm);
    if (place == 1)
      receive_by(form % RECEIVES, comm);
    MPI_Barrier(WORLD);
  }
}

/* The second of two like receives is waited for first, after one that was cancelled. */
static void out_of_order(void) {
  MPI_Request requests[3];
  double sent[3];
  for (int i = 0; rank == 1 && i < 3; i++)
    MPI_Irecv(sent + i, ONE, 0, 0, WORLD, requests + i);
  if (rank == 1) {
    MPI_Cancel(requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(WORLD);
  for (int i = 2; i > 0; i--)
    if (rank == 0) {
      sent[0] = now();
      MPI_Send(sent, ONE, 1, 0, WORLD);
      usleep(5000);
    } else if (rank == 1) {
      MPI_Wait(requests + i, MPI_STATUS_IGNORE);
      ARRIVED(sent[i]);
    }
}

#define COLLECTIVES 9
/* `result` ends with a time from another rank, on the last rank at least. */
static void collectives(void) {
  int last = ranks - 1, ones[8] = {1, 1, 1, 1, 1, 1, 1, 1}, places[8] = {0, 1, 2, 3, 4, 5, 6, 7};
  for (int form = 0; form < 2 * COLLECTIVES; form++) {
    double mine[8], result[8] = {0};
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Barrier(WORLD);
    if (rank == 0)
      usleep(5000);
    for (int i = 0; i < 8; i++)
      mine[i] = rank == 0 ? now() : 0;
#define EITHER(blocking, nonblocking, ...)                                                         \
  (form % 2 ? nonblocking(__VA_ARGS__, WORLD, &request) : blocking(__VA_ARGS__, WORLD))
    switch (form / 2) {
    case 0:
      result[0] = mine[0], EITHER(MPI_Bcast, MPI_Ibcast, result, ONE, 0);
      break;
    case 1:
      EITHER(MPI_Reduce, MPI_Ireduce, mine, result, ONE, MPI_SUM, last);
      break;
    case 2:
      EITHER(MPI_Allreduce, MPI_Iallreduce, mine, result, ONE, MPI_SUM);
      break;
    case 3:
      EITHER(MPI_Gather, MPI_Igather, mine, ONE, result, ONE, last);
      break;
    case 4:
      EITHER(MPI_Scatterv, MPI_Iscatterv, mine, ones, places, MPI_DOUBLE, result, ONE, 0);
      break;
    case 5:
      EITHER(MPI_Allgatherv, MPI_Iallgatherv, mine, ONE, result, ones, places, MPI_DOUBLE);
      break;
    case 6:
      EITHER(MPI_Alltoall, MPI_Ialltoall, mine, ONE, result, ONE);
      break;
    case 7:
      EITHER(MPI_Reduce_scatter, MPI_Ireduce_scatter, mine, result, ones, MPI_DOUBLE, MPI_SUM);
      break;
    default:
      EITHER(MPI_Scan, MPI_Iscan, mine, result, ONE, MPI_SUM);
    }
    for (int done = 0; form % 4 == 1 && !done;)
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == last)
      ARRIVED(result[0]);
  }
}

/* At 100 Mb/s, 125 kB take another 10 ms, and the messages of all other ranks share the last
   rank's link. */
static void incast(void) {
  static double data[125000 / sizeof(double)];
  double first = now() + 1e6;
  data[0] = now();
  if (rank < ranks - 1)
    MPI_Send(data, sizeof data, MPI_BYTE, ranks - 1, 0, WORLD);
  for (int taken = 1; rank == ranks - 1 && taken < ranks; taken++) {
    MPI_Recv(data, sizeof data, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    first = data[0] < first ? data[0] : first;
    ARRIVED(first + taken * latency);
  }
  MPI_Barrier(WORLD);
}

static void everything(void) { incast(), messages(), out_of_order(), collectives(); }

/* For a timed run at 1 ms and 1 Gb/s. */
static void on_virtual_time(void) { is_virtual = 1, latency = 0.001, everything(); }

static void untimed(void) { latency = 0, everything(); }

static int free_inner(MPI_Comm comm, int key, void *inner, void *unused) {
  (void)comm, (void)key, (void)unused;
  return MPI_Comm_free(inner);
}

/* On two ranks: duplicates begun in either order, and a handle that MPI's callback frees. */
static void identities(void) {
  MPI_Comm parents[2], copies[2], inter;
  MPI_Request requests[2];
  for (int i = 0; i < 2; i++)
    MPI_Comm_dup(WORLD, &parents[i]);
  for (int i = 0; i < 2; i++)
    MPI_Comm_idup(parents[i ^ rank], &copies[i ^ rank], &requests[i]);
  MPI_Waitall(2, requests, (MPI_Status[2]){0});
  if (rank == 0)
    send_by(0, copies[0]);
  else
    receive_by(1, copies[0]);

  int key, value = rank + 7;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_inner, &key, NULL);
  MPI_Comm_set_attr(parents[0], key, &parents[1]);
  MPI_Comm_free(&parents[0]);
  for (int tag = 0; tag < 2; tag++) {
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, 1 - rank, tag, &inter);
    MPI_Bcast(&value, 1, MPI_INT, rank ? 0 : MPI_ROOT, inter);
    EXPECT(value == 7);
  }
}

/* On two ranks. Rank 1 answers the second message before it waits for the first, which makes a
   chain of three latencies. */
static void overtaking(void) {
  char data[1] = {0}, got[2];
  MPI_Request requests[2];
  if (rank == 0) {
    MPI_Send(data, 1, MPI_CHAR, 1, 0, WORLD);
    MPI_Recv(got, 1, MPI_CHAR, 1, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Send(data, 1, MPI_CHAR, 1, 0, WORLD);
    MPI_Recv(got, 1, MPI_CHAR, 1, 1, WORLD, MPI_STATUS_IGNORE);
  } else {
    for (int i = 0; i < 2; i++)
      MPI_Irecv(got + i, 1, MPI_CHAR, 0, 0, WORLD, &requests[i]);
    MPI_Send(data, 1, MPI_CHAR, 0, 1, WORLD);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Send(data, 1, MPI_CHAR, 0, 1, WORLD);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
  }
}

/* On two ranks, with blocks of 90 bytes and of 10. */
static void uneven(void) {
  char data[100] = {0}, got[100];
  int own_large[2] = {rank ? 10 : 90, rank ? 90 : 10}, first_large[2] = {90, 10};
  MPI_Alltoallv(data, own_large, (int[]){0, own_large[0]}, MPI_CHAR, got, own_large,
                (int[]){0, own_large[0]}, MPI_CHAR, WORLD);
  MPI_Allgatherv(data, first_large[rank], MPI_CHAR, got, first_large, (int[]){0, 90}, MPI_CHAR,
                 WORLD);
}

static void crash(void) {
  for (int call = 0; call < 30; call++)
    EXPECT(sum_of_ones(WORLD) == ranks);
  MPI_Barrier(WORLD);
  if (rank == 1)
    abort();
  MPI_Barrier(WORLD);
}

int main(int argc, char **argv) {
  static const struct test cases[] = {CASE(everything),     CASE(untimed), CASE(identities),
                                      CASE(overtaking),     CASE(uneven),  CASE(crash),
                                      CASE(on_virtual_time)};
  return run_case(argc, argv, cases, sizeof cases / sizeof *cases);
}
