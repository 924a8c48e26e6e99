#include "inprocess/sampler/frameless.h"

#include <string.h>

#include "inprocess/sampler/own_memory.h"

#define MAX_STUB_SIZE 256
#define DIRECT_CALL 0xe8
#define PUSH_BP 0x55
#define ENDBR64 "\xf3\x0f\x1e\xfa"

/* Zeros stand for what cannot be read. */
struct code {
    uint8_t bytes[16];
};

/* From behind the endbr64 at `address`, if there is one. */
static const uint8_t *read_code(struct code *code, uint64_t address)
{
    *code = (struct code){0};
    peek_up_to(code->bytes, address, sizeof(code->bytes));
    return code->bytes + (memcmp(code->bytes, ENDBR64, strlen(ENDBR64)) ? 0 : strlen(ENDBR64));
}

bool is_in_plt_entry(uint64_t pc)
{
    struct code code;
    const uint8_t *at = read_code(&code, pc);
    if (at[0] == 0x41 && at[1] == 0xbb) /* mov $index, %r11d */
        at += 6;
    if (at[0] == 0xf2) /* bnd */
        at++;
    return at[0] == 0xff && at[1] == 0x25; /* jmp *slot(%rip) */
}

bool is_in_frameless_callee(uint64_t pc, uint64_t top)
{
    struct __attribute__((packed)) {
        uint8_t opcode;
        int32_t distance;
    } call;
    struct code code;
    return pc - top + INT32_MAX <= UINT32_MAX && peek(&call, top - sizeof(call), sizeof(call)) &&
           call.opcode == DIRECT_CALL && pc - (top + call.distance) < MAX_STUB_SIZE &&
           *read_code(&code, top + call.distance) != PUSH_BP;
}
