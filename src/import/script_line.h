/* The lines of `perf script`, in which almost every field is optional. */
#pragma once

#include "base/macros.h"

/* A piece of a line, which is empty for a field that is not there. */
struct span {
    const char *start;
    size_t length;
};

/* `COMM PID/TID [CPU] MISC TIME: PERIOD EVENT: FIELDS ADDRESS SYMBOL (MODULE)` */
struct script_head {
    struct span comm, event;
    bool has_tid, has_time, has_period;
    int32_t pid, tid, cpu; /* `pid` is `tid` if it is not given */
    uint64_t time, period;
    const char *rest;  /* what follows the event */
    const char *frame; /* the sampled address and what follows it, or NULL */
};

/* `ADDRESS SYMBOL+OFFSET (MODULE)` */
struct script_frame {
    uint64_t address;
    struct span symbol, module;
    bool is_inlined;
};

/* `FILE:LINE`, which `-F +srcline` puts under a frame. */
struct script_source {
    struct span file; /* empty if perf knew none */
    uint32_t line;
    bool is_inlined;
};

/* False if the line has none of a thread's id, a time, an event and an address. */
bool script_parse_head(const char *line, struct script_head *head);
/* Whether the head's comm is aligned to the right, as perf does when it prints no chain. */
bool script_pads_comm(const char *line, const struct script_head *head);
/* `|LINE CODE`, from `-F +srccode`. */
bool script_is_source_code(const char *line);
bool script_parse_frame(const char *line, struct script_frame *frame);
bool script_parse_source(const char *line, struct script_source *source);
