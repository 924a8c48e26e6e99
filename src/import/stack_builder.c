#include "import/stack_builder.h"

#include "unwind/copy_walker.h"

/* No processor's LBR holds more calls. */
#define MAX_LBR_DEPTH 32
#define X86_REGISTER_IP 8
#define ARM_REGISTER_PC 15
#define ARM64_REGISTER_PC 32

enum binary_use {
    NOT_USED,
    USED,
    USED_AS_JIT,
};

struct stack_builder {
    const struct machine *machine;
    struct copy_walker *walker;
    VECTOR(uint8_t) uses; /* enum binary_use, by binary */

    const struct raw_sample *raw;
    const struct image *image;
    struct mapping last_mapping; /* of this sample; callers mostly share their callee's */
    uint32_t depth;
    uint32_t kernel_depth; /* how many frames come before the user's */
    struct frame frames[MAX_STACK_DEPTH];
};

struct stack_builder *stack_builder_new(const struct machine *machine)
{
    struct stack_builder *builder = calloc(1, sizeof(*builder));
    if (!builder || !(builder->walker = copy_walker_new(machine->tables))) {
        free(builder);
        return NULL;
    }
    builder->machine = machine;
    return builder;
}

void stack_builder_free(struct stack_builder *builder)
{
    if (!builder)
        return;
    copy_walker_free(builder->walker);
    vector_free(&builder->uses);
    free(builder);
}

static inline struct frame user_frame(struct stack_builder *builder, uint64_t address,
                                      bool is_return)
{
    struct mapping *last = &builder->last_mapping;
    uint64_t inside = address - is_return;
    if (inside < last->start || inside >= last->end) {
        const struct mapping *found = image_find(builder->image, inside, builder->raw->moment);
        if (!found)
            return mapping_frame(NULL, address, is_return);
        *last = *found;
    }
    return mapping_frame(last, address, is_return);
}

/* The addresses of guests and hypervisors are in no mapping that is known here. */
static inline void push(struct stack_builder *builder, uint64_t context, uint64_t address,
                        bool is_return)
{
    struct frame frame = {address, BINARY_UNKNOWN, is_return};
    if (context == PERF_CONTEXT_USER)
        frame = user_frame(builder, address, is_return);
    else if (context == PERF_CONTEXT_KERNEL)
        frame.binary = builder->machine->kernel;
    if (builder->depth == MAX_STACK_DEPTH)
        return;
    if (context != PERF_CONTEXT_USER && builder->kernel_depth == builder->depth)
        builder->kernel_depth++;
    builder->frames[builder->depth++] = frame;
}

static uint64_t context_of(const struct raw_sample *raw)
{
    switch (raw->mode) {
    case PERF_RECORD_MISC_KERNEL:
        return PERF_CONTEXT_KERNEL;
    case PERF_RECORD_MISC_USER:
    case PERF_RECORD_MISC_CPUMODE_UNKNOWN:
        return PERF_CONTEXT_USER;
    default:
        return PERF_CONTEXT_GUEST;
    }
}

static void push_chain(struct stack_builder *builder, uint64_t context, struct words chain)
{
    bool is_return = false;
    for (size_t i = 0; i < chain.count; i++) {
        uint64_t value = word_at(chain, i);
        if (value < CONTEXT_FIRST) {
            push(builder, context, value, is_return);
            is_return = true;
        } else if (value != context) {
            context = value;
            is_return = false;
        }
    }
}

/* A chain may leave out the side that the sample was taken on. */
static void push_missing_ip(struct stack_builder *builder)
{
    const struct raw_sample *raw = builder->raw;
    uint64_t context = context_of(raw);
    if (!(raw->event->perf->layout.fields & PERF_SAMPLE_IP))
        return;
    if (!builder->depth) {
        push(builder, context, raw->ip, false);
    } else if (context == PERF_CONTEXT_KERNEL && !builder->kernel_depth) {
        builder->depth = MIN(builder->depth, MAX_STACK_DEPTH - 1);
        memmove(builder->frames + 1, builder->frames, builder->depth++ * sizeof(struct frame));
        builder->frames[builder->kernel_depth++] =
            (struct frame){raw->ip, builder->machine->kernel, false};
    }
}

static bool find_user_ip(const struct stack_builder *builder, uint64_t *ip)
{
    const struct raw_sample *raw = builder->raw;
    uint64_t mask = raw->event->perf->layout.user_register_mask;
    unsigned bit = X86_REGISTER_IP;
    if (builder->machine->arch == ARCH_ARM)
        bit = mask >> ARM64_REGISTER_PC & 1 ? ARM64_REGISTER_PC : ARM_REGISTER_PC;
    if (builder->machine->arch == ARCH_OTHER || !raw->registers.abi || !(mask >> bit & 1))
        return false;
    *ip = word_at(raw->registers.values, __builtin_popcountll(mask & ((1ULL << bit) - 1)));
    return true;
}

