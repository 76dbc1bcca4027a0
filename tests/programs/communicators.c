/* Creating, using and freeing communicators, on four ranks. */

#include "cases.h"
#include <pthread.h>

/* More busy communicators than a card has room for, twice over. */
static void crowd(void) {
  MPI_Comm comms[70];
  for (int pass = 0; pass < 2; pass++) {
    for (int i = 0; i < 70; i++) {
      MPI_Comm_dup(WORLD, &comms[i]);
      for (int call = 0; call < 16; call++)
        EXPECT(sum_of_ones(comms[i]) == ranks);
    }
    for (int i = 0; i < 70; i++)
      MPI_Comm_free(&comms[i]);
  }
}

/* A hundred communicators are used five times each. Seven busy ones then each want a wide window,
 * and at last the hundred are used again. Only the busy ones call Reduce. */
static void idle(void) {
  static int data[1000], sums[1000];
  MPI_Comm comms[107];
  for (int i = 0; i < 107; i++) {
    MPI_Comm_dup(WORLD, &comms[i]);
    for (int call = 0; call < 5 && i < 100; call++)
      EXPECT(sum_of_ones(comms[i]) == ranks);
  }
  for (int call = 0; call < 7 * 40; call++) {
    data[999] = call;
    MPI_Reduce(data, sums, 1000, MPI_INT, MPI_SUM, 0, comms[100 + call % 7]);
    EXPECT(rank != 0 || sums[999] == ranks * call);
  }
  for (int i = 0; i < 100; i++)
    EXPECT(sum_of_ones(comms[i]) == ranks);
}

/* Rank 0 is in no MPI call while the others make communicators and set their groups up, some at
 * once and the later ones at their first call. */
static void members_only(void) {
  MPI_Group world, others;
  MPI_Comm_group(WORLD, &world);
  MPI_Group_excl(world, 1, (int[]){0}, &others);
  for (int i = 0; i < 40 && rank != 0; i++) {
    MPI_Comm comm;
    MPI_Comm_create_group(WORLD, others, 0, &comm);
    EXPECT(sum_of_ones(comm) == ranks - 1);
  }
  announce("done");
  await("done", 1);
}

static void reused_handle(void) {
  MPI_Comm comm, before[60] = {0};
  int reused = 0;
  for (int i = 0; i < 60; i++) {
    MPI_Comm_split(WORLD, i % 2 ? rank % 2 : 0, 0, &comm);
    for (int earlier = 0; earlier < i; earlier++)
      reused |= comm == before[earlier];
    EXPECT(sum_of_ones(comm) == (i % 2 ? ranks / 2 : ranks));
    before[i] = comm;
    MPI_Comm_free(&comm);
  }
  EXPECT(reused);
}

/* Splits and frees in an inner loop, on three sets of hosts and with the ranks in changing orders.
 */
static void inner_loop(void) {
  for (int i = 0; i < 225; i++) {
    MPI_Comm comm;
    int own, size, root_rank = rank, all[4], step = i % 2 ? 1 : -1;
    MPI_Comm_split(WORLD, rank == i % 3 ? MPI_UNDEFINED : 0, step * rank, &comm);
    if (comm == MPI_COMM_NULL)
      continue;
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &size);
    MPI_Bcast(&root_rank, 1, MPI_INT, 0, comm);
    EXPECT(root_rank == (step < 0 ? 3 : i % 3 == 0));
    MPI_Gather(&own, 1, MPI_INT, all, 1, MPI_INT, 1, comm);
    for (int other = 0; other < size && own == 1; other++)
      EXPECT(all[other] == other);
    EXPECT(sum_of_ones(comm) == 3);
    MPI_Comm_free(&comm);
  }
}

static void unused(void) {
  MPI_Comm comm;
  for (int i = 0; i < 100; i++)
    MPI_Comm_dup(WORLD, &comm);
}

