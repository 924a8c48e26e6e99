#include "binary/vdso.h"

#include <link.h>
#include <sys/auxv.h>

struct usp_error *vdso_open(struct elf_file **file)
{
    const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    *file = NULL;
    if (!header)
        return NULL;
    /* The whole file is mapped, and its section headers come last. */
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    return elf_file_from_memory((struct bytes){(const uint8_t *)header, size}, "[vdso]", file);
}
