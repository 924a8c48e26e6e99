#include "unwind/instruction.h"

#include "base/cursor.h"

#define MAX_LENGTH 15
/* An opcode's bits from 8 up are its map. */
#define MAP_0F 0x100
#define MAP_0F38 0x200
#define MAP_0F3A 0x300
#define REX_B 1
#define REX_X 2
#define REX_R 4
#define REX_W 8
#define REX_PRESENT 0x40

// clang-format off
/*
 * What follows each opcode of the first two maps:
 *   .  nothing      m  ModRM        b  1 byte    B  ModRM, 1 byte    z  2 or 4 bytes   Z  ModRM, z
 *   w  2 bytes      j  4 bytes      v  z or 8    o  an address       g  ModRM, and more for TEST
 *   p  (a prefix)   x  (invalid, or not for user code)
 */
static const char operands[] = "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" // 00
                               "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx" // 20
                               "pppppppppppppppp" "................" // 40
                               "xxxmppppzZbBxxxx" "bbbbbbbbbbbbbbbb" // 60
                               "BZxBmmmmmmmmmmmm" "..........x....." // 80
                               "oooo....bz......" "bbbbbbbbvvvvvvvv" // a0
                               "BBw.xxBZx.xx.bxx" "mmmmxxx.mmmmmmmm" // c0
                               "bbbbxxxxjjxbxxxx" "pxpp..gg......mm" // e0
                               "mmmmx.xxxxx.xmxx" "mmmmmmmmmmmmmmmm" // 0f 00
                               "xxxxxxxxmmmmmmmm" "x.x.xxxxxxxxxxxx" // 0f 20
                               "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" // 0f 40
                               "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm" // 0f 60
                               "jjjjjjjjjjjjjjjj" "mmmmmmmmmmmmmmmm" // 0f 80
                               "xx.mBmmmxxxmBmmm" "mmmmmmmmmmBmmmmm" // 0f a0
                               "mmBmBBBm........" "mmmmmmmmmmmmmmmm" // 0f c0
                               "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm"; // 0f e0

/*
 * The general registers that each writes: r and m for ModRM's two fields, x for both, o for the
 * one within the opcode. Capitals stand for byte registers.
 */
static const char results[] = "MmRr....MmRr...." "MmRr....MmRr...." // 00
                              "MmRr....MmRr...." "MmRr............" // 20
                              "................" "........oooooooo" // 40
                              "...r.....r.r...." "................" // 60
                              "Mm.m..XxMmRrmr.m" "oooooooo........" // 80
                              "................" "OOOOOOOOoooooooo" // a0
                              "Mm....Mm........" "MmMm............" // c0
                              "................" "......Mm......Mm" // e0
                              "m.rr............" "................" // 0f 00
                              "............rr.." "................" // 0f 20
                              "rrrrrrrrrrrrrrrr" "r..............." // 0f 40
                              "................" "........rr....m." // 0f 60
                              "................" "MMMMMMMMMMMMMMMM" // 0f 80
                              "....mm.....mmmmr" "Mm.m..rrr.mmrrrr" // 0f a0
                              "Xx...r.moooooooo" ".......r........" // 0f c0
                              "................" "................"; // 0f e0
// clang-format on

/* Registers are by the processor's numbering here. */
struct encoding {
    unsigned opcode;
    uint8_t rex, repeat;
    uint8_t reg, rm, extension, vex_register;
    bool is_vex, has_short_operand, has_short_address, has_segment;
    bool is_direct; /* `rm` is a register, and not a base */
    bool is_plain;  /* the address is `rm` plus the displacement */
    bool is_relative;
    int32_t displacement;
    int64_t immediate;
};

static uint8_t dwarf_number(unsigned number)
{
    static const uint8_t first[] = {REGISTER_AX, REGISTER_CX, REGISTER_DX, REGISTER_BX,
                                    REGISTER_SP, REGISTER_BP, REGISTER_SI, REGISTER_DI};
    return number < ARRAY_SIZE(first) ? first[number] : number;
}