static void ibarrier(MPI_Comm comm) {
  MPI_Request request;
  MPI_Ibarrier(comm, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void unused_after_nonblocking(void) {
  ibarrier(WORLD);
  unused();
}

/* Only the world's order, ((1e16 + 1) - 1e16) + 1, gives 1. */
static void reversed_sum(void) {
  MPI_Comm comm;
  double sum = (double[]){1e16, 1, -1e16, 1}[rank];
  MPI_Comm_split(WORLD, 0, -rank, &comm);
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, comm);
  EXPECT(sum == 1);
}

/* A communicator that has only nonblocking calls reuses a group, and less used ones crowd the card.
 */
static void reused_among_idle(void) {
  MPI_Comm comm, other;
  ibarrier(WORLD);
  MPI_Comm_dup(WORLD, &comm);
  MPI_Comm_free(&comm);
  MPI_Comm_dup(WORLD, &comm);
  ibarrier(comm);
  usleep(300000);
  for (int i = 0; i < 80; i++) {
    MPI_Comm_dup(WORLD, &other);
    MPI_Barrier(other);
  }
  ibarrier(comm);
}

/* The last communicator's large calls do not gain until the others have given their room up. */
static void squeezed(void) {
  static int data[16000];
  MPI_Comm comms[10];
  for (int i = 0; i < 10; i++) {
    MPI_Comm_dup(WORLD, &comms[i]);
    for (int call = 0; call < 20; call++) {
      MPI_Barrier(WORLD);
      MPI_Allreduce(MPI_IN_PLACE, data, i < 9 ? 500 : 16000, MPI_INT, MPI_SUM, comms[i]);
    }
  }
  for (int i = 0; i < 9; i++)
    MPI_Comm_free(&comms[i]);
  usleep(300000);
  for (int call = 0; call < 30; call++)
    MPI_Bcast(data, 16000, MPI_INT, 0, comms[9]);
}

/* Seven wide groups and the world's fill the card, and are freed. A communicator of other ranks
 * then needs a wide group at its first call. */
static void after_freed(void) {
  static int data[1000];
  MPI_Comm comms[7], three;
  for (int i = 0; i < 7; i++) {
    MPI_Comm_dup(WORLD, &comms[i]);
    for (int call = 0; call < 20; call++) {
      MPI_Allreduce(MPI_IN_PLACE, data, 1000, MPI_INT, MPI_SUM, comms[i]);
      MPI_Allreduce(MPI_IN_PLACE, data, 1000, MPI_INT, MPI_SUM, WORLD);
    }
  }
  for (int i = 0; i < 7; i++)
    MPI_Comm_free(&comms[i]);
  usleep(1000000);
  MPI_Comm_split(WORLD, rank == 0 ? MPI_UNDEFINED : 0, 0, &three);
  if (rank != 0)
    MPI_Allreduce(MPI_IN_PLACE, data, 1000, MPI_INT, MPI_SUM, three);
}

/* On two hosts, with two ranks on each. */
static void one_host(void) {
  MPI_Comm host;
  MPI_Comm_split(WORLD, rank / 2, 0, &host);
  EXPECT(sum_of_ones(host) == 2 && sum_of_ones(WORLD) == 4);
}

static int at_finalize(MPI_Comm comm, int key, void *value, void *extra) {
  (void)comm, (void)key, (void)value, (void)extra;
  EXPECT(sum_of_ones(WORLD) == ranks);
  return MPI_SUCCESS;
}

static void finalize(void) {
  int key;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, &key, NULL);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

static int on_delete(MPI_Comm comm, int key, void *value, void *extra) {
  (void)key, (void)value, (void)extra;
  EXPECT(sum_of_ones(comm) == ranks);
  return MPI_SUCCESS;
}

/* Makes more communicators than a card has room for, so that a leaked group would show. */
static void delete_callbacks(void) {
  int key;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, NULL);
  for (int i = 0; i < 70; i++) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_attr(comm, key, NULL);
    if (i % 10)
      MPI_Barrier(comm);
    MPI_Comm_free(&comm);
  }
}

/* Rank 0 waits in a call while its duplicate cannot complete. */
static void pending_dup(void) {
  static int data[40000];
  MPI_Comm other, copy;
  MPI_Request request;
  MPI_Comm_dup(WORLD, &other);
  if (rank == 0)
    MPI_Comm_idup(other, &copy, &request);
  MPI_Allreduce(MPI_IN_PLACE, data, 40000, MPI_INT, MPI_SUM, WORLD);
  if (rank != 0)
    MPI_Comm_idup(other, &copy, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void spawn(void) {
  char self[4096] = {0}, *arguments[] = {"spawn", NULL};
  MPI_Comm inter, all;
  MPI_Comm_get_parent(&inter);
  EXPECT(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
  if (inter == MPI_COMM_NULL)
    MPI_Comm_spawn(self, arguments, 1, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE);
  MPI_Intercomm_merge(inter, 0, &all);
  EXPECT(sum_of_ones(all) == 5);
  MPI_Comm_free(&all);
  MPI_Comm_disconnect(&inter);
}

static void *sum_often(void *comm) {
  for (int i = 0; i < 20; i++)
    EXPECT(sum_of_ones(*(MPI_Comm *)comm) == ranks);
  return NULL;
}

/* Odd and even ranks come to two new communicators in opposite orders. */
static void threads(void) {
  MPI_Comm comms[2];
  pthread_t workers[2];
  /* A communicator that is made this way gets its group at its thread's first call. */
  for (int i = 0; i < 2; i++) {
    MPI_Request request;
    MPI_Comm_idup(WORLD, &comms[i], &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  for (int i = 0; i < 2; i++) {
    pthread_create(&workers[i], NULL, sum_often, &comms[(rank + i) % 2]);
    usleep(100000);
  }
  for (int i = 0; i < 2; i++)
    pthread_join(workers[i], NULL);
}

int main(int argc, char **argv) {
  const struct test cases[] = {CASE(crowd),
                               CASE(idle),
                               CASE(members_only),
                               CASE(reused_handle),
                               CASE(one_host),
                               CASE(finalize),
                               CASE(delete_callbacks),
                               CASE(pending_dup),
                               CASE(spawn),
                               CASE(threads),
                               CASE(inner_loop),
                               CASE(unused),
                               CASE(after_freed),
                               CASE(unused_after_nonblocking),
                               CASE(reversed_sum),
                               CASE(reused_among_idle),
                               CASE(squeezed)};
  return run_case(argc, argv, cases, sizeof cases / sizeof *cases);
}
