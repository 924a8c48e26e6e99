#include "unspool.h"

const char *usp_version(void)
{
    return UNSPOOL_VERSION;
}
