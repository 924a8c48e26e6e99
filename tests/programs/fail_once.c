/*
 * For LD_PRELOAD. The call numbered $FAIL_AT fails, among allocations if $FAIL is "memory" and
 * among writes to anything but standard error if it is "write". The file $FAILED is then made.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): glibc's own allocator
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)

static atomic_long calls_left;

static const char *setting(const char *name)
{
    return getenv(name) ?: "";
}

static bool fails(const char *kind, int number)
{
    if (!calls_left || strcmp(setting("FAIL"), kind) != 0 || --calls_left)
        return false;
    close(creat(setting("FAILED"), 0600));
    errno = number;
    return true;
}

/* Runs after the constructors of the program's libraries, whose failures are not its business. */
__attribute__((constructor)) static void start(void)
{
    calls_left = strtol(setting("FAIL_AT"), NULL, 10);
    unsetenv("LD_PRELOAD"); /* spares a command that the program starts */
}

void *malloc(size_t size)
{
    return fails("memory", ENOMEM) ? NULL : __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return fails("memory", ENOMEM) ? NULL : __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    return fails("memory", ENOMEM) ? NULL : __libc_realloc(ptr, size);
}

ssize_t write(int fd, const void *buf, size_t n)
{
    return fd != STDERR_FILENO && fails("write", ENOSPC) ? -1 : syscall(SYS_write, fd, buf, n);
}
