/* The forms of each collective, and reductions that the cards cannot fold. For up to 8 ranks. */

#include "cases.h"
#include <stdint.h>

enum { BLOCKING, NONBLOCKING, PERSISTING, FORMS };
static MPI_Request request;
static int form;

/* Makes a call in the present form. A persistent one is only created. */
#define START(name, iname, ...)                                                                    \
  (form == BLOCKING      ? MPI_##name(__VA_ARGS__, WORLD)                                          \
   : form == NONBLOCKING ? MPI_##iname(__VA_ARGS__, WORLD, &request)                               \
                         : PERSISTENT(name)(__VA_ARGS__, WORLD, MPI_INFO_NULL, &request))
#define CALL(...) (START(__VA_ARGS__), finish())

static void finish(void) {
  if (form == PERSISTING)
    MPI_Start(&request);
  if (form != BLOCKING)
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (form == PERSISTING)
    MPI_Request_free(&request);
}

static void chars(void) {
  char mine[] = {100, rank ? 1 : -1}, sum[2], least[2];
  MPI_Allreduce(mine, sum, 2, MPI_CHAR, MPI_SUM, WORLD);
  MPI_Allreduce(mine, least, 2, MPI_CHAR, MPI_MIN, WORLD);
  EXPECT(sum[0] == (char)(100 * ranks) && sum[1] == ranks - 2 && least[1] == -1);
}

/* A 16-bit float, with the bits of its 1 and 2, and of the least number that adding 1 leaves
 * unchanged. */
static inline void reduce_halves(MPI_Datatype type, uint16_t one, uint16_t two, uint16_t large) {
  const uint16_t minus = 0x8000,
                 mine[] = {one, rank ? 0 : minus | two, rank ? rank == 1 ? one : 0 : large, 1};
  uint16_t sum[4], least[4], most[4];
  MPI_Allreduce(mine, sum, 4, type, MPI_SUM, WORLD);
  MPI_Allreduce(mine, least, 4, type, MPI_MIN, WORLD);
  MPI_Allreduce(mine, most, 4, type, MPI_MAX, WORLD);
  EXPECT(sum[0] == 2 * two - one && sum[1] == (minus | two) && sum[2] == large && sum[3] == 4);
  EXPECT(least[1] == (minus | two) && least[2] == 0 && most[1] == 0 && most[2] == large);
}

/* For four ranks, with each 16-bit float that the library has. */
static void halves(void) {
#ifdef MPIX_C_FLOAT16
  if (MPIX_C_FLOAT16 != MPI_DATATYPE_NULL)
    reduce_halves(MPIX_C_FLOAT16, 0x3c00, 0x4000, 0x6800);
#endif
#ifdef MPIX_BFLOAT16
  if (MPIX_BFLOAT16 != MPI_DATATYPE_NULL)
    reduce_halves(MPIX_BFLOAT16, 0x3f80, 0x4000, 0x4380);
#endif
}

/* Strings of digits, with a gap that no call may touch. Joining them does not commute. */
typedef struct {
  long value, gap, scale;
} Digits;
static MPI_Datatype digits_type;

static void join(void *left, void *right, int *count, MPI_Datatype *type) {
  EXPECT(*type == digits_type);
  for (Digits *a = left, *b = right; a < (Digits *)left + *count; a++, b++)
    b->value += a->value * b->scale, b->scale *= a->scale;
}

static int is_joined(Digits got, int item, int sources) {
  long value = 0;
  for (int from = 0; from < sources; from++)
    value = 10 * value + (from + item) % 10;
  return got.value == value && got.gap == 7;
}