static enum stack_status walk_copy(struct stack_builder *builder)
{
    const struct raw_sample *raw = builder->raw;
    uint64_t ip = 0;
    bool has_ip = find_user_ip(builder, &ip);
    /* Inside execve, the registers still belong to the program that is gone. */
    if (has_ip && builder->kernel_depth && !raw->stack.size && builder->image &&
        !image_find(builder->image, ip, raw->moment)) {
        builder->depth = builder->kernel_depth;
        return STACK_KERNEL_ONLY;
    }
    if (builder->machine->arch != ARCH_X86) {
        if (has_ip && builder->depth == builder->kernel_depth)
            push(builder, PERF_CONTEXT_USER, ip, false);
        return STACK_UNSUPPORTED_ABI;
    }
    struct stack_copy copy = {
        .abi = raw->registers.abi,
        .register_mask = raw->event->perf->layout.user_register_mask,
        .registers = raw->registers.values.data,
        .stack = raw->stack,
        .image = builder->image,
        .time = raw->moment,
    };
    uint32_t start = builder->kernel_depth, depth;
    enum stack_status status =
        copy_walk(builder->walker, &copy, builder->frames + start, MAX_STACK_DEPTH - start, &depth);
    if (depth)
        builder->depth = start + depth;
    return status;
}

/* Each entry is a call that has not returned, innermost first. */
static enum stack_status push_lbr_stack(struct stack_builder *builder)
{
    const struct imported_event *event = builder->raw->event;
    struct sample_layout layout = event->perf->layout;
    struct perf_sample extra;
    layout.fields = event->extra_fields;
    if (!perf_sample_parse(&layout, builder->raw->extra, &extra) || !extra.branch_count)
        return STACK_AS_GIVEN;
    if (builder->depth == builder->kernel_depth)
        push(builder, PERF_CONTEXT_USER, perf_sample_branch(&extra, 0).to, false);
    builder->depth = MIN(builder->depth, builder->kernel_depth + 1);
    for (size_t i = 0; i < extra.branch_count; i++)
        push(builder, PERF_CONTEXT_USER, perf_sample_branch(&extra, i).from, false);
    return extra.branch_count >= MAX_LBR_DEPTH ? STACK_MAX_DEPTH : STACK_AS_GIVEN;
}

static bool was_cut_by_kernel(const struct raw_sample *raw, uint32_t chain_depth)
{
    /* Until attrs had a limit of their own, the marks of context counted too. */
    if (raw->event->perf->attr.size < PERF_ATTR_SIZE_VER5)
        return raw->chain.count == PERF_MAX_STACK_DEPTH;
    return chain_depth == raw->event->chain_limit ||
           raw->deferred_chain.count == raw->event->chain_limit;
}

static enum stack_status build(struct stack_builder *builder)
{
    const struct raw_sample *raw = builder->raw;
    const struct perf_event *event = raw->event->perf;
    push_chain(builder, context_of(raw), raw->chain);
    push_chain(builder, PERF_CONTEXT_USER, raw->deferred_chain);
    uint32_t chain_depth = builder->depth, user_depth = chain_depth - builder->kernel_depth;
    push_missing_ip(builder);

    /* Where a copy cannot be walked, a chain that the recorder took is the best there is. */
    bool can_walk = builder->machine->arch == ARCH_X86 && raw->stack.size;
    if (raw->registers.abi && (can_walk || user_depth <= 1) &&
        context_of(raw) != PERF_CONTEXT_GUEST)
        return walk_copy(builder);
    if (raw->event->has_lbr_stack && raw->pid && chain_depth)
        return push_lbr_stack(builder);
    if (was_cut_by_kernel(raw, chain_depth))
        return STACK_MAX_DEPTH;
    if (user_depth)
        return STACK_AS_GIVEN;
    bool asked_for_user_stack = (event->layout.fields & PERF_SAMPLE_STACK_USER) ||
                                (chain_depth && !event->attr.exclude_callchain_user);
    bool has_none = asked_for_user_stack && !raw->lacks_user_chain;
    return context_of(raw) == PERF_CONTEXT_KERNEL && (has_none || (chain_depth && !raw->pid))
               ? STACK_KERNEL_ONLY
               : STACK_NOT_RECORDED;
}

static struct usp_error *note_first_use(struct stack_builder *builder, uint32_t binary)
{
    const struct binary_info *info = binary_set_info(builder->machine->binaries, binary);
    TRY_ALLOC(vector_resize(&builder->uses, MAX(builder->uses.count, binary + 1)));
    builder->uses.items[binary] = info && info->kind == BINARY_JIT ? USED_AS_JIT : USED;
    return NULL;
}

struct usp_error *stack_builder_build(struct stack_builder *builder, const struct raw_sample *raw,
                                      struct sample *sample)
{
    builder->raw = raw;
    builder->image = timeline_image(builder->machine->timeline, raw->pid, raw->moment);
    builder->last_mapping.end = 0;
    builder->depth = builder->kernel_depth = 0;
    sample->status = build(builder);
    sample->frames = builder->frames;
    sample->depth = builder->depth;
    for (struct frame *frame = builder->frames; frame < builder->frames + sample->depth; frame++) {
        if (UNLIKELY(!stack_builder_has_used(builder, frame->binary)))
            TRY(note_first_use(builder, frame->binary));
        if (UNLIKELY(builder->uses.items[frame->binary] == USED_AS_JIT))
            frame->offset = symbolizer_jit_offset(builder->machine->symbolizer, frame->binary,
                                                  frame->offset, raw->time);
    }
    return NULL;
}

bool stack_builder_has_used(const struct stack_builder *builder, uint32_t binary)
{
    return binary < builder->uses.count && builder->uses.items[binary] != NOT_USED;
}
