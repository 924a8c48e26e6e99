/* The options of every command that writes a recording. */
#pragma once

#include "base/buffer.h"
#include "cli/command.h"
#include "stream/hub.h"

struct output_options {
    word_list destinations;
    struct hub_options hub;
};

/* Fills a struct output_options: {"Output", output_option_specs, offsetof(.., outputs)}. */
extern const struct option_spec output_option_specs[];
/* Fills a struct nats_access, which is outputs.hub.nats: {"NATS", nats_option_specs, ..}. */
extern const struct option_spec nats_option_specs[];

/* Both groups, for a command whose arguments `type` hold a struct output_options `member`. */
// NOLINTBEGIN(bugprone-macro-parentheses): a member's name cannot be parenthesised
#define OUTPUT_OPTION_GROUPS(type, member)                                                         \
    {"Output", output_option_specs, offsetof(type, member)},                                       \
    {                                                                                              \
        "NATS", nats_option_specs, offsetof(type, member.hub.nats)                                 \
    }
// NOLINTEND(bugprone-macro-parentheses)

/*
 * A hub with each -o prepared, or else `fallback` if that is not NULL. Call hub_commit once
 * nothing else can stop the start, and hub_close at the end.
 */
MUST_USE struct usp_error *outputs_open(const struct output_options *options, const char *fallback,
                                        struct hub **hub);

/* Whether the recording goes to standard output, so that nothing else may. */
bool outputs_use_stdout(const struct output_options *options);

/* Appends what a closed hub has written: "1,200 samples, 9.1 KB, in a.spool (3 files), unix:s". */
MUST_USE struct usp_error *outputs_describe(struct hub *hub, struct buffer *out);
