// A C++ host that checks that freeride leaves its process and its MPI as they were.
#include <fenv.h>
#include <freeride.h>
#include <mpi.h>
#include <signal.h>

#include <cassert>
#include <clocale>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

static freeride_session *session;

static std::vector<void (*)(int)> get_signal_handlers()
{
    std::vector<void (*)(int)> handlers;
    for (int number = 1; number < 32; number++) {
        struct sigaction action = {};
        sigaction(number, nullptr, &action);
        handlers.push_back(action.sa_handler);
    }
    return handlers;
}

static bool has_error(const char *text)
{
    return std::string(freeride_error(session)).find(text) != std::string::npos;
}

static int cluster(const std::vector<double> &rows)
{
    return freeride_run(session, "kmeans", rows.data(), FREERIDE_FLOAT64, rows.size(), 1, "k=1");
}

static double compute_mean(const std::vector<double> &rows)
{
    double center;
    assert(cluster(rows) == FREERIDE_OK);
    assert(freeride_read(session, "centers", &center, FREERIDE_FLOAT64, 1) == FREERIDE_OK);
    return center;
}

int main(int argc, char **argv)
{
    signal(SIGINT, SIG_DFL);
    auto handlers = get_signal_handlers();
    const int traps = feenableexcept(FE_INVALID | FE_DIVBYZERO) < 0 ? 0 : FE_INVALID | FE_DIVBYZERO;

    assert(freeride_open(&session, FREERIDE_ALONE) == FREERIDE_OK);
    std::thread([] { assert(compute_mean({1, 2, 6}) == 3); }).join();
    freeride_close(session);
    assert(fegetexcept() == traps);
    fedisableexcept(traps);

    assert(freeride_open(&session, MPI_Fint(0)) == FREERIDE_BAD_USAGE && has_error("MPI_Init"));
    assert(cluster({1}) != FREERIDE_OK && has_error("MPI_Init"));
    freeride_close(session);
    assert(get_signal_handlers() == handlers);
    assert(std::string(setlocale(LC_ALL, nullptr)) == "C");

    int rank, threading;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    handlers = get_signal_handlers();
    assert(freeride_open(&session, MPI_Comm_c2f(MPI_COMM_NULL)) == FREERIDE_BAD_USAGE);
    freeride_close(session);
    assert(freeride_open(&session, MPI_Comm_c2f(MPI_COMM_WORLD)) == FREERIDE_OK);
    assert(compute_mean({4.0 * rank}) == 2);
    freeride_close(session);

    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    assert(handler != MPI_ERRORS_RETURN);
    assert(get_signal_handlers() == handlers);
    MPI_Finalize();
    std::puts("unharmed");
}