static void own_op(void) {
  for (form = 0; form < FORMS; form++)
    for (int call = 0; call < 6; call++) {
      Digits in[16], out[16];
      int counts[8], last = ranks - 1;
      MPI_Op op;
      MPI_Datatype type;
      for (int i = 0; i < 16; i++)
        in[i] = out[i] = (Digits){(rank + i) % 10, 7, 10}, counts[i / 2] = i / 2 % 3;
      MPI_Op_create(join, 0, &op);
      MPI_Type_vector(2, 1, 2, MPI_LONG, &type);
      MPI_Type_commit(&type);
      digits_type = type;
      call == 0   ? START(Allreduce, Iallreduce, MPI_IN_PLACE, out, 2, type, op)
      : call == 1 ? START(Reduce, Ireduce, in, rank == last ? out : NULL, 2, type, op, last)
      : call == 2 ? START(Scan, Iscan, in, out, 2, type, op)
      : call == 3 ? START(Exscan, Iexscan, in, out, 2, type, op)
      : call == 4 ? START(Reduce_scatter_block, Ireduce_scatter_block, in, out, 2, type, op)
                  : START(Reduce_scatter, Ireduce_scatter, in, out, counts, type, op);
      MPI_Op_free(&op);
      MPI_Type_free(&type);
      finish();
      int first = call == 4 ? 2 * rank : call == 5 ? rank / 3 * 3 + rank % 3 / 2 : 0;
      int sources = call == 2 ? rank + 1 : call == 3 ? rank : ranks;
      int items = call == 5 ? counts[rank] : (call == 1 && rank != last) || !sources ? 0 : 2;
      for (int i = 0; i < items; i++)
        EXPECT(is_joined(out[i], first + i, sources));
    }
}

