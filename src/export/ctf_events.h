/* How events are laid out in a CTF trace, and the metadata that says so. */
#pragma once

#include "base/buffer.h"
#include "export/trace_layouts.h"
#include "spool/recording.h"

#define CTF_MAGIC 0xc1fc1fc1

struct __attribute__((packed)) ctf_packet_header {
    uint32_t magic;
    uint64_t begin, end;
    uint64_t content_bits, packet_bits;
    uint64_t discarded; /* since the start of the trace */
};

/* The event classes in use. Starts zeroed. */
struct ctf_classes {
    struct map ids; /* by a sample's `layout` */
    struct buffer declarations, text;
    struct trace_layouts layouts;
};

MUST_USE struct usp_error *ctf_put_sample(struct ctf_classes *classes, struct buffer *out,
                                          uint64_t time, const struct recorded_sample *sample);
void ctf_put_mark(struct buffer *out, uint64_t time, const char *text);
void ctf_put_metadata(struct ctf_classes *classes, struct buffer *out,
                      const struct recording *recording);
void ctf_classes_free(struct ctf_classes *classes);
