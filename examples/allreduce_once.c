/* Makes one Allreduce of as many bytes of doubles as its argument says, and prints its time in
 * microseconds. Under SimGrid's smpirun that time is simulated. */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank, count = argc > 1 ? atoi(argv[1]) / 8 : 1;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double *mine = calloc(count, sizeof *mine), *sum = calloc(count, sizeof *sum);
  double start = MPI_Wtime();
  MPI_Allreduce(mine, sum, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  double time = MPI_Wtime() - start, longest;
  MPI_Reduce(&time, &longest, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
  if (rank == 0)
    printf("%.1f\n", longest * 1e6);
  free(mine), free(sum);
  MPI_Finalize();
  return 0;
}
