/* Awkward arguments, on four ranks. */

#include "cases.h"
#include <math.h>
#include <xmmintrin.h>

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
  static int values[1 << 15] = {2};
  static long double wide[1 << 13] = {1};
  int value = 2, all[64];
  MPI_Allreduce(MPI_IN_PLACE, values, 1 << 15, MPI_INT, op, WORLD);
  MPI_Allreduce(MPI_IN_PLACE, wide, 1 << 13, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
  EXPECT(values[0] == 2 * ranks && wide[0] == ranks);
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

/* The first four ranks are on one card or on one host, which folds from the left. */
static void bits(void) {
  const double terms[] = {1e16, 1, -1e16, 1, 0, 0, 0, 0};
  for (int late = 0; late < 4; late++) {
    double sum;
    usleep(rank == late ? 20000 : 0);
    MPI_Allreduce(&terms[rank], &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    EXPECT(sum == 1);
  }
  double least[] = {rank == 2 ? -0.0 : 0.0, rank == 1 ? NAN : 1};
  MPI_Allreduce(MPI_IN_PLACE, least, 2, MPI_DOUBLE, MPI_MIN, WORLD);
  EXPECT(signbit(least[0]) && isnan(least[1]));
}

/* The program rounds upwards and flushes subnormals to zero, which must not affect a collective. */
static void float_mode(void) {
  union {
    double real[2];
    long bits[2];
  } sums = {{rank ? 0x1p-80 : 1, 0x1p-1074}};
  _mm_setcsr(0xdfc0);
  MPI_Allreduce(MPI_IN_PLACE, sums.real, 2, MPI_DOUBLE, MPI_SUM, WORLD);
  EXPECT(sums.real[0] == 1 && sums.bits[1] == ranks && _mm_getcsr() >> 6 == 0xdfc0 >> 6);
}

static void signs(void) {
  long with_sign = rank == 1 ? -1 : 1;
  unsigned long without = rank == 1 ? 1 : ~0ul;
  MPI_Allreduce(MPI_IN_PLACE, &with_sign, 1, MPI_LONG, MPI_MIN, WORLD);
  MPI_Allreduce(MPI_IN_PLACE, &without, 1, MPI_UNSIGNED_LONG, MPI_MIN, WORLD);
  EXPECT(with_sign == -1 && without == 1);
}

/* Where MPI has them, rank 0 alone uses the forms with 64-bit counts. */
static void large_counts(void) {
  int value = rank + 1, sum = 0, all[4];
  MPI_Request request;
#if MPI_VERSION >= 4
  if (rank == 0) {
    MPI_Bcast_c(&value, 1, MPI_INT, 1, WORLD);
    MPI_Reduce_c(&value, &sum, 1, MPI_INT, MPI_SUM, 0, WORLD);
    MPI_Allreduce_c(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_MAX, WORLD);
    MPI_Allgatherv_c(&rank, 1, MPI_INT, all, (MPI_Count[]){1, 1, 1, 1}, (MPI_Aint[]){3, 2, 1, 0},
                     MPI_INT, WORLD);
    MPI_Reduce_scatter_c(all, &value, (MPI_Count[]){1, 1, 1, 1}, MPI_INT, MPI_SUM, WORLD);
    MPI_Ibcast_c(&value, 1, MPI_INT, 0, WORLD, &request);
  } else
#endif
  {
    MPI_Bcast(&value, 1, MPI_INT, 1, WORLD);
    MPI_Reduce(&value, &sum, 1, MPI_INT, MPI_SUM, 0, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_MAX, WORLD);
    MPI_Allgatherv(&rank, 1, MPI_INT, all, (int[]){1, 1, 1, 1}, (int[]){3, 2, 1, 0}, MPI_INT,
                   WORLD);
    MPI_Reduce_scatter(all, &value, (int[]){1, 1, 1, 1}, MPI_INT, MPI_SUM, WORLD);
    MPI_Ibcast(&value, 1, MPI_INT, 0, WORLD, &request);
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(sum == 2 * ranks && value == 3 * ranks);
}

/* Odd ranks keep their blocks in every other int. Rank 2 sends from MPI_BOTTOM. */
static void strided_blocks(void) {
  MPI_Datatype spaced, absolute;
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
  MPI_Type_commit(&spaced);
  int stride = 1 + rank % 2, mine[] = {rank, -rank}, all[16] = {0}, other[16] = {0}, two = 2;
  MPI_Datatype type = rank % 2 ? spaced : MPI_INT;
  MPI_Aint address;
  MPI_Get_address(mine, &address);
  MPI_Type_create_hindexed(1, &two, &address, MPI_INT, &absolute);
  MPI_Type_commit(&absolute);

  MPI_Allgather(rank == 2 ? MPI_BOTTOM : mine, rank == 2 ? 1 : 2, rank == 2 ? absolute : MPI_INT,
                all, 2, type, WORLD);
  for (int i = 0; i < 8; i++)
    EXPECT(all[i * stride] == (i % 2 ? -(i / 2) : i / 2) && (stride == 1 || !all[2 * i + 1]));
  MPI_Gather(mine, 2, MPI_INT, other, 2, type, 1, WORLD);
  EXPECT(rank != 1 || !memcmp(all, other, sizeof all));
  MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, all, 2, type, WORLD);
  for (int i = 0; i < 8; i++)
    EXPECT(all[i * stride] == mine[i % 2]);
  MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_INT, all, (int[]){2, 2, 2, 2}, (int[]){6, 4, 2, 0}, type,
                 WORLD);
  EXPECT(all[0] == 3 && all[3 * stride] == -2);
  MPI_Scatter(all, 2, type, other, 2, type, 3, WORLD);
  EXPECT(other[0] == 3 - rank && other[stride] == rank - 3);
}

/* Passes junk for every argument that MPI says is ignored. */
static void ignored(void) {
  void *nowhere = (void *)0x18;
  MPI_Datatype junk = rank % 2 ? MPI_DATATYPE_NULL : (MPI_Datatype)0x18;
  int all[4] = {0}, ones[] = {1, 1, 1, 1}, places[] = {0, 1, 2, 3}, one = rank;
  all[rank] = rank;
  MPI_Allgather(MPI_IN_PLACE, -7, junk, all, 1, MPI_INT, WORLD);
  MPI_Allgatherv(MPI_IN_PLACE, -7, junk, all, ones, places, MPI_INT, WORLD);
  EXPECT(!memcmp(all, places, sizeof all));
  MPI_Alltoall(MPI_IN_PLACE, -7, junk, all, 1, MPI_INT, WORLD);
  if (rank == 1) {
    MPI_Gather(MPI_IN_PLACE, -7, junk, all, 1, MPI_INT, 1, WORLD);
    MPI_Scatter(all, 1, MPI_INT, MPI_IN_PLACE, -7, junk, 1, WORLD);
    MPI_Reduce(MPI_IN_PLACE, &one, 1, MPI_INT, MPI_SUM, 1, WORLD);
  } else {
    MPI_Gather(all, 1, MPI_INT, nowhere, -7, junk, 1, WORLD);
    MPI_Scatter(nowhere, -7, junk, &one, 1, MPI_INT, 1, WORLD);
    MPI_Reduce(&one, nowhere, 1, MPI_INT, MPI_SUM, 1, WORLD);
  }
  EXPECT(one == (rank == 1 ? 6 : rank));
  MPI_Reduce_scatter(ones, rank ? NULL : all, (int[]){4, 0, 0, 0}, MPI_INT, MPI_SUM, WORLD);
  EXPECT(rank || all[3] == 4);
}

static void nothing(void) {
  int zeros[4] = {0};
  MPI_Request requests[3];
  MPI_Bcast(NULL, 0, MPI_INT, 0, WORLD);
  MPI_Reduce(NULL, NULL, 0, MPI_INT, MPI_SUM, 0, WORLD);
  MPI_Allreduce(NULL, NULL, 0, MPI_DOUBLE_INT, MPI_MINLOC, WORLD);
  MPI_Gather(NULL, 0, MPI_INT, NULL, 0, MPI_INT, 0, WORLD);
  MPI_Scatter(NULL, 0, MPI_INT, NULL, 0, MPI_INT, 0, WORLD);
  MPI_Allgather(NULL, 0, MPI_INT, NULL, 0, MPI_INT, WORLD);
  MPI_Allgatherv(NULL, 0, MPI_INT, NULL, zeros, zeros, MPI_INT, WORLD);
  MPI_Alltoall(NULL, 0, MPI_INT, NULL, 0, MPI_INT, WORLD);
  MPI_Reduce_scatter(NULL, NULL, zeros, MPI_INT, MPI_SUM, WORLD);
  MPI_Reduce_scatter_block(NULL, NULL, 0, MPI_INT, MPI_SUM, WORLD);
  MPI_Ibcast(NULL, 0, MPI_INT, 0, WORLD, &requests[0]);
  MPI_Ireduce(NULL, NULL, 0, MPI_INT, MPI_SUM, 0, WORLD, &requests[1]);
  MPI_Iallreduce(NULL, NULL, 0, MPI_INT, MPI_SUM, WORLD, &requests[2]);
  for (int i = 0; i < 3; i++)
    EXPECT(MPI_Wait(&requests[i], MPI_STATUS_IGNORE) == MPI_SUCCESS);
  EXPECT(sum_of_ones(WORLD) == ranks);
}

/* Each call is of 2^32 + 8 bytes, which wraps to 8 in 32 bits. On one rank, MPI touches none. */
static void huge(void) {
  double first;
  MPI_Bcast(&first, (1 << 29) + 1, MPI_DOUBLE, 0, WORLD);
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, &first, (1 << 29) + 1, MPI_DOUBLE, WORLD);
  MPI_Allreduce(MPI_IN_PLACE, &first, (1 << 29) + 1, MPI_DOUBLE, MPI_SUM, WORLD);
}

int main(int argc, char **argv) {
  const struct test cases[] = {
      CASE(datatypes),    CASE(fallbacks),      CASE(bits),    CASE(signs),   CASE(float_mode),
      CASE(large_counts), CASE(strided_blocks), CASE(ignored), CASE(nothing), CASE(huge)};
  return run_case(argc, argv, cases, sizeof cases / sizeof *cases);
}
