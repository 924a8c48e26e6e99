#pragma once

#include "binary/elf_file.h"

/* This process's own vDSO; `*file` is NULL if it has none. */
MUST_USE struct usp_error *vdso_open(struct elf_file **file);
