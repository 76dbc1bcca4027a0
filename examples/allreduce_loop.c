/* Makes 1,000 Allreduces of one double, and checks each. */

#include <mpi.h>

int main(int argc, char **argv) {
  int rank, ranks, wrong = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int i = 0; i < 1000; i++) {
    double sum = rank + i;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    wrong |= sum != ranks * (i + (ranks - 1) / 2.0);
  }
  MPI_Finalize();
  return wrong;
}
