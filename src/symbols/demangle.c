#include "symbols/demangle.h"

#include <setjmp.h>

#include "base/text.h"
#include "symbols/demangle_rust.h"

/* GCC's demangler refuses anything longer, to spare the stack. */
#define MAX_CXX_SYMBOL_SIZE 1024

/* Unlike __cxa_demangle it allocates nothing, so its callback may jump out of it. */
int __gcclibcxx_demangle_callback(const char *name,
                                  void (*put)(const char *text, size_t size, void *context),
                                  void *context);

struct cxx_output {
    struct buffer *text;
    jmp_buf too_long;
};

static void put_cxx(const char *text, size_t size, void *context)
{
    struct cxx_output *output = context;
    buffer_put(output->text, text, size);
    if (output->text->size > MAX_DEMANGLED_SIZE || output->text->failed)
        longjmp(output->too_long, 1);
}

static bool demangle_cxx(const char *name, struct buffer *out)
{
    struct cxx_output output = {.text = out};
    out->size = 0;
    if (setjmp(output.too_long))
        return false;
    return __gcclibcxx_demangle_callback(name, put_cxx, &output) == 0;
}

/* The parameters come last, so the shortest start that makes sense is the function's name. */
static bool demangle_cxx_without_parameters(const char *name, struct buffer *out)
{
    char start[MAX_CXX_SYMBOL_SIZE + 1];
    for (size_t size = 1; size <= MAX_CXX_SYMBOL_SIZE; size++) {
        start[size - 1] = name[size - 1];
        start[size] = '\0';
        if (name[size - 1] == 'E' && demangle_cxx(start, out)) {
            buffer_put_text(out, "(...)");
            return true;
        }
    }
    return false;
}

static bool demangle_into(const char *name, struct buffer *out)
{
    if (starts_with(name, "_R"))
        return demangle_rust_v0(name + 2, out);
    if (!starts_with(name, "_Z"))
        return false;
    /* Rust's older names are valid C++ too, and would come out with their escapes showing. */
    if (demangle_rust_legacy(name + 2, out))
        return true;
    return strlen(name) > MAX_CXX_SYMBOL_SIZE ? demangle_cxx_without_parameters(name, out)
                                              : demangle_cxx(name, out);
}

const char *demangle(const char *name, struct buffer *scratch)
{
    scratch->size = 0;
    const char *text = demangle_into(name, scratch) ? buffer_text(scratch) : "";
    return text[0] ? text : name;
}
