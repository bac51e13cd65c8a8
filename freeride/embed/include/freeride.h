/* Run freeride's plugins on a host program's own buffers.
 *
 *     mpicc host.c $(freeride info --cflags --ldflags)
 *
 * Every function that returns an int gives FREERIDE_OK or a failure, which freeride_error()
 * explains. None aborts, prints, or starts or ends MPI. Use a session from one thread at a time.
 */
#ifndef FREERIDE_H
#define FREERIDE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct freeride_session freeride_session;

enum { FREERIDE_OK = 0, FREERIDE_FAILED = 1, FREERIDE_BAD_USAGE = 2 };
enum { FREERIDE_FLOAT32 = 1, FREERIDE_FLOAT64 = 2, FREERIDE_INT32 = 3, FREERIDE_INT64 = 4 };
/* In place of a communicator: this process only, with no MPI. */
enum { FREERIDE_ALONE = -1 };

/* Collective. `comm` is MPI_Comm_c2f(communicator). Close the session even if this fails. */
int freeride_open(freeride_session **session, int comm);

/* Gives the next run an option that is an array, such as "init" or "queries". The values are
 * copied. With no columns, the array is a vector of `rows` values. */
int freeride_set_array(freeride_session *session, const char *name, const void *values, int type,
                       int64_t rows, int64_t columns);

/* Collective. Runs a plugin on all ranks' rows, which are contiguous in `values`. A rank may
 * have none. `options` is NULL or text such as "k=8 threads=2". */
int freeride_run(freeride_session *session, const char *plugin, const void *values, int type,
                 int64_t rows, int64_t columns, const char *options);

/* Collective. The same for baskets: number i holds items[offsets[i]] to items[offsets[i + 1] - 1].
 * Items are numbers from 0. */
int freeride_run_baskets(freeride_session *session, const char *plugin, const int64_t *offsets,
                         const int32_t *items, int64_t baskets, const char *options);

/* Applies the last result to some rows, on this rank alone. That adds the array "prediction". */
int freeride_predict(freeride_session *session, const void *values, int type, int64_t rows,
                     int64_t columns);

/* The shape of one of the result's arrays. A vector has one column, and a number also one row. */
int freeride_shape(freeride_session *session, const char *name, int64_t *rows, int64_t *columns);

/* Copies one of the result's arrays, row by row, to a buffer that holds `capacity` values. */
int freeride_read(freeride_session *session, const char *name, void *buffer, int type,
                  int64_t capacity);

/* Writes the result in the format that the extension names. One rank is enough. */
int freeride_save(freeride_session *session, const char *path);

/* Why the last call failed, or "". The text is valid until the next call. */
const char *freeride_error(const freeride_session *session);

/* Collective; call it before MPI_Finalize. Accepts NULL. */
void freeride_close(freeride_session *session);

#ifdef __cplusplus
}
#endif

#endif
