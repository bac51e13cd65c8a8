/* Starts and ends MPI for particles.f90. */
#include <mpi.h>
#include <stddef.h>

void start_world(int *comm, int *rank, int *ranks)
{
    int threading;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, ranks);
    *comm = MPI_Comm_c2f(MPI_COMM_WORLD);
}

void stop_world(void)
{
    MPI_Finalize();
}
