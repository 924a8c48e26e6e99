/* Changes its mappings between writes of 7 bytes, one step for each argument: mapper STEP.. */
#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "staging.h"

FRAME void send_bytes(void)
{
    check(write(-1, "7 bytes", 7) < 0, "write");
}

static void map_code(int times)
{
    int file = open("/proc/self/exe", O_RDONLY);
    while (times--)
        munmap(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0), 1);
    close(file);
}

static void send_from_plugin(void)
{
    void *plugin = dlopen("./plugin.so", RTLD_NOW);
    check(plugin != NULL, "dlopen");
    void (*call_back)(void (*)(void)) = dlsym(plugin, "call_back");
    call_back(send_bytes);
    gate();
    call_back(send_bytes);
    dlclose(plugin);
}

int main(int count, char **words)
{
    for (int i = 1; i < count; i++) {
        if (!strcmp(words[i], "send"))
            send_bytes();
        else if (!strcmp(words[i], "map"))
            map_code(1);
        else if (!strcmp(words[i], "flood"))
            map_code(40000);
        else if (!strcmp(words[i], "plugin"))
            send_from_plugin();
        else
            gate();
    }
    return 0;
}
