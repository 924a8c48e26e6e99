/* Built for 32 bits, with no library. */
void _start(void);

void _start(void)
{
    for (volatile int i = 0; i < 40000000; i++)
        continue;
    __asm__ volatile("int $0x80" : : "a"(1), "b"(0));
}
