#include "cli/info.h"

#include "base/quantity.h"
#include "cli/messages.h"

struct info_arguments {
    struct input_options input;
    struct screen_options screen;
    bool wants_json, verifies;
};

const char *source_of_names(const struct recorded_binary *binary)
{
    return binary->provenance ?: binary->has_names ? "the input" : "none";
}

const char *stream_name(unsigned kind)
{
    return chunk_kind_name(kind) ?: "unknown";
}

static uint64_t size_of(const struct input *input)
{
    uint64_t size = 0;
    vector_each(file, &input->files)
        size += file->st_size;
    if (input->files.count == input->file_count)
        return size;
    size = SPOOL_FILE_HEADER_SIZE;
    for (unsigned kind = 0; kind < CHUNK_END; kind++)
        size += recording_stream_totals(input->recording, kind)->stored_bytes;
    return size;
}

static void info_free(struct info *info)
{
    survey_free(&info->survey);
}

static struct usp_error *run_info(struct invocation *invocation)
{
    const struct info_arguments *arguments = invocation->arguments;
    CLEANUP(input_close) struct input input = {0};
    TRY(input_open(&input, &arguments->input, invocation));
    CLEANUP(info_free) struct info info = {&input, input.recording, .size = size_of(&input)};
    TRY(survey_take(&info.survey, input.recording));
    info.damage = recording_damage(input.recording);

    struct screen screen;
    screen_open(&screen, &arguments->screen);
    TRY(screen_close(&screen, arguments->wants_json ? info_put_json(&info, &screen.out)
                                                    : info_put_text(&info, &screen)));
    input_conclude(&input, invocation);
    if (arguments->verifies && invocation->exit_status == EXIT_OK)
        say(input.has_imported ? "read %s and found no fault, but only a recording has checksums"
                               : "verified %s: nothing is damaged or missing",
            format_size(info.size).text);
    return NULL;
}

static const struct option_spec options[] = {
    {0, "json", NULL, "print one JSON object", set_flag,
     offsetof(struct info_arguments, wants_json)},
    {0, "verify", NULL, "check every byte; exit with 3 on any damage or a missing end", set_flag,
     offsetof(struct info_arguments, verifies)},
    {0},
};

DEFINE_COMMAND(info) = {
    .name = "info",
    .rank = 30,
    .summary = "show what a recording holds, lacks and discloses",
    .usage = "[--json] [--verify] [FILE]..",
    .description = "Shows events, samples, why stacks are cut and samples lost and what to do "
                   "about it, the binaries and where their names came from, marks, and what the "
                   "file tells someone who is given it.",
    .examples = "unspool info\n"
                "unspool info --verify customer.spool\n"
                "unspool info --json run.spool | jq .stacks\n",
    .groups =
        (const struct option_group[]){
            {"Options", options, 0},
            INPUT_OPTIONS(struct info_arguments, input),
            SCREEN_OPTIONS(struct info_arguments, screen),
            {0},
        },
    .arguments_size = sizeof(struct info_arguments),
    .run = run_info,
};