/* VEX in its two forms, and EVEX. */
static void read_vector_opcode(struct cursor *code, uint8_t prefix, struct encoding *encoding)
{
    static const uint8_t repeats[] = {0, 0, 0xf3, 0xf2};
    uint8_t first = cursor_u8(code), second = prefix == 0xc5 ? first & 0x7f : cursor_u8(code);
    if (prefix == 0xc5)
        first = (first & 0x80) | 0x61;
    if (prefix == 0x62)
        cursor_u8(code);
    encoding->is_vex = true;
    encoding->rex = REX_PRESENT | (~first >> 5 & 7) | (second >> 7 ? REX_W : 0);
    encoding->vex_register = ~second >> 3 & 15;
    encoding->repeat = repeats[second & 3];
    encoding->opcode = (first & 7) << 8 | cursor_u8(code);
    if (encoding->opcode < MAP_0F)
        cursor_fail(code);
}

static void read_opcode(struct cursor *code, struct encoding *encoding)
{
    uint8_t byte;
    while (operands[byte = cursor_u8(code)] == 'p') {
        encoding->rex = (byte & 0xf0) == REX_PRESENT ? byte : 0;
        encoding->has_short_operand |= byte == 0x66;
        encoding->has_short_address |= byte == 0x67;
        encoding->has_segment |= byte == 0x64 || byte == 0x65;
        if (byte == 0xf2 || byte == 0xf3)
            encoding->repeat = byte;
    }
    encoding->opcode = byte;
    if (byte == 0xc4 || byte == 0xc5 || byte == 0x62) {
        read_vector_opcode(code, byte, encoding);
    } else if (byte == 0x0f) {
        byte = cursor_u8(code);
        encoding->opcode = byte == 0x38   ? MAP_0F38 | cursor_u8(code)
                           : byte == 0x3a ? MAP_0F3A | cursor_u8(code)
                                          : MAP_0F | byte;
    }
}

static void read_modrm(struct cursor *code, struct encoding *encoding)
{
    uint8_t modrm = cursor_u8(code), mode = modrm >> 6, base = modrm & 7;
    encoding->extension = modrm >> 3 & 7;
    encoding->reg = encoding->extension | (encoding->rex & REX_R ? 8 : 0);
    encoding->is_direct = mode == 3;
    encoding->is_relative = mode == 0 && base == 5;
    bool has_index = false;
    if (mode != 3 && base == 4) {
        uint8_t sib = cursor_u8(code);
        has_index = (sib >> 3 & 7) != 4 || (encoding->rex & REX_X);
        base = sib & 7;
    }
    bool has_base = mode || base != 5;
    encoding->rm = base | (encoding->rex & REX_B ? 8 : 0);
    encoding->is_plain = mode != 3 && has_base && !has_index && !encoding->has_segment &&
                         !encoding->has_short_address;
    if (mode == 1)
        encoding->displacement = (int8_t)cursor_u8(code); // NOLINT(bugprone-signed-char-misuse)
    else if (mode == 2 || !has_base)
        encoding->displacement = (int32_t)cursor_u32(code);
}

static bool read_operands(struct cursor *code, struct encoding *encoding)
{
    unsigned opcode = encoding->opcode;
    int form = opcode < MAP_0F38 ? operands[opcode] : (opcode & ~0xffU) == MAP_0F3A ? 'B' : 'm';
    if (form == 'm' || form == 'B' || form == 'Z' || form == 'g')
        read_modrm(code, encoding);
    if (form == 'g')
        form = encoding->extension >= 2 ? 'm' : opcode & 1 ? 'Z' : 'B';
    if (form == 'Z' || form == 'z' || (form == 'v' && !(encoding->rex & REX_W)))
        form = encoding->has_short_operand && !(encoding->rex & REX_W) ? 'w' : 'j';
    if (form == 'b' || form == 'B')
        encoding->immediate = (int8_t)cursor_u8(code); // NOLINT(bugprone-signed-char-misuse)
    else if (form == 'w')
        encoding->immediate = (int16_t)cursor_u16(code);
    else if (form == 'j' || (form == 'o' && encoding->has_short_address))
        encoding->immediate = (int32_t)cursor_u32(code);
    else if (form == 'v' || form == 'o')
        encoding->immediate = (int64_t)cursor_u64(code);
    return form != 'x' && !code->failed;
}

