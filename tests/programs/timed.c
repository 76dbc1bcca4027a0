/* Programs for `netfold run --timed`. */

#include "cases.h"
#include <pthread.h>
#include <time.h>

static char data[1 << 20], result[1 << 20];

/* Prints the microseconds of one call in a loop of 100, at each size. */
static void time_loops(void (*call)(int bytes)) {
  for (int bytes = 8; bytes <= 32768; bytes *= 64) {
    call(bytes);
    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < 100; i++)
      call(bytes);
    if (rank == 0)
      printf("%d %.3f\n", bytes, (MPI_Wtime() - start) * 1e4);
  }
}

static void allreduce(int bytes) {
  MPI_Allreduce(data, result, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD);
}

/* Between the first rank and the last. */
static void round_trip(int bytes) {
  int peer = ranks - 1 - rank;
  if (rank == 0)
    MPI_Send(data, bytes, MPI_BYTE, peer, 0, WORLD);
  if (rank == 0 || peer == 0)
    MPI_Recv(result, bytes, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
  if (peer == 0)
    MPI_Send(data, bytes, MPI_BYTE, 0, 0, WORLD);
}

static void polled_round_trip(int bytes) {
  MPI_Request request;
  MPI_Irecv(result, bytes, MPI_BYTE, 1 - rank, 0, WORLD, &request);
  if (rank == 0)
    MPI_Send(data, bytes, MPI_BYTE, 1, 0, WORLD);
  for (int found = 0; !found;)
    MPI_Test(&request, &found, MPI_STATUS_IGNORE);
  if (rank == 1)
    MPI_Send(data, bytes, MPI_BYTE, 0, 0, WORLD);
}

static void polled_ping_pong(void) { time_loops(polled_round_trip); }

static void allreduces(void) { time_loops(allreduce); }

static void ping_pong(void) { time_loops(round_trip); }

/* Waits for the clock, which takes virtual time even where work takes none. */
static void pause_for(double seconds) {
  for (double until = MPI_Wtime() + seconds; MPI_Wtime() < until;)
    ;
}

/* Higher ranks send sooner, so wildcards find them first. Every rank prints. */
static void race(void) {
  for (int form = 0; form < 3; form++) {
    MPI_Request requests[64];
    MPI_Status status;
    int got[64], index, found;
    MPI_Barrier(WORLD);
    pause_for(rank ? (ranks - rank) * 50e-6 : 0);
    if (rank)
      MPI_Send(&rank, 1, MPI_INT, 0, form, WORLD);
    for (int i = 1; !rank && form == 2 && i < ranks; i++)
      MPI_Irecv(got + i, 1, MPI_INT, i, form, WORLD, requests + i - 1);
    for (int next = ranks - 1; !rank && next > 0; next--) {
      for (found = form != 1; !found;)
        MPI_Iprobe(MPI_ANY_SOURCE, form, WORLD, &found, &status);
      if (form == 2)
        MPI_Waitany(ranks - 1, requests, &index, &status);
      else
        MPI_Recv(got + next, 1, MPI_INT, MPI_ANY_SOURCE, form, WORLD, &status);
      EXPECT(status.MPI_SOURCE == next && got[next] == next);
    }
    printf("rank %d at %.9f has %d\n", rank, MPI_Wtime(), sum_of_ones(WORLD));
    fflush(stdout);
  }
  printf("rank %d ends\n", rank);
}

/* Prints the microseconds of a small Allreduce behind a megabyte that rank 0 has yet to send. */
static void behind_a_message(void) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Barrier(WORLD);
  double start = MPI_Wtime();
  if (rank == 0)
    MPI_Isend(data, sizeof data, MPI_BYTE, 1, 0, WORLD, &request);
  EXPECT(sum_of_ones(WORLD) == ranks);
  if (rank == 2)
    printf("%.3f\n", (MPI_Wtime() - start) * 1e6);
  if (rank == 1)
    MPI_Recv(result, sizeof result, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static double cpu_time(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

/* Rank 0 works for 50 ms of CPU time, and the others wait for it. */
static void work(void) {
  for (double until = cpu_time() + 0.05; rank == 0 && cpu_time() < until;)
    ;
  MPI_Barrier(WORLD);
}

/* Joins decimal numbers, which only the right order gets right. Each item has a gap in it. */
static void join(void *in, void *inout, int *count, MPI_Datatype *type) {
  (void)type;
  for (long *a = in, *b = inout; a < (long *)in + 3 * *count; a += 3, b += 3)
    b[0] += a[0] * b[2], b[2] *= a[2];
}

/* The collectives that are never offloaded, and the program's own op, on up to 8 ranks. */
static void fallbacks(void) {
  int counts[8], places[8], bytes[8], mine[64], got[64];
  MPI_Datatype types[8], spaced;
  MPI_Request request;
  MPI_Op op;
  for (int i = 0; i < ranks; i++)
    counts[i] = i % 3, places[i] = 8 * (ranks - 1 - i), types[i] = MPI_INT;
  for (int i = 0; i < 64; i++)
    mine[i] = 100 * rank + i, got[i] = -1;
  MPI_Gatherv(mine, rank % 3, MPI_INT, got, counts, places, MPI_INT, 1, WORLD);
  for (int i = 0; rank == 1 && i < ranks * 8; i++)
    EXPECT(got[places[i / 8] + i % 8] == (i % 8 < counts[i / 8] ? 100 * (i / 8) + i % 8 : -1));
  MPI_Scatterv(mine, counts, places, MPI_INT, got, rank % 3, MPI_INT, 2, WORLD);
  for (int i = 0; i < rank % 3; i++)
    EXPECT(got[i] == 200 + places[rank] + i);

  for (int i = 0; i < ranks; i++)
    counts[i] = (i + rank) % 3, bytes[i] = places[i] * sizeof(int);
  MPI_Ialltoallw(mine, counts, bytes, types, got, counts, bytes, types, WORLD, &request);
  MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, MPI_INT, mine, counts, places, MPI_INT, WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  for (int i = 0; i < ranks; i++)
    for (int j = 0, at = places[i]; j < counts[i]; j++, at++)
      EXPECT(got[at] == 100 * i + places[rank] + j && mine[at] == got[at]);

  long digit[3] = {rank + 1, -1, 10}, all[3] = {0, -2, 0}, prefix[3], expected = 0;
  MPI_Type_vector(2, 1, 2, MPI_LONG, &spaced);
  MPI_Type_commit(&spaced);
  MPI_Op_create(join, 0, &op);
  MPI_Scan(digit, prefix, 1, spaced, op, WORLD);
  MPI_Iallreduce(digit, all, 1, spaced, op, WORLD, &request);
  MPI_Type_free(&spaced);
  MPI_Op_free(&op);
  EXPECT(op == MPI_OP_NULL);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  for (int i = 0; i < ranks; i++) {
    expected = 10 * expected + i + 1;
    EXPECT(i != rank || prefix[0] == expected);
  }
  EXPECT(all[0] == expected && all[1] == -2);
}

/* Halves of the world in reverse, made again and again, and one from a group. */
static void communicators(void) {
  MPI_Comm half, first_two;
  MPI_Group world, group;
  for (int turn = 0; turn < 20; turn++) {
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    int highest = rank;
    MPI_Bcast(&highest, 1, MPI_INT, 0, half);
    EXPECT(highest == ranks - 2 + rank % 2 && sum_of_ones(half) == ranks / 2);
    MPI_Comm_free(&half);
  }
  MPI_Comm_group(WORLD, &world);
  MPI_Group_incl(world, 2, (int[]){0, 1}, &group);
  if (rank < 2) {
    MPI_Comm_create_group(WORLD, group, 0, &first_two);
    EXPECT(sum_of_ones(first_two) == 2 && sum_of_ones(MPI_COMM_SELF) == 1);
  }
}

static void bad_arguments(void) {
  int class, value = 0;
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Error_class(MPI_Send(&value, 1, MPI_INT, ranks, 0, WORLD), &class);
  EXPECT(class == MPI_ERR_RANK);
  MPI_Error_class(MPI_Bcast(&value, 1, MPI_INT, ranks, WORLD), &class);
  EXPECT(class == MPI_ERR_ROOT && sum_of_ones(WORLD) == ranks);
}

static void deadlock(void) {
  if (rank == 0)
    MPI_Recv(data, 1, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
  MPI_Barrier(WORLD);
}

/* Rank 0 prints how often it slept while it polled for a message. */
static void sleeps(void) {
  usleep(1000 * (1 + getpid() % 7));
  if (rank == 1)
    MPI_Send(data, 1, MPI_BYTE, 0, 0, WORLD);
  int naps = 0;
  for (int found = 0; rank == 0; naps++) {
    MPI_Iprobe(1, 0, WORLD, &found, MPI_STATUS_IGNORE);
    if (found) {
      MPI_Recv(data, 1, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
      printf("%d\n", naps);
      break;
    }
    usleep(300);
  }
}

/* Polls in vain between pieces of work, as a program does that serves requests. */
static void polls_while_working(void) {
  for (int i = 0, found; i < 20000; i++)
    MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, MPI_STATUS_IGNORE);
  MPI_Barrier(WORLD);
}

/* Rank 0 prints how many ranks its host has. */
static void shared(void) {
  MPI_Comm host;
  MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  int size = sum_of_ones(host);
  if (rank == 0)
    printf("%d\n", size);
  MPI_Comm_free(&host);
}

static void sleeps_on_the_clock(void) {
  for (double start = MPI_Wtime(); MPI_Wtime() - start < 0.01;)
    usleep(1000);
}

static void sum_and_wait(int bytes) {
  MPI_Request request;
  MPI_Iallreduce(data, result, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void sum_and_poll(int bytes) {
  MPI_Request request;
  MPI_Iallreduce(data, result, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD, &request);
  for (int found = 0; !found;)
    MPI_Test(&request, &found, MPI_STATUS_IGNORE);
}

static void waited_and_polled_sums(void) { time_loops(sum_and_wait), time_loops(sum_and_poll); }

static void polls_for_ever(void) {
  for (int found = 0; !found;)
    MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, MPI_STATUS_IGNORE);
}

static void waits_for_a_file(void) {
  if (rank == 0)
    await("never", 1);
}

static void different_calls(void) {
  if (rank == 0)
    MPI_Barrier(WORLD);
  sum_of_ones(WORLD);
}

static void window(void) {
  MPI_Win handle;
  MPI_Win_create(data, 8, 1, MPI_INFO_NULL, WORLD, &handle);
}

static void *receive(void *unused) {
  MPI_Recv(result, 1, MPI_BYTE, rank, 0, WORLD, MPI_STATUS_IGNORE);
  return unused;
}

/* Rank 0 keeps its turn, so that the other ranks' two threads are in MPI together. */
static void threads(void) {
  pthread_t thread;
  if (rank == 0) {
    MPI_Recv(result, 1, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
    sleep(60);
  }
  MPI_Send(data, 1, MPI_BYTE, 0, 0, WORLD);
  pthread_create(&thread, NULL, receive, NULL);
  receive(NULL);
}

static void aborts(void) {
  if (rank == 1)
    ABORT(7);
  MPI_Barrier(WORLD);
}

int main(int argc, char **argv) {
  static const struct test cases[] = {CASE(allreduces),
                                      CASE(ping_pong),
                                      CASE(polled_ping_pong),
                                      CASE(race),
                                      CASE(behind_a_message),
                                      CASE(work),
                                      CASE(fallbacks),
                                      CASE(communicators),
                                      CASE(bad_arguments),
                                      CASE(deadlock),
                                      CASE(sleeps),
                                      CASE(shared),
                                      CASE(sleeps_on_the_clock),
                                      CASE(waited_and_polled_sums),
                                      CASE(polls_while_working),
                                      CASE(polls_for_ever),
                                      CASE(window),
                                      CASE(threads),
                                      CASE(different_calls),
                                      CASE(waits_for_a_file),
                                      CASE(aborts)};
  return run_case(argc, argv, cases, sizeof cases / sizeof *cases);
}
