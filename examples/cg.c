/* Solves Poisson's equation in a cube by conjugate gradients, as a flow solver does for its
   pressure in each time step: `cg [SIDE] [SOLVES]`. Each rank has a brick of the grid. */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD

/* The brick's points along each axis, and the distance between neighbours in an array that has a
   layer of halo all round. */
static int size[3], stride[3];
static int neighbours[3][2];
static double *faces[3][2][2];

#define EACH_POINT(at)                                                                             \
  for (int z = 1; z <= size[2]; z++)                                                               \
    for (int y = 1; y <= size[1]; y++)                                                             \
      for (int at = z * stride[2] + y * stride[1] + 1, end = at + size[0]; at < end; at++)

static double *allocate(size_t count) {
  double *array = calloc(count, sizeof *array);
  if (!array) {
    MPI_Abort(WORLD, 1);
    exit(1);
  }
  return array;
}

/* Copies the layer at `depth` along `axis` to `face`, or back. */
static void copy_layer(double *grid, int axis, int depth, double *face, int to_face) {
  int u = axis == 0 ? 1 : 0, v = axis == 2 ? 1 : 2;
  for (int j = 1; j <= size[v]; j++)
    for (int i = 1; i <= size[u]; i++, face++) {
      double *point = grid + depth * stride[axis] + i * stride[u] + j * stride[v];
      if (to_face)
        *face = *point;
      else
        *point = *face;
    }
}

static void exchange_halo(double *grid) {
  MPI_Request requests[12];
  MPI_Status statuses[12];
  int count = 0;
  for (int axis = 0; axis < 3; axis++)
    for (int side = 0; side < 2; side++) {
      int points = size[0] * size[1] * size[2] / size[axis], peer = neighbours[axis][side];
      if (peer < 0)
        continue;
      MPI_Irecv(faces[axis][side][0], points, MPI_DOUBLE, peer, 0, WORLD, requests + count++);
      copy_layer(grid, axis, side ? size[axis] : 1, faces[axis][side][1], 1);
      MPI_Isend(faces[axis][side][1], points, MPI_DOUBLE, peer, 0, WORLD, requests + count++);
    }
  MPI_Waitall(count, requests, statuses);
  for (int axis = 0; axis < 3; axis++)
    for (int side = 0; side < 2; side++)
      if (neighbours[axis][side] >= 0)
        copy_layer(grid, axis, side ? size[axis] + 1 : 0, faces[axis][side][0], 0);
}

static double sum(double own) {
  MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_DOUBLE, MPI_SUM, WORLD);
  return own;
}

/* Brings the residual `r` down by 1e-8, and returns the number of iterations. */
static int solve(double *restrict x, double *restrict r, double *restrict p, double *restrict q) {
  double own = 0;
  EACH_POINT(at) { x[at] = 0, p[at] = r[at], own += r[at] * r[at]; }
  double squared = sum(own), limit = 1e-16 * squared;
  int iterations = 0;
  for (; squared > limit; iterations++) {
    exchange_halo(p);
    own = 0;
    EACH_POINT(at) {
      q[at] = 6 * p[at] - p[at - 1] - p[at + 1] - p[at - stride[1]] - p[at + stride[1]] -
              p[at - stride[2]] - p[at + stride[2]];
      own += p[at] * q[at];
    }
    double step = squared / sum(own), before = squared;
    own = 0;
    EACH_POINT(at) { x[at] += step * p[at], r[at] -= step * q[at], own += r[at] * r[at]; }
    squared = sum(own);
    double turn = squared / before;
    EACH_POINT(at) { p[at] = r[at] + turn * p[at]; }
  }
  return iterations;
}

int main(int argc, char **argv) {
  int rank, ranks, bricks[3] = {0};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &ranks);
  MPI_Dims_create(ranks, 3, bricks);
  int side = argc > 1 ? atoi(argv[1]) : 32, solves = argc > 2 ? atoi(argv[2]) : 1;
  if (side < bricks[0] || side > 1000) {
    fprintf(stderr, "give a side from %d to 1000\n", bricks[0]);
    return MPI_Abort(WORLD, 2);
  }

  int cells = 1;
  for (int axis = 0, apart = 1; axis < 3; apart *= bricks[axis++]) {
    int place = rank / apart % bricks[axis];
    size[axis] = side / bricks[axis] + (place < side % bricks[axis]);
    stride[axis] = cells, cells *= size[axis] + 2;
    neighbours[axis][0] = place > 0 ? rank - apart : -1;
    neighbours[axis][1] = place + 1 < bricks[axis] ? rank + apart : -1;
  }
  for (int face = 0; face < 12; face++)
    faces[face / 4][face / 2 % 2][face % 2] = allocate(cells / (size[face / 4] + 2));
  double *x = allocate(cells), *r = allocate(cells), *p = allocate(cells), *q = allocate(cells);

  double start = MPI_Wtime(), total = 0;
  int iterations = 0;
  for (int source = 1; source <= solves; source++) {
    EACH_POINT(at) { r[at] = source; }
    iterations += solve(x, r, p, q);
  }
  EACH_POINT(at) { total += x[at]; }
  total = sum(total);
  if (rank == 0)
    printf("the mean is %.6f, after %d iterations and %.6f s\n", total / side / side / side,
           iterations, MPI_Wtime() - start);
  free(x), free(r), free(p), free(q);
  return MPI_Finalize();
}
