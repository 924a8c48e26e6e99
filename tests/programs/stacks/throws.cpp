// Spends its time in the C++ runtime's own unwinder.
#include "case.h"

static FRAME void thrower()
{
    throw 1;
}

static FRAME void catcher()
{
    try {
        thrower();
    } catch (int) {
    }
}

FRAME int main()
{
    REPEAT("throwing", 20)
    {
        catcher();
    }
}
