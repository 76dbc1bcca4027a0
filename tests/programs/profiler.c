/* A wrapper of MPI as profilers make them. It says which of its functions were called. */

#include <mpi.h>
#include <stdio.h>

int MPI_Init(int *argc, char ***argv) {
  fputs("init\n", stdout), fflush(stdout);
  return PMPI_Init(argc, argv);
}

int MPI_Allreduce(const void *from, void *to, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm) {
  fputs("allreduce\n", stdout), fflush(stdout);
  return PMPI_Allreduce(from, to, count, type, op, comm);
}

int MPI_Finalize(void) {
  fputs("finalize\n", stdout), fflush(stdout);
  return PMPI_Finalize();
}
