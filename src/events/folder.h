/* The small folders and one-line files of sysfs and tracefs. */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"

/* Owns its strings. */
typedef VECTOR(char *) name_list;

MUST_USE struct usp_error *name_list_add(name_list *names, const char *name, size_t length);
/* Also drops repeats. */
void name_list_sort(name_list *names);
void name_list_free(name_list *names);

/* The sorted names in FOLDER/SUBFOLDER, hidden ones aside. A missing folder is empty. */
MUST_USE struct usp_error *folder_list(const char *folder, const char *subfolder, name_list *names);
/*
 * The first line of FOLDER/SUBFOLDER/NAME, for the caller to free; NULL if there is no such file.
 * `name` may be what a user typed: it never leads out of the folder.
 */
MUST_USE struct usp_error *folder_read_line(const char *folder, const char *subfolder,
                                            const char *name, char **line);
