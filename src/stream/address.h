/* How destinations and sources are spelled. */
#pragma once

#include "base/error.h"

#define UNIX_PREFIX "unix:"
#define NATS_PREFIX "nats://"

/* The descriptor that a destination such as "-" or /dev/fd/63 stands for, or -1. */
int descriptor_named_by(const char *destination);
/* An error for "http://.." and the like, which are surely not meant as paths. */
MUST_USE struct usp_error *refuse_other_url(const char *address);
/* A copy that is fit to show, without a URL's user and password; NULL without memory. */
MUST_USE char *address_without_secrets(const char *address);
