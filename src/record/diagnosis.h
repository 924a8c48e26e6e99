/* Finds out what can be recorded here, by trying it on a child of its own. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

struct finding {
    const char *name, *purpose;
    struct usp_error *problem; /* with its cure; NULL if it works */
};

typedef VECTOR(struct finding) finding_list;

MUST_USE struct usp_error *diagnose(finding_list *findings);
void findings_free(finding_list *findings);
