/* Solves Laplace's equation on a square, in strips: `jacobi [SIDE] [SWEEPS]`. */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int side = argc > 1 ? atoi(argv[1]) : 256, sweeps = argc > 2 ? atoi(argv[2]) : 2000;
  int rows = side / ranks + (rank < side % ranks);
  int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  int below = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;

  /* Each strip has a row of its neighbours' at either end. The top edge is held at 1. */
  size_t cells = (size_t)(rows + 2) * side;
  double *both = calloc(2 * cells, sizeof *both), change = 0;
  if (!both)
    return MPI_Abort(MPI_COMM_WORLD, 1);
  double *old = both, *new = both + cells;
  for (size_t cell = 0; cell < cells; cell++)
    old[cell] = new[cell] = rank == 0 && cell < (size_t)side ? 1 : 0.25;

  double start = MPI_Wtime();
  for (int sweep = 0; sweep < sweeps; sweep++) {
    MPI_Request halo[4];
    MPI_Irecv(old, side, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, halo);
    MPI_Irecv(old + cells - side, side, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, halo + 1);
    MPI_Isend(old + side, side, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, halo + 2);
    MPI_Isend(old + cells - 2 * side, side, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, halo + 3);
    MPI_Status statuses[4];
    MPI_Waitall(4, halo, statuses);

    double own = 0;
    for (size_t row = side; row < cells - side; row += side)
      for (size_t at = row + 1; at < row + side - 1; at++) {
        new[at] = (old[at - side] + old[at - 1] + old[at + 1] + old[at + side]) / 4;
        own += (new[at] - old[at]) * (new[at] - old[at]);
      }
    MPI_Allreduce(&own, &change, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    double *swept = new;
    new = old, old = swept;
  }
  if (rank == 0)
    printf("the last sweep changed it by %.6e, after %.4f s\n", change, MPI_Wtime() - start);
  free(both);
  return MPI_Finalize();
}
