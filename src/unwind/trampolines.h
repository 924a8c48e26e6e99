/* Code that is entered without a call: of signal returns, new threads and fibers. */
#pragma once

#include "unwind/cfi_section.h"
#include "unwind/rows.h"

/* The length of the rt_sigreturn system call that `code` starts with, or 0. */
size_t signal_return_length(struct bytes code);
/* The rule for it, which finds every register in the kernel's signal frame. */
uint32_t number_signal_return(struct table_builder *builder);

/* Whether `code` clears the frame pointer, as the ABI asks of a thread's first frame. */
bool begins_thread(struct bytes code);
/* Whether the code after a system call sends a result of zero to the beginning of a thread. */
bool tests_clone_result(struct bytes code);

/* Only a C library has CFI for a signal frame, be it shared or linked in. */
bool holds_c_library(const struct cfi_section *eh_frame);
/* Rows for where glibc's makecontext has a fiber return to, whose own CFI is that of any leaf. */
MUST_USE struct usp_error *add_fiber_entry(const struct elf_file *file,
                                           const struct cfi_section *eh_frame,
                                           struct table_builder *builder, row_list *layer);
