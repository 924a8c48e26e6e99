#include "symbols/jit/origin.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>

#include "base/io.h"
#include "binary/live_file.h"
#include "binary/safe_open.h"

#define START_TIME_FIELD 22
/* File times are coarse, and the wall clock may have been adjusted. */
#define CLOCK_SLACK (2 * NS_PER_SECOND)

void jit_places_init(struct jit_places *places, const struct binary_set_options *options)
{
    places->options = options;
    places->symfs = options->symfs ? open_root(options->symfs) : -1;
    roots_init(&places->folders);
}

void jit_places_free(struct jit_places *places)
{
    auto_close(&places->symfs);
    roots_free(&places->folders);
}

/* The first or the last number on a line of /proc/PID/status. */
static uint32_t status_number(const char *status, const char *key, bool is_last, uint32_t fallback)
{
    const char *next = strstr(status, key);
    if (!next)
        return fallback;
    next += strlen(key);
    char *end;
    uint32_t number = strtoul(next, &end, 10);
    while (is_last && *end == '\t' && end != next)
        number = strtoul(next = end, &end, 10);
    return number;
}

static uint64_t read_start_time(int32_t pid)
{
    CLEANUP(buffer_free) struct buffer stat = {0};
    if (error_discard(read_file(&stat, "/proc/%d/stat", pid)))
        return 0;
    const char *field = strrchr(buffer_text(&stat), ')');
    for (int number = 2; field && number < START_TIME_FIELD; number++)
        field = strchr(field + 1, ' ');
    if (!field)
        return 0;
    uint64_t since_boot = strtoull(field, NULL, 10) * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
    return clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME) + since_boot;
}

static void read_status(struct jit_origin *origin)
{
    CLEANUP(buffer_free) struct buffer status = {0};
    error_discard(read_file(&status, "/proc/%d/status", origin->pid));
    const char *text = buffer_text(&status);
    origin->inner_pid = (int32_t)status_number(text, "\nNStgid:", true, origin->inner_pid);
    origin->users[0] = status_number(text, "\nUid:", false, origin->users[0]);
    origin->users[1] = status_number(text, "\nUid:", true, origin->users[1]);
}

void jit_origin_init(struct jit_origin *origin, struct jit_places *places,
                     const struct mapped_file *mapped)
{
    const char *invoker = geteuid() ? NULL : secure_getenv("SUDO_UID");
    *origin = (struct jit_origin){
        mapped->pid, mapped->pid, {geteuid(), invoker ? strtoul(invoker, NULL, 10) : geteuid()}};
    if (!places->options->is_live)
        return;
    int32_t task;
    AUTO_CLOSE int root = open_process_root(mapped->pid, mapped->tid, &task);
    AUTO_CLOSE int tmp = root < 0 ? -1 : open_folder(root, "/tmp");
    read_status(origin);
    origin->started_at = read_start_time(origin->pid);
    origin->was_seen_alive = tmp >= 0;
    origin->tmp_folder = tmp < 0 ? 0 : roots_remember(&places->folders, tmp);
}

bool is_jitdump_path(const char *path)
{
    const char *slash = path ? strrchr(path, '/') : NULL;
    return slash && !fnmatch("/jit-[0-9]*.dump", slash, 0);
}

static bool is_trusted_owner(struct jit_origin *origin, const struct jit_places *places,
                             uid_t owner)
{
    /* A server may have given up root since we first saw it. */
    if (owner && owner != origin->users[0] && owner != origin->users[1] &&
        places->options->is_live && origin->started_at &&
        llabs((int64_t)(read_start_time(origin->pid) - origin->started_at)) < (int64_t)CLOCK_SLACK)
        read_status(origin);
    return !owner || owner == origin->users[0] || owner == origin->users[1];
}

/* Anyone can write to /tmp, and so choose the names in another user's profile. */
static int open_trusted(struct jit_origin *origin, const struct jit_places *places, int folder,
                        const char *path, struct jit_refusal *refusal)
{
    struct stat entry, status;
    const char *name = strrchr(path, '/') + 1, *reason = NULL;
    if (folder < 0 || fstatat(folder, name, &entry, AT_SYMLINK_NOFOLLOW))
        return -1;
    AUTO_CLOSE int fd = S_ISREG(entry.st_mode) ? open_regular(folder, name, &status) : -1;
    if (!S_ISREG(entry.st_mode))
        reason = "it is not a regular file";
    else if (fd < 0 || status.st_ino != entry.st_ino)
        reason = fd < 0 && errno == EACCES ? "we may not read it" : "it cannot be opened";
    else if (!is_trusted_owner(origin, places, status.st_uid))
        reason = "it belongs neither to the process's user nor to root";
    else if (nanoseconds_of(status.st_mtim) + CLOCK_SLACK < origin->started_at)
        reason = "it is older than the process";
    else
        return take_fd(&fd);
    snprintf(refusal->text, sizeof(refusal->text),
             "not using %s: %s; if it is the right one, copy it to a folder for --symfs", path,
             reason);
    return -1;
}

static int open_at_path(struct jit_origin *origin, const struct jit_places *places, int root,
                        const char *path, struct jit_refusal *refusal)
{
    char parent[PATH_MAX];
    snprintf(parent, sizeof(parent), "%.*s", (int)(strrchr(path, '/') + 1 - path), path);
    AUTO_CLOSE int folder = open_folder(root, parent);
    return open_trusted(origin, places, folder, path, refusal);
}

static int open_in_process(struct jit_origin *origin, struct jit_places *places, enum jit_kind kind,
                           struct jit_refusal *refusal)
{
    char path[48];
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", origin->inner_pid);
    AUTO_CLOSE int tmp =
        kind == JIT_PERF_MAP ? roots_open(&places->folders, origin->tmp_folder) : -1;
    if (tmp >= 0)
        return open_trusted(origin, places, tmp, path, refusal);
    int32_t task;
    AUTO_CLOSE int root = open_process_root(origin->pid, 0, &task);
    if (root < 0)
        return -1;
    return open_at_path(origin, places, root, kind == JIT_DUMP ? origin->dump_path : path, refusal);
}

int jit_origin_open(struct jit_origin *origin, struct jit_places *places, enum jit_kind kind,
                    struct jit_refusal *refusal)
{
    char map_path[48];
    snprintf(map_path, sizeof(map_path), "/tmp/perf-%d.map", origin->pid);
    const char *path = kind == JIT_DUMP ? origin->dump_path : map_path;
    struct stat status;
    int fd = -1;
    if (!path)
        return -1;
    if (origin->was_seen_alive)
        fd = open_in_process(origin, places, kind, refusal);
    if (fd < 0 && (places->options->is_live || places->options->is_this_machine))
        fd = open_at_path(origin, places, OWN_ROOT, path, refusal);
    /* What the user put there needs no other proof. */
    if (fd < 0 && places->symfs >= 0)
        fd = open_regular(places->symfs, path, &status);
    if (fd < 0 && places->symfs >= 0)
        fd = open_regular(places->symfs, strrchr(path, '/'), &status);
    return fd;
}
