/* Uses two sessions, which overlap, and never calls MPI_Init. */

#include <mpi.h>

#if MPI_VERSION < 4 && OMPI_MAJOR_VERSION < 5
int main(void) { return 77; }
#else
static MPI_Comm everyone(MPI_Session *session, const char *tag) {
  MPI_Group group;
  MPI_Comm comm;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
  MPI_Group_from_session_pset(*session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Group_free(&group);
  return comm;
}

int main(void) {
  MPI_Session sessions[2];
  MPI_Comm comms[] = {everyone(sessions, "first"), everyone(sessions + 1, "second")};
  int wrong = 0;
  for (int i = 0; i < 2; i++) {
    MPI_Request request;
    long double wide = 1;
    int size, rank, one = 1, sum = 0;
    MPI_Comm_size(comms[i], &size);
    MPI_Comm_rank(comms[i], &rank);
    MPI_Iallreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comms[i], &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &wide, 1, MPI_LONG_DOUBLE, MPI_SUM, comms[i]);
    MPI_Bcast(&rank, 1, MPI_INT, 1, comms[i]);
    wrong |= sum != size || wide != size || rank != 1;
    MPI_Comm_free(comms + i);
    MPI_Session_finalize(sessions + i);
  }
  return wrong;
}
#endif
