/* As a library, an MPI that the plugin has never heard of. As a program, its user. */

int MPI_Init(int *argc, char ***argv), MPI_Barrier(int comm), MPI_Finalize(void);

#ifdef LIBRARY
int MPI_Init(int *argc, char ***argv) { return 0; }
int MPI_Barrier(int comm) { return comm + 1; }
int MPI_Finalize(void) { return 0; }
int MPI_Get_library_version(char *text, int *length) {
  return !__builtin_strcpy(text, "Other 2.5");
}
#else
int main(void) {
  return MPI_Init(0, 0) || MPI_Barrier(1) != 2 || MPI_Barrier(5) != 6 || MPI_Finalize();
}
#endif