/* As in `results`, with the cases that depend on more than the opcode. */
static int result_of(const struct encoding *encoding)
{
    unsigned opcode = encoding->opcode, extension = encoding->extension;
    switch (opcode) {
    case 0x80 ... 0x83:
        return extension == 7 ? '.' : results[opcode];
    case 0xf6 ... 0xf7:
        return extension == 2 || extension == 3 ? results[opcode] : '.';
    case 0xff:
        return extension < 2 ? 'm' : '.';
    case MAP_0F | 0x2c ... MAP_0F | 0x2d:
    case MAP_0F | 0x78 ... MAP_0F | 0x79:
        return encoding->repeat ? 'r' : '.';
    case MAP_0F | 0x7e:
        return encoding->repeat ? '.' : 'm';
    case MAP_0F | 0x40 ... MAP_0F | 0x4f:
    case MAP_0F | 0x90 ... MAP_0F | 0x9f:
        return !encoding->is_vex ? results[opcode] : opcode == (MAP_0F | 0x93) ? 'r' : '.';
    case MAP_0F | 0xba:
        return extension == 4 ? '.' : 'm';
    case MAP_0F38 | 0xf1:
        return encoding->repeat ? 'r' : '.';
    case MAP_0F38 | 0xf0:
    case MAP_0F38 | 0xf2:
    case MAP_0F38 | 0xf5 ... MAP_0F38 | 0xf7:
    case MAP_0F3A | 0xf0:
        return 'r';
    case MAP_0F3A | 0x14 ... MAP_0F3A | 0x17:
        return 'm';
    default:
        return opcode < MAP_0F38 ? results[opcode] : '.';
    }
}

static unsigned opcode_register(const struct encoding *encoding)
{
    return (encoding->opcode & 7) | (encoding->rex & REX_B ? 8 : 0);
}

static uint32_t written_by(const struct encoding *encoding)
{
    int result = result_of(encoding), field = result | 0x20;
    /* Without a REX prefix, byte registers 4 to 7 are the second bytes of 0 to 3. */
    unsigned mask = result != field && !encoding->rex ? 3 : 15;
    uint32_t written = encoding->opcode == (MAP_0F | 0xa2) ? 1U << REGISTER_BX : 0; /* cpuid */
    if (field == 'r' || field == 'x')
        written |= 1U << dwarf_number(encoding->reg & mask);
    if ((field == 'm' || field == 'x') && encoding->is_direct)
        written |= 1U << dwarf_number(encoding->rm & mask);
    if (field == 'o')
        written |= 1U << dwarf_number(opcode_register(encoding) & mask);
    if (encoding->is_vex &&
        (encoding->opcode == (MAP_0F38 | 0xf3) || encoding->opcode == (MAP_0F38 | 0xf6)))
        written |= 1U << dwarf_number(encoding->vex_register);
    return written;
}

static void describe(struct instruction *instruction, enum operation operation,
                     unsigned destination, unsigned source, int64_t amount)
{
    instruction->operation = operation;
    instruction->destination = dwarf_number(destination);
    instruction->source = dwarf_number(source);
    instruction->amount = amount;
}

