/* Integrates 4 / (1 + x^2) over [0, 1]. A plain MPI program: it knows nothing of netfold. */

#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  int steps = rank == 0 ? 1000000 : 0;
  MPI_Bcast(&steps, 1, MPI_INT, 0, MPI_COMM_WORLD);

  double pi = 0;
  int mine = 0;
  for (int i = rank; i < steps; i += ranks, mine++) {
    double x = (i + 0.5) / steps;
    pi += 4 / (1 + x * x) / steps;
  }
  MPI_Allreduce(MPI_IN_PLACE, &pi, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);

  int done = 0;
  MPI_Reduce(&mine, &done, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0)
    printf("pi is about %.10f, from %d steps on %d ranks\n", pi, done, ranks);
  MPI_Finalize();
  return 0;
}
