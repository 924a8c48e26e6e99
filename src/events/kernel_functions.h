#pragma once

#include "events/folder.h"

/* Sorted. Their names need no privilege, unlike their addresses. */
MUST_USE struct usp_error *kernel_function_names(name_list *names);