/* Moves and additions of whole words. */
static void classify_wide(const struct encoding *encoding, struct instruction *instruction)
{
    unsigned opcode = encoding->opcode, reg = encoding->reg, rm = encoding->rm;
    bool adds = opcode == 0x81 || opcode == 0x83;
    if (encoding->is_direct && adds && (encoding->extension == 0 || encoding->extension == 5))
        describe(instruction, OPERATION_ADD, rm, rm,
                 encoding->extension ? -encoding->immediate : encoding->immediate);
    else if (opcode == 0x89 && (encoding->is_direct || encoding->is_plain))
        describe(instruction, encoding->is_direct ? OPERATION_ADD : OPERATION_STORE, rm, reg,
                 encoding->displacement);
    else if (opcode == 0x8b && (encoding->is_direct || encoding->is_plain))
        describe(instruction, encoding->is_direct ? OPERATION_ADD : OPERATION_LOAD, reg, rm,
                 encoding->displacement);
    else if (opcode == 0x8d && encoding->is_plain)
        describe(instruction, OPERATION_ADD, reg, rm, encoding->displacement);
}

static enum operation operation_of(const struct encoding *encoding)
{
    static const enum operation group[8] = {
        [2] = OPERATION_CALL, [3] = OPERATION_TRAP, [4] = OPERATION_JUMP,
        [5] = OPERATION_TRAP, [6] = OPERATION_PUSH, [7] = OPERATION_TRAP,
    };
    switch (encoding->opcode) {
    case 0x50 ... 0x57:
    case 0x68:
    case 0x6a:
    case 0x9c:
        return OPERATION_PUSH;
    case 0x58 ... 0x5f:
    case 0x8f:
    case 0x9d:
        return OPERATION_POP;
    case 0x70 ... 0x7f:
    case 0xe0 ... 0xe3:
    case MAP_0F | 0x80 ... MAP_0F | 0x8f:
        return OPERATION_BRANCH;
    case 0x90:
        return encoding->repeat || (encoding->rex & REX_B) ? OPERATION_OTHER : OPERATION_NOP;
    case MAP_0F | 0x1f:
        return OPERATION_NOP;
    case 0xb8 ... 0xbf:
        return OPERATION_SET;
    case 0xc7:
        return encoding->is_direct && !encoding->extension ? OPERATION_SET : OPERATION_OTHER;
    case 0xc2 ... 0xc3:
        return OPERATION_RETURN;
    case 0xc9:
        return OPERATION_LEAVE;
    case 0xcc:
    case 0xf4:
    case MAP_0F | 0x0b:
    case MAP_0F | 0xb9:
        return OPERATION_TRAP;
    case 0xe8:
        return OPERATION_CALL;
    case 0xe9:
    case 0xeb:
        return OPERATION_JUMP;
    case 0xff:
        return group[encoding->extension];
    case MAP_0F | 0x05:
        return OPERATION_SYSTEM_CALL;
    default:
        return OPERATION_OTHER;
    }
}

bool instruction_decode(struct bytes code, uint64_t address, struct instruction *instruction)
{
    struct cursor cursor = cursor_over(code.data, MIN(code.size, MAX_LENGTH));
    struct encoding encoding = {0};
    read_opcode(&cursor, &encoding);
    if (!read_operands(&cursor, &encoding))
        return false;
    enum operation operation = operation_of(&encoding);
    uint64_t next = address + cursor.position;
    *instruction = (struct instruction){
        operation,
        cursor.position,
        NO_REGISTER,
        NO_REGISTER,
        .is_indirect = encoding.opcode == 0xff,
        .written = written_by(&encoding),
        .amount = encoding.immediate,
        .target = encoding.is_relative ? next + encoding.displacement : 0,
    };
    if (operation >= OPERATION_BRANCH && operation <= OPERATION_JUMP && !instruction->is_indirect)
        instruction->target = next + encoding.immediate;
    else if (encoding.opcode >= 0x50 && encoding.opcode <= 0x57)
        instruction->source = dwarf_number(opcode_register(&encoding));
    else if ((operation == OPERATION_POP || operation == OPERATION_SET) && instruction->written)
        instruction->destination = __builtin_ctz(instruction->written);
    else if (encoding.rex & REX_W)
        classify_wide(&encoding, instruction);
    bool moves_sp = operation == OPERATION_PUSH || operation == OPERATION_POP;
    return !moves_sp || !encoding.has_short_operand || (encoding.rex & REX_W);
}
