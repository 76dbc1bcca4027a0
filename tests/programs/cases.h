/* For programs that run one of several cases: `PROGRAM NAME`. A wrong result aborts the job. */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Open MPI 5 still says that it is of MPI 3. */
#define HAS_MPI_4 (MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5)

/* Open MPI 4 has the persistent collectives as an extension. */
#if !HAS_MPI_4
#include <mpi-ext.h>
#define PERSISTENT(name) MPIX_##name##_init
#else
#define PERSISTENT(name) MPI_##name##_init
#endif

#define WORLD MPI_COMM_WORLD
/* MPICH's MPI_Abort can return before its launcher has ended the rank. */
#define ABORT(status) (MPI_Abort(WORLD, status), _exit(status))
#define EXPECT(condition)                                                                          \
  if (!(condition)) {                                                                              \
    fprintf(stderr, "rank %d, line %d: not %s\n", rank, __LINE__, #condition);                     \
    ABORT(1);                                                                                      \
  }
#define CASE(name)                                                                                 \
  { #name, name }

struct test {
  const char *name;
  void (*run)(void);
};

static int rank, ranks;

static inline int sum_of_ones(MPI_Comm comm) {
  int one = 1, sum = 0;
  MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
  return sum;
}

/* Ranks signal to each other through files, so that MPI makes no progress meanwhile. */
static inline void announce(const char *what) {
  char path[64];
  snprintf(path, sizeof path, "%s.%d", what, rank);
  fclose(fopen(path, "w"));
}

static inline void await(const char *what, int from) {
  char path[64];
  snprintf(path, sizeof path, "%s.%d", what, from);
  while (access(path, F_OK))
    usleep(1000);
}

/* A case whose name has "threads" in it gets MPI_THREAD_MULTIPLE. */
static int run_case(int argc, char **argv, const struct test *cases, size_t count) {
  int level, found = 0;
  if (strstr(argv[1], "threads"))
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  else
    MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &ranks);
  for (size_t i = 0; i < count; i++)
    if (!strcmp(cases[i].name, argv[1]))
      found = 1, cases[i].run();
  EXPECT(found);
  return MPI_Finalize();
}
