/* Seeded collectives, each checked against values that are computed without MPI.
 *
 * usage: random SEED LARGEST_BYTES [ONE_CALL_IN]
 * Each rank prints how many of its calls the cards should have done, and how many full frames those
 * fill in the communicators that it leads. */

#include "numbers.h"
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { PAYLOAD = 1440, GUARD = 64, MAX_RANKS = 32, PENDING = 8 };
/* The kinds up to BARRIER have a nonblocking form. */
enum kind {
  BCAST,
  REDUCE,
  ALLREDUCE,
  BARRIER,
  REDUCE_SCATTER,
  REDUCE_SCATTER_BLOCK,
  SCAN,
  EXSCAN,
  SCATTER,
  GATHER,
  ALLGATHER,
  ALLGATHERV,
  ALLTOALL,
  KINDS
};

struct team {
  MPI_Comm comm;
  int size, me, world[MAX_RANKS];
  /* All ranks are on one host, so the communicator's calls go to the MPI library. */
  int local;
  /* The ranks of a host are not consecutive, so scans go to the MPI library. */
  int interleaved;
};

/* A call that has been made: its buffers, and the bytes that the cards carry for it. */
struct call {
  enum kind kind;
  uint64_t serial;
  size_t length, carried;
  unsigned char *mine, *got, *want;
  int local;
};

static uint64_t state;
static long offloaded, rounds;
static int rank, ranks, pending;
static char hosts[MAX_RANKS][64];
static struct call calls[PENDING];
static MPI_Request requests[PENDING + 2];

/* Returns a random number that is the same on every rank. */
static size_t random_below(size_t below) { return mix(++state) % below; }

static void expect(int good, const struct call *call) {
  if (!good) {
    fprintf(stderr, "rank %d: call %lu, of kind %d and %zu bytes, is wrong\n", rank, call->serial,
            call->kind, call->carried);
    MPI_Abort(MPI_COMM_WORLD, 1);
    _exit(1);
  }
}

static struct call blank(enum kind kind, size_t length, size_t carried) {
  struct call call = {kind, serial, length + GUARD, carried, NULL, NULL, NULL, 0};
  unsigned char **buffers[] = {&call.mine, &call.got, &call.want};
  for (int i = 0; i < 3; i++)
    *buffers[i] = memset(malloc(call.length), 0xa5, call.length);
  return call;
}

/* Both MPI libraries get some minima and some sums of bytes wrong. */
static void check(struct call *call) {
  expect(call->local || !memcmp(call->got, call->want, call->length), call);
  free(call->mine), free(call->got), free(call->want);
}

static void fill(unsigned char *out, int owner, size_t first, size_t bytes) {
  for (size_t i = 0; i < bytes; i++)
    out[i] = noise(owner, first + i);
}

/* Some ranks describe a block as bytes, and some as one item of a derived type. */
static MPI_Datatype describe(size_t bytes, int *count) {
  MPI_Datatype type;
  *count = bytes;
  if (noise(rank, 0) % 4)
    return MPI_BYTE;
  *count = 1;
  MPI_Type_contiguous(bytes, MPI_BYTE, &type);
  MPI_Type_commit(&type);
  return type;
}

static void forget(MPI_Datatype type) {
  if (type != MPI_BYTE)
    MPI_Type_free(&type);
}

static struct call bcast(const struct team *team, size_t bytes, int root, MPI_Request *request) {
  struct call call = blank(BCAST, bytes, bytes);
  int count;
  MPI_Datatype type = describe(bytes, &count);
  fill(call.want, team->world[root], 0, bytes);
  if (team->me == root)
    memcpy(call.got, call.want, bytes);
  if (request)
    MPI_Ibcast(call.got, count, type, root, team->comm, request);
  else
    MPI_Bcast(call.got, count, type, root, team->comm);
  forget(type);
  return call;
}

