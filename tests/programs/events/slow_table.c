/*
 * For LD_PRELOAD. Makes each table that is compiled take until the file "go" exists, by holding up
 * its way into the cache. The file "stalled" shows that this has begun.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
int renameat(int old_folder, const char *old_name, int new_folder, const char *new_name)
{
    if (strstr(new_name, ".table")) {
        close(creat("stalled", 0600));
        while (access("go", F_OK))
            usleep(10000);
    }
    return (int)syscall(SYS_renameat, old_folder, old_name, new_folder, new_name);
}
