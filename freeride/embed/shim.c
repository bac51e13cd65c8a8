/* Forwards each function of freeride.h to a method of `Session` in session.py.
 *
 * Python starts with the first session and stays until the process ends: numpy cannot be loaded
 * twice. Between calls no thread of the host holds its lock.
 */
#include <Python.h>

#include <dlfcn.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "include/freeride.h"

#define PYTHON_NAME "python" Py_STRINGIFY(PY_MAJOR_VERSION) "." Py_STRINGIFY(PY_MINOR_VERSION)
/* From this library's file up to the parent of `freeride`, and from there to the prefix. */
#define LEVELS_TO_PACKAGES 3
#define LEVELS_TO_PREFIX 3

struct freeride_session {
    PyObject *object;
    char error[2048];
};

static pthread_once_t python_once = PTHREAD_ONCE_INIT;
static const char *start_error;

static void strip_path_components(char *path, int levels)
{
    for (char *slash; levels-- && (slash = strrchr(path, '/'));)
        *slash = '\0';
}

/* The interpreter whose packages to use: the one that this library was installed for. */
static const char *find_interpreter(char path[PATH_MAX])
{
    const char *override = getenv("FREERIDE_PYTHON"), *suffix = "/bin/" PYTHON_NAME;
    Dl_info library;
    if (override && *override)
        return override;
    if (dladdr(&python_once, &library) && strlen(library.dli_fname) + strlen(suffix) < PATH_MAX) {
        strip_path_components(strcpy(path, library.dli_fname), LEVELS_TO_PACKAGES);
        int is_installed = strstr(path, "/" PYTHON_NAME "/") != NULL;
        strip_path_components(path, LEVELS_TO_PREFIX);
        if (is_installed && access(strcat(path, suffix), X_OK) == 0)
            return path;
    }
    return PYTHON_NAME; /* Python looks along PATH. */
}

static PyStatus initialize(void)
{
    PyPreConfig preconfig;
    PyPreConfig_InitPythonConfig(&preconfig);
    preconfig.configure_locale = 0;
    preconfig.utf8_mode = 1;
    PyStatus status = Py_PreInitialize(&preconfig);
    if (PyStatus_Exception(status))
        return status;

    char path[PATH_MAX];
    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    config.install_signal_handlers = config.configure_c_stdio = config.buffered_stdio = 0;
    status = PyConfig_SetBytesString(&config, &config.program_name, find_interpreter(path));
    if (!PyStatus_Exception(status))
        status = Py_InitializeFromConfig(&config);
    PyConfig_Clear(&config);
    return status;
}

/* Whatever the configuration says, the first import of `signal` claims SIGINT if it is free. */
static void restore_sigint(const struct sigaction *original)
{
    PyObject *module = PyImport_ImportModule("_signal");
    if (module && original->sa_handler == SIG_DFL) {
        PyObject *action = PyObject_GetAttrString(module, "SIG_DFL");
        if (action)
            Py_XDECREF(PyObject_CallMethod(module, "signal", "iN", SIGINT, action));
    }
    Py_XDECREF(module);
    PyErr_Clear();
    sigaction(SIGINT, original, NULL);
}

static void start_python(void)
{
    struct sigaction original;
    if (Py_IsInitialized())
        return;
    sigaction(SIGINT, NULL, &original);
    PyStatus status = initialize();
    if (PyStatus_Exception(status)) {
        start_error = status.err_msg ? status.err_msg : "it asked to exit";
        return;
    }
    restore_sigint(&original);
    PyEval_SaveThread();
}

/* A host may trap floating-point exceptions or flush tiny numbers to zero. We need the defaults,
 * and the threads that start during a call inherit them. */
static void reset_float_environment(fenv_t *host_environment)
{
    fegetenv(host_environment);
    fesetenv(FE_DFL_ENV);
}

/* Turns the pending exception, one that the session could not report itself, into error text. */
static int record_python_error(freeride_session *session, const char *advice)
{
    PyObject *error = PyErr_GetRaisedException();
    PyObject *text = PyUnicode_FromFormat("%R%s", error, advice);
    const char *message = text ? PyUnicode_AsUTF8(text) : NULL;
    snprintf(session->error, sizeof session->error, "%s", message ? message : "Out of memory.");
    Py_XDECREF(text);
    Py_XDECREF(error);
    PyErr_Clear();
    return FREERIDE_FAILED;
}