static void wide_numbers(void) {
  long double mine = rank ? 1 : 0x1p60L, sum;
  double _Complex turn = __builtin_complex(0.0, 1.0), product;
  MPI_Allreduce(&mine, &sum, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
  MPI_Allreduce(&turn, &product, 1, MPI_C_DOUBLE_COMPLEX, MPI_PROD, WORLD);
  EXPECT(sum - 0x1p60L == ranks - 1 && product == (ranks % 4 ? -1 : 1));
}

static void add(void *in, void *out, int *count, MPI_Datatype *type) {
  for (int i = 0; i < *count; i++)
    ((int *)out)[i] += ((int *)in)[i];
}

static void own_op_by_size(void) {
  static int values[1 << 16];
  MPI_Op op;
  MPI_Op_create(add, 1, &op);
  for (int count = 1; count <= 1 << 16; count <<= 8) {
    values[count - 1] = 1;
    MPI_Allreduce(MPI_IN_PLACE, values, count * (count == 256 ? 16 : 1), MPI_INT, op, WORLD);
    EXPECT(values[count - 1] == ranks);
  }
}

static void assign(void *left, void *right, int *count, MPI_Datatype *type) {
  *(Digits *)right = *(Digits *)left;
}

/* An op writes an item's padding. A datatype is freed, of which rank 0 sends no item. */
static void edges(void) {
  Digits first = {rank};
  MPI_Datatype padded, pair;
  MPI_Op op;
  int in[] = {5, 6}, out[2], counts[8] = {0, 2}, places[8] = {0};
  MPI_Type_create_resized(MPI_LONG, 0, sizeof first, &padded);
  MPI_Type_commit(&padded);
  MPI_Op_create(assign, 0, &op);
  MPI_Allreduce(MPI_IN_PLACE, &first, 1, padded, op, WORLD);
  MPI_Type_contiguous(2, MPI_INT, &pair);
  MPI_Type_commit(&pair);
  form = PERSISTING;
  START(Allgatherv, Iallgatherv, in, rank == 1, pair, out, counts, places, MPI_INT);
  MPI_Type_free(&pair);
  finish();
  EXPECT(first.value == 0 && out[1] == 6);
}

static void blocks(void) {
  for (form = 0; form < FORMS; form++) {
    int in[8], out[16], counts[8], places[8], root = form % ranks;
    for (int i = 0; i < 8; i++)
      in[i] = 10 * rank + i, counts[i] = (i + 1) % 3, places[i] = 14 - 2 * i;
    CALL(Gather, Igather, in, 1, MPI_INT, out, 1, MPI_INT, root);
    EXPECT(rank != root || out[ranks - 1] == 10 * (ranks - 1));
    CALL(Scatter, Iscatter, in, 1, MPI_INT, out, 1, MPI_INT, root);
    EXPECT(out[0] == 10 * root + rank);
    CALL(Allgather, Iallgather, in + 1, 1, MPI_INT, out, 1, MPI_INT);
    EXPECT(out[1] == 11);
    CALL(Alltoall, Ialltoall, in, 1, MPI_INT, out, 1, MPI_INT);
    EXPECT(out[1] == 10 + rank);
    CALL(Scan, Iscan, in, out, 1, MPI_INT, MPI_SUM);
    EXPECT(out[0] == 5 * rank * (rank + 1));
    CALL(Exscan, Iexscan, in, out, 1, MPI_INT, MPI_MAX);
    EXPECT(!rank || out[0] == 10 * (rank - 1));
    CALL(Reduce_scatter_block, Ireduce_scatter_block, in, out, 1, MPI_INT, MPI_MAX);
    EXPECT(out[0] == 10 * (ranks - 1) + rank);
    for (int all = 0; all < 2; all++) {
      int *root_counts = rank == root ? counts : NULL, own = counts[rank];
      memset(out, -1, sizeof out);
      all ? CALL(Allgatherv, Iallgatherv, in, own, MPI_INT, out, counts, places, MPI_INT)
          : CALL(Gatherv, Igatherv, in, own, MPI_INT, out, root_counts, places, MPI_INT, root);
      for (int i = 0; i < 2 * ranks && (all || rank == root); i++)
        EXPECT(out[places[i / 2] + i % 2] == (i % 2 < counts[i / 2] ? i / 2 * 10 + i % 2 : -1));
    }
    in[0] = in[1] = -1;
    CALL(Scatterv, Iscatterv, out, rank == root ? counts : NULL, places, MPI_INT, in, counts[rank],
         MPI_INT, root);
    for (int i = 0; i < 2; i++)
      EXPECT(in[i] == (i < counts[rank] ? 10 * rank + i : -1));
  }
}

/* Ranks start two collectives in opposite orders, beside a persistent message. */
static void persistent_loop(void) {
  int step = 0, sum, told, got, index, flag;
  MPI_Status statuses[4];
  MPI_Request all[4];
  PERSISTENT(Allreduce)(&step, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &all[rank % 2]);
  PERSISTENT(Bcast)(&told, 1, MPI_INT, 0, WORLD, MPI_INFO_NULL, &all[1 - rank % 2]);
  MPI_Recv_init(&got, 1, MPI_INT, (rank + 1) % ranks, 0, WORLD, &all[2]);
  MPI_Send_init(&step, 1, MPI_INT, (rank + ranks - 1) % ranks, 0, WORLD, &all[3]);
  for (step = 0; step < 30; step++) {
    told = rank ? -1 : step;
    MPI_Startall(4, all);
    if (step % 3 == 0)
      MPI_Waitall(4, all, statuses);
    for (int left = 4; step % 3 == 1 && left; left--)
      MPI_Waitany(4, all, &index, MPI_STATUS_IGNORE);
    for (flag = 0; step % 3 == 2 && !flag;)
      MPI_Testall(4, all, &flag, statuses);
    EXPECT(sum == step * ranks && told == step && got == step);
  }
  for (int i = 0; i < 4; i++)
    MPI_Request_free(&all[i]);
}

int main(int argc, char **argv) {
  const struct test cases[] = {CASE(chars),          CASE(own_op), CASE(wide_numbers),
                               CASE(own_op_by_size), CASE(blocks), CASE(persistent_loop),
                               CASE(edges),          CASE(halves)};
  return run_case(argc, argv, cases, sizeof cases / sizeof *cases);
}
