#include "base/buffer.h"
#include "cli/command.h"
#include "export/json.h"
#include "record/diagnosis.h"

struct doctor_arguments {
    bool is_json;
};

static void put_text(const finding_list *findings, struct buffer *out)
{
    vector_each(finding, findings) {
        buffer_printf(out, "%-4s %-18s %s\n", finding->problem ? "no" : "yes", finding->name,
                      finding->purpose);
        if (finding->problem)
            buffer_printf(out, "     %s\n", usp_error_message(finding->problem));
    }
}

static void put_json(const finding_list *findings, struct buffer *out)
{
    struct json json = {out};
    json_open(&json, NULL, '{');
    vector_each(finding, findings) {
        json_open(&json, finding->name, '{');
        json_flag(&json, "works", !finding->problem);
        json_text(&json, "problem", finding->problem ? usp_error_message(finding->problem) : NULL);
        json_close(&json, '}');
    }
    json_close(&json, '}');
    json_end_line(&json);
}

static struct usp_error *run_doctor(struct invocation *invocation)
{
    const struct doctor_arguments *arguments = invocation->arguments;
    if (invocation->operand_count)
        return error_new(USP_ERROR_USAGE,
                         "doctor takes no file; `unspool info FILE` explains a recording");
    CLEANUP(findings_free) finding_list findings = {0};
    CLEANUP(buffer_free) struct buffer out = {0};
    TRY(diagnose(&findings));
    (arguments->is_json ? put_json : put_text)(&findings, &out);
    TRY(buffer_check(&out));
    fputs(buffer_text(&out), stdout);
    return NULL;
}

static const struct option_spec doctor_specs[] = {
    {0, "json", NULL, "print one JSON object", set_flag,
     offsetof(struct doctor_arguments, is_json)},
    {0},
};

DEFINE_COMMAND(doctor) = {
    .name = "doctor",
    .rank = 90,
    .summary = "say what can be recorded on this machine, and how to cure what cannot",
    .usage = "[--json]",
    .description =
        "Tries each feature as the present user, on a process of its own. It changes no setting.",
    .examples = "unspool doctor\nsudo unspool doctor --json\n",
    .groups = (const struct option_group[]){{"Options", doctor_specs, 0}, {0}},
    .arguments_size = sizeof(struct doctor_arguments),
    .run = run_doctor,
};
