/* Built twice, so that both have code at the same addresses and different rules for it. */
#ifndef NAME
#define NAME first_plugin
#define FRAME_SIZE 40
#endif

__attribute__((noinline)) static void NAME(void (*callback)(void))
{
    volatile char room[FRAME_SIZE];
    for (int i = 0; i < FRAME_SIZE; i++)
        room[i] = 0;
    callback();
    room[0] = room[1];
}

void plugin_call(void (*callback)(void))
{
    NAME(callback);
    __asm__ volatile("");
}
