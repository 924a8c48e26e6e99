/* The options of the commands that follow a live source. */
#pragma once

#include "cli/command.h"
#include "stream/subscription.h"

struct source_options {
    word_list hosts;
    bool has_wait_time;
    struct subscription_options subscription;
};

/* Fills a struct source_options. */
extern const struct option_spec source_option_specs[];

MUST_USE struct usp_error *source_open(const char *source, const struct source_options *options,
                                       const struct nats_access *nats,
                                       struct subscription **subscription);
/* Says what was wrong with a source that has been read; true if anything was. */
bool source_report_damage(const char *source, const struct subscription *subscription);
