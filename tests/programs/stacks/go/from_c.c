// go:build cgo

#include "../case.h"

void calledBack(void);
void in_c(void);
void back_to_go(void);

FRAME void in_c(void)
{
    work("cgo");
}

FRAME void back_to_go(void)
{
    calledBack();
}
