/* A library with enough CFI for its table to be cached. */
#include "staging.h"

__asm__(".text\n.rept 8000\n.cfi_startproc\nret\n.cfi_endproc\n.endr\n");

FRAME void call_back(void (*function)(void))
{
    function();
}
