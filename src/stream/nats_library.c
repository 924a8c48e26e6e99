#ifdef HAVE_NATS
#include "stream/nats_library.h"

#include <dlfcn.h>
#include <string.h>

#include "base/thread.h"

#define QUOTE(number) #number
#define NUMBER_TEXT(macro) QUOTE(macro)
/* Its structures change between minor versions, and so does its soname. */
#define LIBRARY_NAME                                                                               \
    "libnats.so." NUMBER_TEXT(NATS_VERSION_MAJOR) "." NUMBER_TEXT(NATS_VERSION_MINOR)

struct nats_library libnats;

sigset_t block_signals(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

void unblock_signals(const sigset_t *before)
{
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

static bool find_functions(void *handle)
{
    bool found = true;
#define FIND_NATS_FUNCTION(name) found = found && (libnats.name = dlsym(handle, #name));
    NATS_FUNCTIONS(FIND_NATS_FUNCTION)
    return found;
}

struct usp_error *nats_library_load(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static bool is_loaded;
    HOLD(&mutex);
    if (is_loaded)
        return NULL;
    void *handle = dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_LOCAL);
    if (!handle || !find_functions(handle))
        return error_new(USP_ERROR_UNSUPPORTED, "NATS needs its client library; install it: %s",
                         dlerror());
    WITHOUT_SIGNALS;
    /* The library has SIGPIPE ignored, which a recorded command would inherit. */
    struct sigaction before;
    sigaction(SIGPIPE, NULL, &before);
    natsStatus status = libnats.nats_Open(-1);
    sigaction(SIGPIPE, &before, NULL);
    is_loaded = status == NATS_OK;
    return nats_check(status);
}

struct usp_error *nats_check(natsStatus status)
{
    if (status == NATS_OK)
        return NULL;
    if (status == NATS_NO_MEMORY)
        return error_memory();
    natsStatus last_status;
    const char *text = libnats.nats_GetLastError(&last_status);
    if (!text || last_status != status)
        text = libnats.natsStatus_GetText(status);
    /* It starts with a place in the library's source. */
    const char *place_end = *text == '(' ? strstr(text, "): ") : NULL;
    return error_new(USP_ERROR_SYSTEM, "%s", place_end ? place_end + strlen("): ") : text);
}

#endif
