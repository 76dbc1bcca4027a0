// C++'s own datatypes. A wrong result fails the job.

#define OMPI_SKIP_MPICXX
#include <complex>
#include <mpi.h>

int main() {
  MPI_Init(nullptr, nullptr);
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::complex<double> sum(rank, -1);
  bool any = rank == 1;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_CXX_DOUBLE_COMPLEX, MPI_SUM, MPI_COMM_WORLD);
  MPI_Allreduce(MPI_IN_PLACE, &any, 1, MPI_CXX_BOOL, MPI_LOR, MPI_COMM_WORLD);
  MPI_Finalize();
  return sum != std::complex<double>(3, -3) || !any;
}
