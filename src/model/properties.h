/* Keys of the text properties that describe a source: one run of a recorder or an import. */
#pragma once

#define PROPERTY_HOST "host"
#define PROPERTY_KERNEL "kernel"     /* its release */
#define PROPERTY_ARCH "arch"         /* as uname -m */
#define PROPERTY_CPUS "cpus"         /* how many were online */
#define PROPERTY_WRITER "writer"     /* "unspool 1.2.3" */
#define PROPERTY_COMMAND "command"   /* the recorded command line; only with --symbols all */
#define PROPERTY_UNWINDER "unwinder" /* kernel, copy, fp, in-process or imported */
#define PROPERTY_SYMBOLS "symbols"   /* all, kernel or none */
#define PROPERTY_KEPT_SYMBOLS "kept_symbols"  /* the --keep-symbols patterns, one a line */
#define PROPERTY_WALL_OFFSET "wall_offset_ns" /* add to a time for ns since 1970; decimal */
#define PROPERTY_KERNEL_TEXT "kernel_text"    /* the address of _text; 0x and hexadecimal */