static struct call reduce(const struct team *team, enum kind kind, const struct type *type,
                          enum op op, size_t count, int root, MPI_Request *request) {
  int counts[MAX_RANKS] = {0}, receives = kind != REDUCE || team->me == root;
  int in_place = random_below(2) && receives;
  int givers = kind == SCAN ? team->me + 1 : kind == EXSCAN ? team->me : team->size;
  size_t first = 0, own = receives && givers ? count : 0;
  if (kind > BARRIER && kind < SCAN) {
    size_t block = (count + team->size - 1) / team->size;
    count = 0;
    for (int i = 0; i < team->size; i++) {
      counts[i] = kind == REDUCE_SCATTER ? noise(i, 1) % (2 * block + 1) : block;
      if (i == team->me)
        first = count, own = counts[i];
      count += counts[i];
    }
  }
  struct call call = blank(kind, count * type->extent, count * type->extent);
  fold(in_place ? call.got : call.mine, type, op, 0, count, &rank, 1);
  memcpy(call.want, call.got, call.length);
  fold(call.want, type, op, first, own, team->world, givers);
  /* These are the reductions that the MPI libraries get wrong. */
  if (getenv("MPI_FOLDS") && ((op == MIN || op == MAX) || (op == SUM && type->extent < 4)))
    call.length = 0;

  const void *send = in_place ? MPI_IN_PLACE : call.mine;
  if (kind == SCAN || kind == EXSCAN)
    (kind == SCAN ? MPI_Scan : MPI_Exscan)(send, call.got, count, type->mpi, ops[op], team->comm);
  else if (kind == REDUCE_SCATTER)
    MPI_Reduce_scatter(send, call.got, counts, type->mpi, ops[op], team->comm);
  else if (kind == REDUCE_SCATTER_BLOCK)
    MPI_Reduce_scatter_block(send, call.got, own, type->mpi, ops[op], team->comm);
  else if (kind == ALLREDUCE && request)
    MPI_Iallreduce(send, call.got, count, type->mpi, ops[op], team->comm, request);
  else if (kind == ALLREDUCE)
    MPI_Allreduce(send, call.got, count, type->mpi, ops[op], team->comm);
  else if (request)
    MPI_Ireduce(send, call.got, count, type->mpi, ops[op], root, team->comm, request);
  else
    MPI_Reduce(send, call.got, count, type->mpi, ops[op], root, team->comm);
  /* In place, MPI leaves what follows a rank's block undefined. */
  if (in_place && kind > BARRIER && call.length)
    call.length = own * type->extent;
  return call;
}

/* Blocks of any size, zero included, lie in reverse order and one byte apart. */
static struct call allgatherv(const struct team *team, size_t block) {
  int counts[MAX_RANKS] = {0}, places[MAX_RANKS] = {0}, length = 0, in_place = random_below(2);
  for (int i = team->size - 1; i >= 0; i--) {
    counts[i] = noise(i, 1) % 4 ? noise(i, 2) % (2 * block + 1) : 0;
    places[i] = length;
    length += counts[i] + 1;
  }
  struct call call = blank(ALLGATHERV, length, length - team->size);
  for (int i = 0; i < team->size; i++)
    fill(call.want + places[i], team->world[i], 0, counts[i]);
  fill(in_place ? call.got + places[team->me] : call.mine, rank, 0, counts[team->me]);
  MPI_Allgatherv(in_place ? MPI_IN_PLACE : call.mine, counts[team->me], MPI_BYTE, call.got, counts,
                 places, MPI_BYTE, team->comm);
  return call;
}

static struct call blocks(const struct team *team, enum kind kind, size_t block, int root) {
  size_t row = block * team->size, own = block * team->me;
  struct call call = blank(kind, row, kind == ALLTOALL ? row * team->size : row);
  int count, whole = kind > GATHER || team->me == root, in_place = random_below(2) && whole;
  MPI_Datatype type = describe(block, &count);
  const void *send = in_place ? MPI_IN_PLACE : call.mine;
  for (int i = 0; i < team->size && whole && kind != SCATTER; i++)
    fill(call.want + i * block, team->world[i], kind == ALLTOALL ? own : 0, block);
  if (kind == SCATTER) {
    fill(call.mine, rank, 0, row);
    fill(call.want, team->world[root], own, in_place ? 0 : block);
    MPI_Scatter(call.mine, count, type, in_place ? MPI_IN_PLACE : call.got, count, type, root,
                team->comm);
  } else if (kind == ALLTOALL) {
    fill(in_place ? call.got : call.mine, rank, 0, row);
    MPI_Alltoall(send, block, MPI_BYTE, call.got, count, type, team->comm);
  } else {
    fill(in_place ? call.got + own : call.mine, rank, 0, block);
    if (kind == GATHER)
      MPI_Gather(send, count, type, call.got, count, type, root, team->comm);
    else
      MPI_Allgather(send, block, MPI_BYTE, call.got, count, type, team->comm);
  }
  forget(type);
  return call;
}

static void count(const struct team *team, struct call *call) {
  call->local = team->local || (team->interleaved && (call->kind == SCAN || call->kind == EXSCAN));
  if ((call->kind == BARRIER || call->carried > 0) && !call->local) {
    offloaded++;
    if (team->me == 0)
      rounds += call->kind == BARRIER ? 1 : (call->carried + PAYLOAD - 1) / PAYLOAD;
  }
}

