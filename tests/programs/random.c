/* Seeded collectives, each checked against values that are computed without MPI.
 *
 * usage: random SEED LARGEST_BYTES
 * Each rank prints how many of its calls the cards should have done, and how many full frames those
 * fill in the communicators that it leads. */

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PAYLOAD = 1440, GUARD = 64, MAX_RANKS = 64 };
enum kind { BCAST, REDUCE, ALLREDUCE, BARRIER };
enum element { I32, U32, I64, U64, F32, F64, ELEMENTS };

struct team {
  MPI_Comm comm;
  int size, me, world[MAX_RANKS];
};

static uint64_t state, serial;
static long offloaded, rounds;
static int rank, ranks;

static uint64_t mix(uint64_t x) {
  x = (x ^ x >> 31) * 0x9e3779b97f4a7c15u;
  x = (x ^ x >> 29) * 0xd6e8feb86659fd93u;
  return x ^ x >> 32;
}

/* The same on every rank. */
static size_t draw(size_t below) { return mix(++state) % below; }

static uint64_t noise(int owner, size_t i) { return mix(serial << 40 ^ (uint64_t)owner << 32 ^ i); }

static void expect(int good, const char *what, size_t bytes) {
  if (!good) {
    fprintf(stderr, "rank %d: wrong %s of %zu bytes in call %lu\n", rank, what, bytes, serial);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

static unsigned char *blank(size_t bytes) {
  return memset(malloc(bytes + GUARD), 0xa5, bytes + GUARD);
}

/* Folds the inputs of ranks `first` to `last`. Floats are whole numbers, so no sum is rounded. */
static void fold(void *out, enum element element, int op, size_t count, const int *first,
                 const int *last) {
#define FOLD(type, wide, value)                                                                    \
  for (size_t i = 0; i < count; i++) {                                                             \
    type all = 0;                                                                                  \
    for (const int *owner = first; owner <= last; owner++) {                                       \
      uint64_t bits = noise(*owner, i);                                                            \
      type one = (type)(value);                                                                    \
      if (owner == first || (op == 1 && one < all) || (op == 2 && one > all))                      \
        all = one;                                                                                 \
      else if (op == 0)                                                                            \
        all = (type)((wide)all + (wide)one);                                                       \
    }                                                                                              \
    ((type *)out)[i] = all;                                                                        \
  }                                                                                                \
  break
  switch (element) {
  case I32:
    FOLD(int32_t, uint32_t, bits);
  case U32:
    FOLD(uint32_t, uint32_t, bits);
  case I64:
    FOLD(int64_t, uint64_t, bits);
  case U64:
    FOLD(uint64_t, uint64_t, bits);
  case F32:
    FOLD(float, float, (int64_t)bits >> 47);
  default:
    FOLD(double, double, (int64_t)bits >> 18);
  }
}

static void bcast(const struct team *team, size_t bytes, int root) {
  unsigned char *data = blank(bytes), *want = blank(bytes);
  for (size_t i = 0; i < bytes; i++)
    want[i] = noise(team->world[root], i);
  if (team->me == root)
    memcpy(data, want, bytes);
  MPI_Bcast(data, bytes, MPI_BYTE, root, team->comm);
  expect(!memcmp(data, want, bytes + GUARD), "Bcast", bytes);
  free(data), free(want);
}

/* Returns the bytes moved: `bytes`, then `nudge` elements more. */
static size_t reduce(const struct team *team, enum kind kind, size_t bytes, int nudge, int root) {
  const MPI_Datatype types[ELEMENTS][2] = {
      {MPI_INT, MPI_INT32_T},    {MPI_UNSIGNED, MPI_UINT32_T},
      {MPI_LONG, MPI_LONG_LONG}, {MPI_UNSIGNED_LONG, MPI_UINT64_T},
      {MPI_FLOAT, MPI_FLOAT},    {MPI_DOUBLE, MPI_DOUBLE}};
  const MPI_Op ops[] = {MPI_SUM, MPI_MIN, MPI_MAX};
  enum element element = draw(ELEMENTS);
  MPI_Datatype type = types[element][draw(2)];
  int op = draw(3), receives = kind == ALLREDUCE || team->me == root;
  int in_place = draw(2) && receives;
  size_t size = element == I32 || element == U32 || element == F32 ? 4 : 8;
  size_t count = bytes / size + nudge;
  bytes = count * size;

  unsigned char *mine = blank(bytes), *got = blank(bytes), *want = blank(bytes);
  fold(in_place ? got : mine, element, op, count, &rank, &rank);
  if (receives)
    fold(want, element, op, count, team->world, team->world + team->size - 1);
  const void *send = in_place ? MPI_IN_PLACE : mine;
  if (kind == ALLREDUCE)
    MPI_Allreduce(send, got, count, type, ops[op], team->comm);
  else
    MPI_Reduce(send, got, count, type, ops[op], root, team->comm);
  expect(!memcmp(got, want, bytes + GUARD), "reduction", bytes);
  free(mine), free(got), free(want);
  return bytes;
}

static void call(const struct team *team, enum kind kind, size_t bytes, int nudge, size_t root) {
  serial++;
  if (kind == BARRIER)
    MPI_Barrier(team->comm);
  else if (kind == BCAST)
    bcast(team, bytes += nudge, root % team->size);
  else
    bytes = reduce(team, kind, bytes, nudge, root % team->size);
  if ((kind == BARRIER || bytes > 0) && (team->size > 1 || ranks == 1)) {
    offloaded++;
    if (team->me == 0)
      rounds += kind == BARRIER ? 1 : (bytes + PAYLOAD - 1) / PAYLOAD;
  }
}

/* Splits the world into up to `colours` teams, each in a shuffled order. */
static struct team split(int colours) {
  int order[MAX_RANKS], colour[MAX_RANKS] = {0}, key = 0;
  for (int i = 0; i < ranks; i++) {
    int other = draw(i + 1);
    order[i] = i;
    order[i] = order[other];
    order[other] = i;
    colour[i] = draw(colours);
  }
  struct team team = {0};
  for (int i = 0; i < ranks; i++) {
    if (order[i] == rank)
      key = i, team.me = team.size;
    if (colour[order[i]] == colour[rank])
      team.world[team.size++] = order[i];
  }
  MPI_Comm_split(MPI_COMM_WORLD, colour[rank], key, &team.comm);
  return team;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  state = mix(atol(argv[1]));
  size_t largest = atol(argv[2]);
  struct team world = {MPI_COMM_WORLD, ranks, rank, {0}};
  for (int i = 0; i < ranks; i++)
    world.world[i] = i;

  /* Runs of small Bcasts, which join ahead in a narrow window and then in a wide one. */
  for (int length = 3; length <= 48; length *= 2) {
    size_t root = draw(ranks);
    for (int i = 0; i < length; i++)
      call(&world, BCAST, 1 + draw(PAYLOAD), 0, root);
    call(&world, draw(4), 8, 0, draw(ranks));
  }

  for (int root = 0; root < ranks; root++)
    for (enum kind kind = BCAST; kind <= BARRIER; kind++)
      call(&world, kind, 8 + draw(3000), 0, root);

  /* A beat; a frame; and the narrow and the wide window, once and twice over. */
  const size_t frames[] = {1, 2, 4, 8, 32, 64};
  for (enum kind kind = BCAST; kind <= ALLREDUCE; kind++) {
    call(&world, kind, 0, 0, draw(ranks));
    call(&world, kind, 0, 1, draw(ranks));
    for (int nudge = -1; nudge <= 1; nudge++) {
      call(&world, kind, 32, nudge, draw(ranks));
      for (size_t i = 0; i < sizeof frames / sizeof *frames; i++)
        call(&world, kind, frames[i] * PAYLOAD, nudge, draw(ranks));
    }
    call(&world, kind, largest, 0, draw(ranks));
  }

  for (int shuffle = 0; shuffle < 4; shuffle++) {
    struct team teams[] = {world, split(1), split(2 + shuffle % 2)};
    for (int i = 0; i < 30; i++) {
      const struct team *team = &teams[draw(3)];
      enum kind kind = draw(4);
      size_t bytes = draw((size_t)8 << draw(14)), root = draw(ranks);
      /* Runs of one collective from one root, as real programs make them. */
      for (int run = draw(4) ? 1 : 1 + draw(12); run > 0; run--, bytes /= 2)
        call(team, kind, bytes, 0, root);
    }
    MPI_Comm_free(&teams[1].comm);
    MPI_Comm_free(&teams[2].comm);
  }

  printf("%ld %ld\n", offloaded, rounds);
  MPI_Finalize();
  return 0;
}
