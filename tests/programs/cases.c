/* Jobs that wait, fail or do more than call collectives. */

#include "cases.h"
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Rank 1's send ends only if MPI makes progress on rank 0 while rank 0 waits in the Barrier. */
static void progress(void) {
  static char message[1 << 20];
  MPI_Barrier(WORLD);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0)
    MPI_Irecv(message, sizeof message, MPI_BYTE, 1, 0, WORLD, &request);
  if (rank == 1) {
    usleep(50000);
    MPI_Ssend(message, sizeof message, MPI_BYTE, 0, 0, WORLD);
  }
  MPI_Barrier(WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Leaves a shared-memory file behind, as MPICH does if it is killed before it can remove one. */
static void litter(void) {
  char path[] = "tmp/mpich_shar_tmpXXXXXX", *here = getcwd(NULL, 0), whole[4096];
  snprintf(whole, sizeof whole, "%s/%s", here, path);
  EXPECT(mkstemp(whole) >= 0);
  free(here);
}

/* One call for the cards, and one for the library. */
static void profiled(void) {
  static long double wide[1 << 14] = {1};
  EXPECT(sum_of_ones(WORLD) == ranks);
  MPI_Allreduce(MPI_IN_PLACE, wide, 1 << 14, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
  EXPECT(wide[0] == ranks);
}

/* MPI-IO makes collective calls of its own, which reach the plugin too. */
static void files(void) {
  MPI_File file;
  int other = -1;
  MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  MPI_File_write_at_all(file, rank * sizeof rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_sync(file);
  MPI_Barrier(WORLD);
  MPI_File_sync(file);
  MPI_File_read_at_all(file, (rank + 1) % ranks * sizeof rank, &other, 1, MPI_INT,
                       MPI_STATUS_IGNORE);
  MPI_File_close(&file);
  EXPECT(other == (rank + 1) % ranks);
}

static void mismatch(void) {
  int values[2] = {0};
  MPI_Allreduce(MPI_IN_PLACE, values, 1 + rank % 2, MPI_INT, MPI_SUM, WORLD);
}

/* Leaves a daemon behind, then says that the job has started. */
static void get_going(void) {
  if (rank == 0 && fork() == 0) {
    setsid();
    for (int fd = 0; fd < 1024; fd++)
      close(fd);
    execlp("sleep", "sleep", "600", (char *)NULL);
  }
  MPI_Barrier(WORLD);
  if (rank == 0)
    puts("going"), fflush(stdout);
}

static void hang(void) {
  get_going();
  signal(SIGTERM, SIG_IGN);
  if (rank == 0)
    sleep(600);
  MPI_Barrier(WORLD);
}

static void crash(void) {
  get_going();
  if (rank == 1)
    usleep(100000), raise(SIGKILL);
  MPI_Barrier(WORLD);
}

static void one_sum(void) { EXPECT(sum_of_ones(WORLD) == ranks); }

static void die(void) {
  one_sum();
  if (rank == 1)
    raise(SIGKILL);
  one_sum();
}

/* Each rank leaves the Barrier though those that have left make no further call. */
static void late(void) {
  usleep(rank == ranks - 1 ? 1500000 : 0);
  MPI_Barrier(WORLD);
  announce("left");
  for (int other = 0; other < ranks; other++)
    await("left", other);
}

/* A group's round number starts just short of its wrap. */
static void wrap(void) {
  for (int i = 0; i < 300; i++) {
    int sum = i + rank;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    EXPECT(sum == ranks * i + ranks * (ranks - 1) / 2);
  }
}

/* Rank 1 sends a broadcast for an MTU of 9000 into its simulated port, between two calls. */
static void jumbo(void) {
  static unsigned char frame[9014], answer;
  struct sockaddr_un port = {.sun_family = AF_UNIX};
  int wire = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  strncpy(port.sun_path, getenv("NETFOLD_INTERFACE"), sizeof port.sun_path - 1);
  memset(frame, 0xff, sizeof frame);
  one_sum();
  EXPECT(!connect(wire, (struct sockaddr *)&port, sizeof port) && send(wire, frame, 6, 0) == 6);
  EXPECT(recv(wire, &answer, 1, 0) == 1);
  EXPECT(rank != 1 || send(wire, frame, sizeof frame, 0) == sizeof frame);
  wrap();
  EXPECT(recv(wire, frame, sizeof frame, MSG_DONTWAIT) < 0);
}

int main(int argc, char **argv) {
  const struct test cases[] = {CASE(progress), CASE(litter), CASE(profiled), CASE(files),
                               CASE(mismatch), CASE(hang),   CASE(crash),    CASE(one_sum),
                               CASE(die),      CASE(late),   CASE(wrap),     CASE(jumbo)};
  return run_case(argc, argv, cases, sizeof cases / sizeof *cases);
}
