/* What a program may rely on, whichever library is preloaded into it. */

#define _GNU_SOURCE
#include "cases.h"
#include <dlfcn.h>
#include <sys/resource.h>

static void *library(void) {
  Dl_info info;
  dladdr(dlsym(RTLD_DEFAULT, "PMPI_Comm_rank"), &info);
  return dlopen(info.dli_fname, RTLD_NOW);
}

extern void weak_gather_c(void) __asm__("MPI_Gather_c") __attribute__((weak));

static void symbols(void) {
  const char *names[] = {"MPI_Gather_c",     "PMPI_Send_c",     "MPI_Session_init",
                         "MPIX_Bcast_init",  "MPI_Bcast_init",  "MPI_Request_get_status_all",
                         "MPI_Bcast_init_c", "MPIX_Scan_init_c"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    EXPECT(!dlsym(RTLD_DEFAULT, names[i]) == !dlsym(library(), names[i]));
  EXPECT(!weak_gather_c == !dlsym(library(), "MPI_Gather_c"));
}

#define BYPASS(name) ((__typeof__(name) *)dlsym(library(), #name))

/* The Bcast's result must be unpacked, and a peer's send needs this rank's progress meanwhile. */
static void waits_by_dlsym(void) {
  static int data[1 << 14];
  MPI_Datatype strided;
  MPI_Type_vector(1 << 13, 1, 2, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  for (int way = 0; way < 8; way++) {
    MPI_Request request, receive = MPI_REQUEST_NULL;
    MPI_Status status;
    int done = 0, index;
    if (rank == 1)
      MPI_Irecv(NULL, 0, MPI_INT, 0, 0, WORLD, &receive);
    if (rank == 0)
      MPI_Ssend(NULL, 0, MPI_INT, 1, 0, WORLD);
    data[2] = rank ? -1 : way;
    MPI_Ibcast(data, 1, strided, 0, WORLD, &request);
    while (request != MPI_REQUEST_NULL)
      way == 0   ? BYPASS(MPI_Wait)(&request, &status)
      : way == 1 ? BYPASS(MPI_Waitall)(1, &request, &status)
      : way == 2 ? BYPASS(MPI_Waitany)(1, &request, &index, &status)
      : way == 3 ? BYPASS(MPI_Waitsome)(1, &request, &done, &index, &status)
      : way == 4 ? BYPASS(MPI_Test)(&request, &done, &status)
      : way == 5 ? BYPASS(MPI_Testall)(1, &request, &done, &status)
      : way == 6 ? BYPASS(MPI_Testany)(1, &request, &index, &done, &status)
                 : BYPASS(MPI_Testsome)(1, &request, &done, &index, &status);
    EXPECT(data[2] == way);
    MPI_Wait(&receive, &status);
  }
}

static void waits_by_dlsym_with_threads(void) { waits_by_dlsym(); }

static void persistent_by_dlsym(void) {
  MPI_Request request;
  int one = 1, sum;
  PERSISTENT(Allreduce)(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
  MPI_Start(&request);
  BYPASS(MPI_Wait)(&request, MPI_STATUS_IGNORE);
  EXPECT(sum == ranks);
  MPI_Request_free(&request);
}

static void all_by_dlsym(void) {
  MPI_Request request;
  PERSISTENT(Barrier)(WORLD, MPI_INFO_NULL, &request);
  BYPASS(MPI_Start)(&request);
  BYPASS(MPI_Wait)(&request, MPI_STATUS_IGNORE);
}

static int callbacks;

/* `PMPI_` is how Fortran enters. */
static int meet(MPI_Comm comm) {
  int one = 1, sum = 0, got = -1;
  PMPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
  MPI_Sendrecv(&rank, 1, MPI_INT, rank ^ 1, 0, &got, 1, MPI_INT, rank ^ 1, 0, WORLD,
               MPI_STATUS_IGNORE);
  EXPECT(sum == ranks && got == (rank ^ 1));
  return callbacks++, MPI_SUCCESS;
}

static int on_copy(MPI_Comm comm, int key, void *state, void *old, void *new, int *copies) {
  return *copies = 1, meet(WORLD);
}

static int on_delete(MPI_Comm comm, int key, void *value, void *state) { return meet(WORLD); }

static void on_error(MPI_Comm *comm, int *code, ...) { meet(*comm); }

static int on_query(void *state, MPI_Status *status) { return MPI_SUCCESS; }

static int on_cancel(void *state, int is_complete) { return MPI_SUCCESS; }

static int on_free(void *state) { return meet(WORLD); }

static void on_fold(void *in, void *out, int *count, MPI_Datatype *type) {
  MPI_Barrier(MPI_COMM_SELF);
  MPI_Reduce_local(in, out, *count, *type, MPI_SUM);
}

/* Rank 0 makes from callbacks the calls that the others make directly. */
static void nested(void) {
  MPI_Comm first, second;
  MPI_Errhandler handler;
  MPI_Request request;
  MPI_Op op;
  int key, one = 1, sum;
  MPI_Comm_create_keyval(on_copy, on_delete, &key, NULL);
  MPI_Comm_dup(WORLD, &first);
  MPI_Comm_set_attr(first, key, NULL);
  MPI_Comm_dup(first, &second);
  MPI_Comm_free(&second);
  MPI_Comm_free(&first);
  MPI_Comm_create_errhandler(on_error, &handler);
  MPI_Comm_set_errhandler(WORLD, handler);
  rank ? meet(WORLD) : MPI_Allreduce(&one, &sum, 1, MPI_DOUBLE, MPI_BAND, WORLD);
  if (rank == 0) {
    MPI_Grequest_start(on_query, on_free, on_cancel, NULL, &request);
    MPI_Grequest_complete(request);
  }
  rank ? meet(WORLD) : MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Op_create(on_fold, 1, &op);
  MPI_Allreduce(&one, &sum, 1, MPI_INT, op, WORLD);
  EXPECT(sum == ranks && callbacks == 5);
}

static void use(MPI_Comm comm) {
  MPI_Request request;
  int own, size, got;
  MPI_Comm_rank(comm, &own);
  MPI_Comm_size(comm, &size);
  MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request);
  EXPECT(sum_of_ones(comm) == size);
  MPI_Send(&own, 1, MPI_INT, (own + 1) % size, 0, comm);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT((got + 1) % size == own);
  MPI_Comm_free(&comm);
}

/* On four ranks. */
static void constructors(void) {
  MPI_Comm made, other, half, inter;
  MPI_Request requests[2];
  MPI_Group all;
  int next = (rank + 1) % 4, previous = (rank + 3) % 4, one = 1;
  MPI_Comm_idup(WORLD, &made, requests);
  if (rank == 0)
    MPI_Wait(requests, MPI_STATUS_IGNORE);
  EXPECT(sum_of_ones(WORLD) == 4);
  MPI_Wait(requests, MPI_STATUS_IGNORE);
  use(made);

  MPI_Comm_group(WORLD, &all);
#if HAS_MPI_4
  /* The ranks first use these in different orders. */
  MPI_Comm_idup_with_info(WORLD, MPI_INFO_NULL, &made, requests);
  MPI_Comm_idup_with_info(WORLD, MPI_INFO_NULL, &other, requests + 1);
  MPI_Waitall(2, requests, (MPI_Status[2]){{0}});
  for (int i = 0; i < 2; i++)
    MPI_Ibarrier((rank + i) % 2 ? made : other, requests + i);
  MPI_Waitall(2, requests, (MPI_Status[2]){{0}});
  use(made), use(other);
  MPI_Comm_create_from_group(all, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made), use(made);
#endif
  MPI_Comm_dup_with_info(WORLD, MPI_INFO_NULL, &made), use(made);
  MPI_Comm_create(WORLD, all, &made), use(made);
  MPI_Comm_create_group(WORLD, all, 5, &made), use(made);
  MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made), use(made);
  MPI_Cart_create(WORLD, 2, (int[]){2, 2}, (int[]){0, 0}, 0, &other);
  MPI_Cart_sub(other, (int[]){0, 1}, &made), use(made), use(other);
  MPI_Graph_create(WORLD, 4, (int[]){1, 2, 3, 4}, (int[]){1, 0, 3, 2}, 0, &made), use(made);
  MPI_Dist_graph_create(WORLD, 1, &rank, &one, &next, &one, MPI_INFO_NULL, 0, &made), use(made);
  MPI_Dist_graph_create_adjacent(WORLD, 1, &previous, &one, 1, &next, &one, MPI_INFO_NULL, 0,
                                 &made);
  use(made);
  MPI_Comm_split(WORLD, rank % 2, -rank, &half);
  MPI_Intercomm_create(half, 0, WORLD, 3 - rank % 2, 9, &inter);
  MPI_Comm_idup(inter, &other, requests);
  MPI_Wait(requests, MPI_STATUS_IGNORE);
  MPI_Barrier(other);
  MPI_Intercomm_merge(other, rank % 2, &made), use(made), use(half);
}

/* Only rank 1 has a low limit. Later it opens files until it can open no more. */
static void descriptors(void) {
  MPI_Comm copy;
  int opened = 0;
  if (rank == 1)
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){96, 96});
  for (int i = 0; i < 40; i++) {
    MPI_Comm_dup(WORLD, &copy);
    EXPECT(sum_of_ones(copy) == ranks);
  }
  while (rank == 1 && dup(0) >= 0)
    opened++;
  EXPECT(rank != 1 || opened >= 16);
  MPI_Comm_dup(WORLD, &copy);
  EXPECT(sum_of_ones(copy) == ranks && sum_of_ones(WORLD) == ranks);
}

