#include "capture/kernel_types.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <xxhash.h>

#include "base/disk_cache.h"
#include "base/io.h"
#include "base/map.h"

#define MAX_EXCERPT_SIZE (4 << 20)

DEFINE_AUTO(btf, btf__free)
DEFINE_AUTO(bpf_object, bpf_object__close)

struct excerpt {
    const struct btf *kernel;
    struct btf *copy;
    struct map ids; /* in the copy, by those in the kernel */
};

static int copy_type(struct excerpt *excerpt, uint32_t id);

/* The copy's types move as it grows, so each is looked up anew. */
static bool copy_parts(struct excerpt *excerpt, const struct btf_type *type, int copy_id)
{
    if (btf_is_array(type)) {
        int item = copy_type(excerpt, btf_array(type)->type);
        int index = copy_type(excerpt, btf_array(type)->index_type);
        *btf_array(btf__type_by_id(excerpt->copy, copy_id)) =
            (struct btf_array){item, index, btf_array(type)->nelems};
        return item >= 0 && index >= 0;
    }
    for (unsigned i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
        int member = copy_type(excerpt, btf_members(type)[i].type);
        if (member < 0)
            return false;
        btf_members(btf__type_by_id(excerpt->copy, copy_id))[i].type = member;
    }
    return true;
}

/* A relocation never goes through a pointer, so all of them can point to void. Negative on failure.
 */
static int copy_type(struct excerpt *excerpt, uint32_t id)
{
    const struct btf_type *type = btf__type_by_id(excerpt->kernel, id);
    if (!type)
        return -1;
    if (btf_is_mod(type) || btf_is_typedef(type))
        return copy_type(excerpt, type->type);
    int copy_id = map_get(&excerpt->ids, id);
    if (copy_id || !id)
        return copy_id;
    copy_id = btf_is_ptr(type) ? btf__add_ptr(excerpt->copy, 0)
                               : btf__add_type(excerpt->copy, excerpt->kernel, type);
    return copy_id > 0 && map_put(&excerpt->ids, id, copy_id) && copy_parts(excerpt, type, copy_id)
               ? copy_id
               : -1;
}

/* 0 for a type that is no named struct or union. To libbpf, "x___old" is a flavour of "x". */
static uint64_t hash_of_name(const struct btf *types, uint32_t id)
{
    const struct btf_type *type = btf__type_by_id(types, id);
    if (!btf_is_composite(type) || !type->name_off)
        return 0;
    const char *name = btf__name_by_offset(types, type->name_off), *flavour = strstr(name, "___");
    return XXH3_64bits(name, flavour ? (size_t)(flavour - name) : strlen(name));
}

static struct btf *make_excerpt(struct bytes object_file)
{
    AUTO(bpf_object) *object = bpf_object__open_mem(object_file.data, object_file.size, NULL);
    const struct btf *ours = object ? bpf_object__btf(object) : NULL;
    AUTO(btf) *kernel = btf__load_vmlinux_btf();
    AUTO(btf) *copy = btf__new_empty();
    CLEANUP(map_free) struct map names = {0};
    struct excerpt excerpt = {kernel, copy};
    bool is_sound = ours && kernel && copy;
    for (uint32_t id = 1; is_sound && id < btf__type_cnt(ours); id++)
        is_sound = map_put(&names, hash_of_name(ours, id), 1);
    map_remove(&names, 0);
    for (uint32_t id = 1; is_sound && id < btf__type_cnt(kernel); id++)
        is_sound = !map_get(&names, hash_of_name(kernel, id)) || copy_type(&excerpt, id) >= 0;
    map_free(&excerpt.ids);
    return is_sound ? TAKE(copy) : NULL;
}

static int as_file(const void *data, size_t size)
{
    AUTO_CLOSE int fd = memfd_create("kernel-types", MFD_CLOEXEC);
    return fd < 0 || error_discard(write_all(fd, data, size, "")) ? -1 : take_fd(&fd);
}

int kernel_types_open(struct bytes object_file)
{
    CLEANUP(buffer_free) struct buffer boot = {0};
    struct utsname kernel = {0};
    if (uname(&kernel) || error_discard(read_file(&boot, "/proc/sys/kernel/random/boot_id")))
        return -1;
    /* A container may show a fixed boot ID. */
    buffer_printf(&boot, "%s %s", kernel.release, kernel.version);
    if (boot.failed)
        return -1;
    struct cache_key key = {XXH3_64bits(boot.data, boot.size),
                            XXH3_64bits(object_file.data, object_file.size), "btf"};
    size_t cached_size;
    AUTO_FREE void *cached = disk_cache_load(key, MAX_EXCERPT_SIZE, &cached_size);
    if (cached)
        return as_file(cached, cached_size);
    AUTO(btf) *excerpt = make_excerpt(object_file);
    uint32_t size;
    const void *data = excerpt ? btf__raw_data(excerpt, &size) : NULL;
    if (!data)
        return -1;
    disk_cache_store(key, data, size);
    return as_file(data, size);
}
