/* Makes the calls that `calls.h` lists, each of one item a rank, on four ranks. */

#include "cases.h"

static long double from[64], to[64];
static const int ones[] = {1, 1, 1, 1}, places[] = {0, 1, 2, 3}, offsets[] = {0, 4, 8, 12};
static const MPI_Aint bytes[] = {0, 4};

#define EACH(type) ((MPI_Datatype[]){type, type, type, type})
#define Barrier(op, type) MPI_COMM_WORLD
#define Bcast(op, type) to, 1, type, 0, MPI_COMM_WORLD
#define Reduce(op, type) from, to, 1, type, op, 0, MPI_COMM_WORLD
#define Allreduce(op, type) from, to, 1, type, op, MPI_COMM_WORLD
#define Reduce_scatter(op, type) from, to, ones, type, op, MPI_COMM_WORLD
#define Gather(op, type) from, 1, type, to, 1, type, 0, MPI_COMM_WORLD
#define Gatherv(op, type) from, 1, type, to, ones, places, type, 0, MPI_COMM_WORLD
#define Scatterv(op, type) from, ones, places, type, to, 1, type, 0, MPI_COMM_WORLD
#define Allgather(op, type) from, 1, type, to, 1, type, MPI_COMM_WORLD
#define Allgatherv(op, type) from, 1, type, to, ones, places, type, MPI_COMM_WORLD
#define Alltoallv(op, type) from, ones, places, type, to, ones, places, type, MPI_COMM_WORLD
#define Alltoallw(op, type)                                                                        \
  from, ones, offsets, EACH(type), to, ones, offsets, EACH(type), MPI_COMM_WORLD
#define Neighbor_allgather(op, type) from, 1, type, to, 1, type, ring
#define Neighbor_allgatherv(op, type) from, 1, type, to, ones, places, type, ring
#define Neighbor_alltoallv(op, type) from, ones, places, type, to, ones, places, type, ring
#define Neighbor_alltoallw(op, type)                                                               \
  from, ones, bytes, EACH(type), to, ones, bytes, EACH(type), ring
#define Neighbor_alltoall Neighbor_allgather
#define Scatter Gather
#define Alltoall Allgather
#define Scan Allreduce
#define Exscan Allreduce
#define Reduce_scatter_block Allreduce

static void ignore(void *in, void *out, int *count, MPI_Datatype *type) {}

int main(int argc, char **argv) {
  MPI_Datatype derived, f90_integer, f90_real, f90_complex;
  MPI_Op own;
  MPI_Request request;
  MPI_Comm ring;
  MPI_Init(&argc, &argv);
  MPI_Cart_create(WORLD, 1, (int[]){4}, ones, 0, &ring);
  MPI_Type_vector(2, 1, 2, MPI_INT, &derived);
  MPI_Type_commit(&derived);
  MPI_Type_create_f90_integer(4, &f90_integer);
  MPI_Type_create_f90_real(6, MPI_UNDEFINED, &f90_real);
  MPI_Type_create_f90_complex(12, MPI_UNDEFINED, &f90_complex);
  MPI_Op_create(ignore, 1, &own);
#include "calls.h"
  return MPI_Finalize();
}