static int errors;

static void count_error(MPI_Comm *comm, int *code, ...) { errors++; }

/* The library must give the same answer, and run the handler as often, without netfold. */
#define REFUSED(name, ...)                                                                         \
  {                                                                                                \
    int class, wanted, before = errors;                                                            \
    MPI_Error_class(name(__VA_ARGS__), &class);                                                    \
    EXPECT(errors == before + 1);                                                                  \
    MPI_Error_class(BYPASS(name)(__VA_ARGS__), &wanted);                                           \
    EXPECT(class == wanted);                                                                       \
  }

/* Only rank 0 errs, at first with the world's errors fatal. The ranks then go on together. */
static void mistakes(void) {
  MPI_Comm comm;
  MPI_Errhandler handler;
  MPI_Datatype uncommitted, derived;
  MPI_Request request;
  int data[64] = {0}, out[64], ones[] = {1, 1, 1, 1};
  MPI_Comm_dup(WORLD, &comm);
  MPI_Comm_create_errhandler(count_error, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Type_vector(4, 1, 2, MPI_INT, &uncommitted);
  MPI_Type_vector(4, 1, 2, MPI_INT, &derived);
  MPI_Type_commit(&derived);
  if (rank == 0) {
    REFUSED(MPI_Bcast, data, 1, uncommitted, 0, comm);
    REFUSED(MPI_Ibcast, data, 1, uncommitted, 1, comm, &request);
    REFUSED(MPI_Bcast, data, 1, MPI_DATATYPE_NULL, 0, comm);
    REFUSED(MPI_Bcast, data, -1, MPI_INT, 0, comm);
    REFUSED(MPI_Bcast, data, 1, MPI_INT, ranks, comm);
    REFUSED(MPI_Gather, data, 1, uncommitted, out, 4, MPI_INT, 0, comm);
    REFUSED(MPI_Allgatherv, data, 1, uncommitted, out, ones, ones, MPI_INT, comm);
    REFUSED(MPI_Allreduce, data, out, 1, MPI_INT, MPI_OP_NULL, comm);
    REFUSED(MPI_Allreduce, data, out, 1, MPI_DOUBLE, MPI_BXOR, comm);
    REFUSED(MPI_Allreduce, data, out, 1, uncommitted, MPI_SUM, comm);
    REFUSED(MPI_Recv, data, 1, MPI_INT, 1, -9, comm, MPI_STATUS_IGNORE);
    REFUSED(MPI_Send, data, 1, uncommitted, 1, 0, comm);
#ifdef MPICH
    REFUSED(MPI_Allreduce, NULL, out, 1, MPI_INT, MPI_SUM, comm);
    REFUSED(MPI_Bcast, data, 1, (MPI_Datatype)MPI_SUM, 0, comm);
#endif
    /* A library may tell the world's handler of these. */
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    REFUSED(MPI_Allreduce, data, data, 2, MPI_INT, MPI_SUM, comm);
    REFUSED(MPI_Comm_dup, MPI_COMM_NULL, &(MPI_Comm){(MPI_Comm)12345});
    REFUSED(MPI_Reduce, data, data, 2, MPI_INT, MPI_SUM, 0, comm);
    REFUSED(MPI_Allreduce, data, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, comm);
#ifdef MPICH
    REFUSED(MPI_Barrier, (MPI_Comm)MPI_SUM);
#endif
  }
  for (int i = 0; i < 20; i++)
    EXPECT(sum_of_ones(comm) == ranks);
}

/* Leaves the checkers nothing of its own to report. */
static void tidy(void) {
  MPI_Request request;
  int *values = calloc(600, sizeof(int));
  for (int i = 0; i < 3; i++) {
    values[599] = 1;
    MPI_Iallreduce(MPI_IN_PLACE, values, 600, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Bcast(values, 600, MPI_INT, 0, WORLD);
    EXPECT(values[599] == ranks && sum_of_ones(WORLD) == ranks);
  }
  free(values);
}

static void program_number(void) {
  int *number, found, sum;
  MPI_Comm_get_attr(WORLD, MPI_APPNUM, &number, &found);
  MPI_Allreduce(number, &sum, 1, MPI_INT, MPI_SUM, WORLD);
  printf("rank %d of %d: program %d, sum %d\n", rank, ranks, *number, sum);
}

int main(int argc, char **argv) {
  const struct test cases[] = {CASE(symbols),
                               CASE(waits_by_dlsym),
                               CASE(waits_by_dlsym_with_threads),
                               CASE(persistent_by_dlsym),
                               CASE(all_by_dlsym),
                               CASE(nested),
                               CASE(constructors),
                               CASE(descriptors),
                               CASE(mistakes),
                               CASE(tidy),
                               CASE(program_number)};
  return run_case(argc, argv, cases, sizeof cases / sizeof *cases);
}