/* Completes the nonblocking calls in one of MPI's ways, among a message round the ring of ranks.
 * A result is checked as soon as its request is said to be complete. */
static void complete(void) {
  int left = -1, all = pending + 2, form = random_below(9), done[PENDING + 2] = {0};
  MPI_Irecv(&left, 1, MPI_INT, MPI_ANY_SOURCE, serial % 30000, MPI_COMM_WORLD, &requests[pending]);
  MPI_Isend(&rank, 1, MPI_INT, (rank + 1) % ranks, serial % 30000, MPI_COMM_WORLD,
            &requests[pending + 1]);
  for (int open = all; open > 0;) {
    int found = 1, which[PENDING + 2] = {open - 1};
    MPI_Status statuses[PENDING + 2];
    if (form == 0)
      MPI_Wait(&requests[which[0]], statuses);
    else if (form == 1)
      MPI_Test(&requests[which[0]], &found, statuses);
    else if (form == 2)
      MPI_Request_get_status(requests[which[0]], &found, statuses);
    else if (form == 3)
      MPI_Waitany(all, requests, which, statuses);
    else if (form == 4)
      MPI_Testany(all, requests, which, &found, statuses);
    else if (form == 5)
      MPI_Waitsome(all, requests, &found, which, statuses);
    else if (form == 6)
      MPI_Testsome(all, requests, &found, which, statuses);
    else if (form == 7)
      MPI_Waitall(all, requests, statuses);
    else
      MPI_Testall(all, requests, &found, statuses);
    /* The simulator needs the core. */
    if (!found)
      usleep(500);
    for (int i = 0; form >= 7 && found && i < all; i++)
      found = all, which[i] = i;
    for (int i = 0; i < found; i++, open--) {
      int index = which[i];
      if (index < pending)
        check(&calls[index]);
      if (form == 2)
        MPI_Wait(&requests[index], statuses);
      expect(!done[index]++ && requests[index] == MPI_REQUEST_NULL, calls);
      expect(index != pending || statuses[i].MPI_SOURCE == left, calls);
    }
  }
  expect(left == (rank + ranks - 1) % ranks, calls);
  pending = 0;
}

static size_t one_call_in = 1;

static int is_left_out(void) { return one_call_in > 1 && random_below(one_call_in); }

/* The cards carry about `bytes`, and then `nudge` items more. */
static void make(const struct team *team, enum kind kind, size_t bytes, int nudge, size_t root) {
  if (is_left_out())
    return;
  serial++;
  root %= team->size;
  MPI_Request *request = kind <= BARRIER && random_below(3) == 0 ? &requests[pending] : NULL;
  const struct type *type;
  enum op op;
  /* Long vectors of small items would take the check too long. */
  do
    type = &types[random_below(TYPES)], op = random_below(OPS);
  while (!(type->ops >> op & 1) || (bytes > 1 << 20 && type->extent < 8));
  size_t parts = team->size * (kind == ALLTOALL ? team->size : 1);
  size_t block = (bytes + parts - 1) / parts + nudge;

  struct call call;
  if (kind == BARRIER)
    call = blank(kind, 0, 0), request ? MPI_Ibarrier(team->comm, request) : MPI_Barrier(team->comm);
  else if (kind == BCAST)
    call = bcast(team, bytes + nudge, root, request);
  else if (kind < SCATTER)
    call = reduce(team, kind, type, op, bytes / type->extent + nudge, root, request);
  else
    call = kind == ALLGATHERV ? allgatherv(team, block) : blocks(team, kind, block, root);
  count(team, &call);
  if (request)
    calls[pending++] = call;
  else
    check(&call);
  if (pending == PENDING || (pending && random_below(6) == 0))
    complete();
}

/* Splits the world into up to `colours` teams, each in a shuffled order. */
static struct team split(int colours) {
  int order[MAX_RANKS], colour[MAX_RANKS] = {0}, key = 0;
  for (int i = 0; i < ranks; i++) {
    int other = random_below(i + 1);
    order[i] = i;
    order[i] = order[other];
    order[other] = i;
    colour[i] = random_below(colours);
  }
  struct team team = {0};
  for (int i = 0; i < ranks; i++) {
    if (order[i] == rank)
      key = i, team.me = team.size;
    if (colour[order[i]] == colour[rank])
      team.world[team.size++] = order[i];
  }
  team.local = ranks > 1;
  for (int i = 0; i < team.size; i++)
    team.local &= !strcmp(hosts[team.world[i]], hosts[rank]);
  for (int i = 2; i < team.size; i++)
    for (int before = 0; before < i - 1; before++)
      team.interleaved |= !strcmp(hosts[team.world[i]], hosts[team.world[before]]) &&
                          strcmp(hosts[team.world[i]], hosts[team.world[i - 1]]);
  MPI_Comm_split(MPI_COMM_WORLD, colour[rank], key, &team.comm);
  return team;
}

