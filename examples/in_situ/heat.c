/* Heat spreads along a ring, and every few steps k-means sorts the cells into three regimes.
 *
 *     mpicc heat.c -o heat $(freeride info --cflags --ldflags)
 *     mpiexec -n 2 ./heat
 *
 * Each rank holds a segment of the ring, and freeride reads it in place.
 */
#include <freeride.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 6000, STEPS = 300, CLUSTER_INTERVAL = 100, REGIMES = 3, COLUMNS = 2 };

/* A row for each cell: its temperature, and how much that changed in the last step. */
static double field[CELLS][COLUMNS];
static int32_t regime[CELLS];
static freeride_session *session;

static void check(int status)
{
    if (status != FREERIDE_OK) {
        fprintf(stderr, "%s\n", freeride_error(session));
        MPI_Abort(MPI_COMM_WORLD, status);
    }
}

static double shift(double value, int to, int from)
{
    MPI_Sendrecv_replace(&value, 1, MPI_DOUBLE, to, 0, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return value;
}

static void diffuse(int count, int left, int right)
{
    double before = shift(field[count - 1][0], right, left);
    double after = shift(field[0][0], left, right);
    for (int i = 0; i < count; i++) {
        double current = field[i][0], next = i + 1 < count ? field[i + 1][0] : after;
        field[i][1] = (before + next) / 4 - current / 2;
        field[i][0] += field[i][1];
        before = current;
    }
}

/* Moves the centers, and returns how many of this rank's cells are in the hottest regime. */
static int cluster_cells(int count, double centers[REGIMES][COLUMNS])
{
    /* Starting from the last centers is quick, and each regime keeps its number. */
    check(freeride_set_array(session, "init", centers, FREERIDE_FLOAT64, REGIMES, COLUMNS));
    check(freeride_run(session, "kmeans", field, FREERIDE_FLOAT64, count, COLUMNS, "threads=1"));
    check(freeride_read(session, "centers", centers, FREERIDE_FLOAT64, REGIMES * COLUMNS));
    check(freeride_predict(session, field, FREERIDE_FLOAT64, count, COLUMNS));
    check(freeride_read(session, "prediction", regime, FREERIDE_INT32, count));
    int hot_count = 0;
    for (int i = 0; i < count; i++)
        hot_count += regime[i] == REGIMES - 1;
    return hot_count;
}

int main(int argc, char **argv)
{
    int rank, size, threading;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    check(freeride_open(&session, MPI_Comm_c2f(MPI_COMM_WORLD)));

    int first = CELLS * rank / size, count = CELLS * (rank + 1) / size - first;
    for (int i = 0; i < count; i++) {
        int offset = (first + i) % 600;
        field[i][0] = offset < 100 ? 100 : offset < 300 ? 40 : 0;
    }
    double centers[REGIMES][COLUMNS] = {{0, 0}, {50, 0}, {100, 0}};

    for (int step = 1; step <= STEPS; step++) {
        diffuse(count, (rank + size - 1) % size, (rank + 1) % size);
        if (step % CLUSTER_INTERVAL == 0) {
            int local_hot_count = cluster_cells(count, centers), hot_count;
            MPI_Reduce(&local_hot_count, &hot_count, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
            if (rank == 0)
                printf("step %d: regimes at %.2f %.2f %.2f degrees, %d hot cells\n", step,
                       centers[0][0], centers[1][0], centers[2][0], hot_count);
        }
    }

    freeride_close(session);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
