/* Awkward uses of MPI, one a run: `cases NAME`. A wrong result aborts the job. */

#include <math.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define EXPECT(condition)                                                                          \
  if (!(condition)) {                                                                              \
    fprintf(stderr, "rank %d, line %d: not %s\n", rank, __LINE__, #condition);                     \
    MPI_Abort(WORLD, 1);                                                                           \
  }

static int rank, ranks;

static int sum_of_ones(MPI_Comm comm) {
  int one = 1, sum = 0;
  MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
  return sum;
}

static void datatypes(void) {
  MPI_Datatype strided, absolute, empty;
  MPI_Type_vector(1000, 1, 2, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  for (int root = 0; root < 2; root++) {
    int data[2000] = {0}, stride = rank % 2 ? 2 : 1;
    for (int i = 0; i < 1000 && rank == root; i++)
      data[i * stride] = i + 1;
    MPI_Bcast(data, rank % 2 ? 1 : 1000, rank % 2 ? strided : MPI_INT, root, WORLD);
    for (int i = 0; i < 2000; i++)
      EXPECT(data[i] == (i % stride || i / stride >= 1000 ? 0 : i / stride + 1));
  }

  struct {
    double value;
    int index;
  } pairs[3] = {{0}};
  if (rank == 0)
    pairs[2].value = 2.5, pairs[2].index = 7;
  MPI_Bcast(pairs, 3, MPI_DOUBLE_INT, 0, WORLD);
  EXPECT(pairs[2].value == 2.5 && pairs[2].index == 7);

  int number = rank == 1 ? 42 : 0, one = 1;
  MPI_Aint address;
  MPI_Get_address(&number, &address);
  MPI_Type_create_hindexed(1, &one, &address, MPI_INT, &absolute);
  MPI_Type_commit(&absolute);
  MPI_Bcast(MPI_BOTTOM, 1, absolute, 1, WORLD);
  EXPECT(number == 42);

#if MPI_VERSION >= 4
  MPI_Type_contiguous_c(1, MPI_INT, &absolute);
#else
  MPI_Type_contiguous(1, MPI_INT, &absolute);
#endif
  MPI_Type_commit(&absolute);
  number = rank;
  MPI_Bcast(&number, 1, absolute, 2, WORLD);
  EXPECT(number == 2);

  MPI_Type_contiguous(0, MPI_INT, &empty);
  MPI_Type_commit(&empty);
  MPI_Bcast(NULL, rank ? 0 : 5, rank ? MPI_INT : empty, 0, WORLD);
  number = rank;
  MPI_Bcast(&number, 1, MPI_INT, 1, WORLD);
  EXPECT(number == 1);
}

static void add(void *in, void *out, int *count, MPI_Datatype *type) {
  (void)type;
  for (int i = 0; i < *count; i++)
    ((int *)out)[i] += ((int *)in)[i];
}

static void fallbacks(void) {
  MPI_Op op;
  MPI_Op_create(add, 1, &op);
  int value = 2, all[64];
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, op, WORLD);
  EXPECT(value == 2 * ranks);
  long double wide = 1;
  MPI_Allreduce(MPI_IN_PLACE, &wide, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
  EXPECT(wide == ranks);
  EXPECT(sum_of_ones(MPI_COMM_SELF) == 1);

  MPI_Comm half, inter;
  MPI_Comm_split(WORLD, rank % 2, 0, &half);
  MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 0, &inter);
  EXPECT(sum_of_ones(inter) == ranks / 2);

  int ones[64], places[64];
  for (int i = 0; i < ranks; i++)
    ones[i] = 1, places[i] = ranks - 1 - i;
  MPI_Request request;
  MPI_Igatherv(&rank, 1, MPI_INT, all, ones, places, MPI_INT, 0, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(rank != 0 || all[0] == ranks - 1);

  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  EXPECT(MPI_Bcast(&value, 1, MPI_INT, ranks, WORLD) != MPI_SUCCESS);
  EXPECT(MPI_Bcast(&value, -1, MPI_INT, 0, WORLD) != MPI_SUCCESS);
}

/* More communicators than a card has room for, twice over. */
static void crowd(void) {
  MPI_Comm comms[70];
  for (int pass = 0; pass < 2; pass++) {
    for (int i = 0; i < 70; i++) {
      MPI_Comm_dup(WORLD, &comms[i]);
      EXPECT(sum_of_ones(comms[i]) == ranks);
    }
    for (int i = 0; i < 70; i++)
      MPI_Comm_free(&comms[i]);
  }
}

static void one_rank_cannot_set_up(void) {
  if (rank == 1)
    setenv("NETFOLD_INTERFACE", "absent", 1);
  EXPECT(sum_of_ones(WORLD) == ranks && sum_of_ones(WORLD) == ranks);
}

/* Rank 1's send ends only if MPI runs on rank 0 while that waits in the Barrier. */
static void progress(void) {
  static char message[1 << 20];
  MPI_Barrier(WORLD);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0)
    MPI_Irecv(message, sizeof message, MPI_BYTE, 1, 0, WORLD, &request);
  if (rank == 1) {
    usleep(50000);
    MPI_Ssend(message, sizeof message, MPI_BYTE, 0, 0, WORLD);
  }
  MPI_Barrier(WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Four ranks on one card, which folds from the left. */
static void bits(void) {
  const double terms[] = {1e16, 1, -1e16, 1};
  for (int late = 0; late < ranks; late++) {
    double sum;
    usleep(rank == late ? 20000 : 0);
    MPI_Allreduce(&terms[rank], &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    EXPECT(sum == 1);
  }
  double least[] = {rank == 2 ? -0.0 : 0.0, rank == 1 ? NAN : 1};
  MPI_Allreduce(MPI_IN_PLACE, least, 2, MPI_DOUBLE, MPI_MIN, WORLD);
  EXPECT(signbit(least[0]) && isnan(least[1]));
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

/* More often than there is room for, so that a group left behind would show. */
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

/* As MPICH does for its shared memory, but killed before it can remove the file. */
static void litter(void) {
  char path[] = "tmp/mpich_shar_tmpXXXXXX", *here = getcwd(NULL, 0), whole[4096];
  snprintf(whole, sizeof whole, "%s/%s", here, path);
  EXPECT(mkstemp(whole) >= 0);
  free(here);
}

/* Where MPI has them, rank 0 alone uses the forms with 64-bit counts. */
static void large_counts(void) {
  int value = rank + 1, sum = 0;
#if MPI_VERSION >= 4
  if (rank == 0) {
    MPI_Bcast_c(&value, 1, MPI_INT, 1, WORLD);
    MPI_Reduce_c(&value, &sum, 1, MPI_INT, MPI_SUM, 0, WORLD);
    MPI_Allreduce_c(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_MAX, WORLD);
  } else
#endif
  {
    MPI_Bcast(&value, 1, MPI_INT, 1, WORLD);
    MPI_Reduce(&value, &sum, 1, MPI_INT, MPI_SUM, 0, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_MAX, WORLD);
  }
  EXPECT(sum == 2 * ranks);
}

/* One call for the cards, and one for the library. */
static void profiled(void) {
  int truth = rank;
  EXPECT(sum_of_ones(WORLD) == ranks);
  MPI_Allreduce(MPI_IN_PLACE, &truth, 1, MPI_INT, MPI_LAND, WORLD);
  EXPECT(!truth);
}

/* MPI-IO makes collective calls of its own, which reach the plugin too. */
static void files(void) {
  MPI_File file;
  int other = -1;
  MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  MPI_File_write_at_all(file, rank * sizeof rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_sync(file);
  MPI_Barrier(WORLD);
  MPI_File_sync(file);
  MPI_File_read_at_all(file, (rank + 1) % ranks * sizeof rank, &other, 1, MPI_INT,
                       MPI_STATUS_IGNORE);
  MPI_File_close(&file);
  EXPECT(other == (rank + 1) % ranks);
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
  for (int i = 0; i < 2; i++)
    MPI_Comm_dup(WORLD, &comms[i]);
  for (int i = 0; i < 2; i++) {
    pthread_create(&workers[i], NULL, sum_often, &comms[(rank + i) % 2]);
    usleep(100000);
  }
  for (int i = 0; i < 2; i++)
    pthread_join(workers[i], NULL);
}

static void mismatch(void) {
  int values[2] = {0};
  MPI_Allreduce(MPI_IN_PLACE, values, 1 + rank % 2, MPI_INT, MPI_SUM, WORLD);
}

/* Leaves a daemon behind, then says that it is under way. */
static void get_going(void) {
  if (rank == 0 && fork() == 0) {
    setsid();
    for (int fd = 0; fd < 1024; fd++)
      close(fd);
    execlp("sleep", "sleep", "600", (char *)NULL);
  }
  MPI_Barrier(WORLD);
  if (rank == 0)
    puts("going"), fflush(stdout);
}

static void hang(void) {
  get_going();
  signal(SIGTERM, SIG_IGN);
  if (rank == 0)
    sleep(600);
  MPI_Barrier(WORLD);
}

static void crash(void) {
  get_going();
  if (rank == 1)
    usleep(100000), raise(SIGKILL);
  MPI_Barrier(WORLD);
}

int main(int argc, char **argv) {
#define CASE(name)                                                                                 \
  { #name, name }
  const struct {
    const char *name;
    void (*run)(void);
  } cases[] = {CASE(delete_callbacks),
               CASE(pending_dup),
               CASE(spawn),
               CASE(files),
               CASE(threads),
               CASE(large_counts),
               CASE(profiled),
               CASE(litter),
               CASE(datatypes),
               CASE(fallbacks),
               CASE(crowd),
               CASE(one_rank_cannot_set_up),
               CASE(progress),
               CASE(bits),
               CASE(finalize),
               CASE(mismatch),
               CASE(hang),
               CASE(crash)};
  int level;
  if (strcmp(argv[1], "threads"))
    MPI_Init(&argc, &argv);
  else
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &ranks);
  int found = 0;
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    if (!strcmp(cases[i].name, argv[1]))
      found = 1, cases[i].run();
  EXPECT(found);
  MPI_Finalize();
  return 0;
}
