/* unspool: record, read and export profiles. SPDX-License-Identifier: MIT */
#ifndef UNSPOOL_H
#define UNSPOOL_H

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, such as "1.2.3". */
const char *usp_version(void);

/* A call that can fail returns NULL, or an error that the caller frees. */
struct usp_error;

enum usp_code {
    USP_OK = 0,
    USP_ERROR_MEMORY = 1,      /* an allocation failed */
    USP_ERROR_SYSTEM = 2,      /* a system call failed */
    USP_ERROR_USAGE = 3,       /* an argument makes no sense */
    USP_ERROR_PERMISSION = 4,  /* the caller lacks a privilege */
    USP_ERROR_NOT_FOUND = 5,   /* no such file, process, event or function */
    USP_ERROR_UNSUPPORTED = 6, /* this kernel, processor or build cannot do it */
    USP_ERROR_FORMAT = 7,      /* the input is not of a kind that can be read */
    USP_ERROR_DAMAGED = 8,     /* the input is damaged or unfinished; the rest was processed */
    USP_ERROR_LIMIT = 9        /* the input exceeds a documented limit */
};

/* USP_OK for NULL. */
enum usp_code usp_error_code(const struct usp_error *error);
/* The cause and, where there is one, the cure. Valid until the error is freed. */
const char *usp_error_message(const struct usp_error *error);
/* Accepts NULL. */
void usp_error_free(struct usp_error *error);

#ifdef __cplusplus
}
#endif

#endif
