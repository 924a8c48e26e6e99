#pragma once

#include "export/export.h"

/* Checks options that were read with READ_SIZED, and finds their format. */
MUST_USE struct usp_error *choose_format(const struct usp_export_options *options,
                                         const struct export_format **format);
