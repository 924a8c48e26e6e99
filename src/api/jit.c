#include "api/arguments.h"
#include "profiler/jit_registry.h"

struct usp_error *usp_jit_register(const struct usp_jit_code *code)
{
    struct usp_jit_code own;
    TRY(READ_SIZED(own, code));
    return jit_registry_add(&own);
}

struct usp_error *usp_jit_move(uint64_t from, uint64_t to)
{
    return jit_registry_move(from, to);
}

void usp_jit_retire(uint64_t address, uint64_t size)
{
    jit_registry_retire(address, size);
}

void usp_jit_set_resolver(usp_jit_resolver *resolver, void *context)
{
    jit_registry_set_resolver(resolver, context);
}