static void every_op_on_every_type(const struct team *world) {
  for (const struct type *type = types; type < types + TYPES; type++)
    for (enum op op = SUM; op < OPS; op++)
      if (type->ops >> op & 1 && !is_left_out()) {
        serial++;
        struct call call = reduce(world, ALLREDUCE, type, op, 1 + random_below(40), 0, NULL);
        count(world, &call);
        check(&call);
      }
}

/* Sizes around a beat, a frame, and the narrow and the wide window, once and twice over. */
static void boundary_sizes(const struct team *world, size_t largest) {
  const size_t frames[] = {1, 2, 4, 8, 32, 64};
  for (enum kind kind = BCAST; kind < KINDS; kind += 1 + (kind == ALLREDUCE)) {
    make(world, kind, 0, 0, random_below(ranks));
    make(world, kind, 0, 1, random_below(ranks));
    for (int nudge = -1; nudge <= 1; nudge++) {
      make(world, kind, 32, nudge, random_below(ranks));
      for (size_t i = 0; i < sizeof frames / sizeof *frames; i++)
        if (kind < BARRIER || random_below(frames[i] > 8 ? 9 : 3) == 0)
          make(world, kind, frames[i] * PAYLOAD, nudge, random_below(ranks));
    }
    if (kind < BARRIER)
      make(world, kind, largest, 0, random_below(ranks));
  }
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  state = mix(atol(argv[1]));
  if (argc > 3)
    one_call_in = atol(argv[3]);
  struct team world = {MPI_COMM_WORLD, ranks, rank, {0}, 0, 0};
  for (int i = 0; i < ranks; i++) {
    char host[sizeof *hosts] = {0};
    int from = (rank + i) % ranks;
    world.world[i] = i;
    strncpy(host, getenv("NETFOLD_HOST"), sizeof host - 1);
    MPI_Sendrecv(host, sizeof host, MPI_CHAR, (rank + ranks - i) % ranks, 0, hosts[from],
                 sizeof host, MPI_CHAR, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }

  /* Runs of small calls from one root, which join ahead. */
  for (int length = 3; length <= 48; length *= 2) {
    size_t root = random_below(ranks);
    for (int i = 0; i < length; i++)
      make(&world, random_below(8) ? BCAST : SCATTER, 1 + random_below(PAYLOAD - MAX_RANKS), 0,
           root);
    make(&world, random_below(4), 8, 0, random_below(ranks));
  }

  for (int shuffle = 0; shuffle < 4; shuffle++) {
    struct team teams[] = {world, split(1), split(2 + shuffle % 2)};
    for (int i = 0; i < 30; i++) {
      const struct team *team = &teams[random_below(3)];
      enum kind kind = random_below(random_below(2) ? BARRIER + 1 : KINDS);
      size_t bytes = random_below((size_t)8 << random_below(14)) % atol(argv[2]),
             root = random_below(ranks);
      /* One card has no room for the groups of scans beside so many teams. */
      if (kind == SCAN || kind == EXSCAN)
        kind = ALLREDUCE;
      /* Runs of one collective from one root, as real programs make them. */
      for (int run = random_below(4) ? 1 : 1 + random_below(12); run > 0; run--, bytes /= 2)
        make(team, kind, bytes, 0, root);
    }
    complete();
    MPI_Comm_free(&teams[1].comm);
    MPI_Comm_free(&teams[2].comm);
  }

  for (int root = 0; root < ranks; root++)
    for (enum kind kind = BCAST; kind < KINDS; kind++)
      make(&world, kind, 8 + random_below(3000), 0, root);
  every_op_on_every_type(&world);
  boundary_sizes(&world, atol(argv[2]));

  struct team shuffled = split(1);
  for (int i = 0; i < 8; i++)
    make(&shuffled, SCAN + i % 2, random_below(3000), 0, 0);
  MPI_Comm_free(&shuffled.comm);

  printf("%ld %ld\n", offloaded, rounds);
  MPI_Finalize();
  return 0;
}