static int call(freeride_session *session, const char *method, const char *format, ...)
{
    if (!session || !session->object)
        return FREERIDE_FAILED; /* The text still says why it did not open. */
    fenv_t host_environment;
    reset_float_environment(&host_environment);
    PyGILState_STATE lock = PyGILState_Ensure();
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *reply =
        arguments ? PyObject_CallMethod(session->object, "call", "sN", method, arguments) : NULL;
    int status;
    const char *message;
    if (reply && PyArg_ParseTuple(reply, "iy", &status, &message))
        snprintf(session->error, sizeof session->error, "%s", message);
    else
        status = record_python_error(session, "");
    Py_XDECREF(reply);
    PyGILState_Release(lock);
    fesetenv(&host_environment);
    return status;
}

static void create_object(freeride_session *session)
{
    PyGILState_STATE lock = PyGILState_Ensure();
    PyObject *module = PyImport_ImportModule("freeride.embed.session");
    session->object = module ? PyObject_CallMethod(module, "Session", NULL) : NULL;
    if (!session->object)
        record_python_error(session,
                            ". Set FREERIDE_PYTHON to the python that has freeride installed.");
    Py_XDECREF(module);
    PyGILState_Release(lock);
}

/* Py_BuildValue's "K" and "L". */
#define ADDRESS(pointer) ((unsigned long long)(uintptr_t)(pointer))
#define COUNT(number) ((long long)(number))

int freeride_open(freeride_session **opened, int comm)
{
    freeride_session *session = opened ? (*opened = calloc(1, sizeof *session)) : NULL;
    if (!session)
        return FREERIDE_FAILED;
    fenv_t host_environment;
    reset_float_environment(&host_environment);
    pthread_once(&python_once, start_python);
    if (start_error)
        snprintf(session->error, sizeof session->error, "Python did not start: %s.", start_error);
    else
        create_object(session);
    fesetenv(&host_environment);
    return call(session, "open", "(i)", comm);
}

int freeride_set_array(freeride_session *session, const char *name, const void *values, int type,
                       int64_t rows, int64_t columns)
{
    return call(session, "set_array", "(yKiLL)", name, ADDRESS(values), type, COUNT(rows),
                COUNT(columns));
}

int freeride_run(freeride_session *session, const char *plugin, const void *values, int type,
                 int64_t rows, int64_t columns, const char *options)
{
    return call(session, "run", "(yKiLLy)", plugin, ADDRESS(values), type, COUNT(rows),
                COUNT(columns), options);
}

int freeride_run_baskets(freeride_session *session, const char *plugin, const int64_t *offsets,
                         const int32_t *items, int64_t baskets, const char *options)
{
    return call(session, "run_baskets", "(yKKLy)", plugin, ADDRESS(offsets), ADDRESS(items),
                COUNT(baskets), options);
}

int freeride_predict(freeride_session *session, const void *values, int type, int64_t rows,
                     int64_t columns)
{
    return call(session, "predict", "(KiLL)", ADDRESS(values), type, COUNT(rows), COUNT(columns));
}

int freeride_shape(freeride_session *session, const char *name, int64_t *rows, int64_t *columns)
{
    return call(session, "get_shape", "(yKK)", name, ADDRESS(rows), ADDRESS(columns));
}

int freeride_read(freeride_session *session, const char *name, void *buffer, int type,
                  int64_t capacity)
{
    return call(session, "read", "(yKiL)", name, ADDRESS(buffer), type, COUNT(capacity));
}

int freeride_save(freeride_session *session, const char *path)
{
    return call(session, "save", "(y)", path);
}

const char *freeride_error(const freeride_session *session)
{
    return session ? session->error : "There is no session.";
}

void freeride_close(freeride_session *session)
{
    if (session && session->object) {
        call(session, "close", "()");
        PyGILState_STATE lock = PyGILState_Ensure();
        Py_DECREF(session->object);
        PyGILState_Release(lock);
    }
    free(session);
}
