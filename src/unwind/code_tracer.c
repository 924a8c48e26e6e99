#include "unwind/code_tracer.h"

#include "unwind/frame_state.h"
#include "unwind/trampolines.h"

/* A cell holds a byte's rule, or this plus the index of a node of the trace under way. */
#define NODE_CELL 0x80000000U
#define NO_CALL UINT32_MAX
#define MAX_NODES (1 << 18)
/* Instructions that may be followed for each byte of a gap, so that time stays linear. */
#define STEPS_A_BYTE 4
#define SPARE_STEPS 1024

/* How much a trace must show before its starting state is believed. */
enum evidence {
    EVIDENCE_NONE,
    EVIDENCE_CALL, /* a call with the stack aligned as the ABI demands */
    EVIDENCE_EXIT, /* a return, or a jump to code with the same rule, with all registers restored */
};

/* An instruction that the trace has reached. */
struct node {
    struct frame_state frame;
    const struct code_gap *gap;
    uint32_t position;
    uint32_t last_call; /* the position of the last aligned call on the way here */
    uint8_t length;
    bool is_computed_jump;
};

struct tracer {
    const struct elf_file *file;
    struct code_gaps *gaps;
    const row_list *known;
    struct table_builder *builder;
    uint32_t *cells;
    uint64_t steps_left;
    VECTOR(struct node) computed_jumps; /* from within a frame: those of switch statements */

    VECTOR(struct node) nodes;
    VECTOR(uint32_t) pending;
    enum evidence needed, found;
    uint32_t suspect; /* after a contradiction, the call that probably does not return */
};

static void tracer_free(struct tracer *tracer)
{
    free(tracer->cells);
    vector_free(&tracer->computed_jumps);
    vector_free(&tracer->nodes);
    vector_free(&tracer->pending);
}

static uint64_t address_of(const struct node *node)
{
    return node->gap->address + (node->position - node->gap->first);
}

static bool contradict(struct tracer *tracer, const struct node *node)
{
    tracer->suspect = node->last_call;
    return false;
}

/* The function ends here, which it can only with rsp at this distance from the CFA. */
static bool leave(struct tracer *tracer, const struct node *node, int32_t distance)
{
    if (frame_distance(&node->frame, REGISTER_SP) != distance)
        return contradict(tracer, node);
    if (!node->frame.changed)
        tracer->found = EVIDENCE_EXIT;
    return true;
}

/* Control passes to code that has its rule already. */
static bool join(struct tracer *tracer, const struct node *node, uint32_t number)
{
    struct rule rule = *numbered_rule(tracer->builder, number);
    int32_t distance = frame_distance(&node->frame, rule.cfa_register);
    if (rule.kind != RULE_SIMPLE || distance == NO_DISTANCE)
        return true;
    if (distance != rule.operand)
        return contradict(tracer, node);
    if (frame_rule(&node->frame, tracer->builder) == number)
        tracer->found = EVIDENCE_EXIT;
    return true;
}

static bool merge(struct tracer *tracer, const struct node *arriving, uint32_t index)
{
    struct node *node = &tracer->nodes.items[index];
    struct frame_state met = node->frame;
    if (!frame_meet(&met, &arriving->frame)) {
        /* One of the two paths ran on from a call, most likely the nearest one above. */
        uint32_t ours = node->position - arriving->last_call;
        uint32_t theirs = node->position - node->last_call;
        bool is_ours =
            node->last_call == NO_CALL || (arriving->last_call != NO_CALL && ours <= theirs);
        return contradict(tracer, is_ours ? arriving : node);
    }
    if (!memcmp(&met, &node->frame, sizeof(met)))
        return true;
    node->frame = met;
    tracer->builder->failed |= !vector_push(&tracer->pending, index);
    return true;
}

/* Takes the state of `from` to `address`. As in all that follows, false means a contradiction. */
static bool reach(struct tracer *tracer, const struct node *from, uint64_t address)
{
    struct node node = {from->frame, from->gap, .last_call = from->last_call};
    if (!node.gap || address - node.gap->address >= node.gap->size)
        node.gap = code_gap_at(tracer->gaps, address);
    if (!node.gap) {
        uint64_t offset;
        return elf_file_offset_of(tracer->file, address, &offset)
                   ? join(tracer, from, rows_rule_at(tracer->known, offset))
                   : contradict(tracer, from);
    }
    node.position = node.gap->first + (uint32_t)(address - node.gap->address);
    uint32_t *cell = &tracer->cells[node.position];
    if (tracer->nodes.count && (*cell & NODE_CELL))
        return merge(tracer, &node, *cell - NODE_CELL);
    if (*cell)
        return join(tracer, from, *cell);
    if (tracer->nodes.count && (tracer->gaps->marks[node.position] & MARK_FUNCTION))
        return from->frame.is_outermost || leave(tracer, from, WORD_SIZE);
    if (tracer->nodes.count == MAX_NODES)
        return false;
    if (!vector_push(&tracer->pending, tracer->nodes.count) || !vector_push(&tracer->nodes, node)) {
        tracer->builder->failed = true;
        return false;
    }
    *cell = NODE_CELL | (tracer->nodes.count - 1);
    return true;
}

static bool follow_call(struct tracer *tracer, struct node *node, uint64_t next, struct bytes after)
{
    int32_t distance = frame_distance(&node->frame, REGISTER_SP);
    if (distance == NO_DISTANCE || distance % CALL_ALIGNMENT == 0) {
        node->last_call = node->position;
        if (distance != NO_DISTANCE)
            tracer->found = MAX(tracer->found, EVIDENCE_CALL);
    } else if (node->last_call != NO_CALL && !frame_has_pointer(&node->frame)) {
        /* A function that aligns the stack for one call does so for all: this is another. */
        return contradict(tracer, node);
    }
    const uint8_t *marks = tracer->gaps->marks + node->position;
    size_t padding = padding_length(after);
    if ((*marks & MARK_NO_RETURN) || padding == after.size ||
        (marks[node->length + padding] & MARK_FUNCTION))
        return true;
    return reach(tracer, node, next);
}

static bool follow_indirect_jump(struct tracer *tracer, uint32_t index,
                                 const struct instruction *jump)
{
    struct node *node = &tracer->nodes.items[index];
    if (!jump->target || node->frame.is_outermost) {
        node->is_computed_jump = frame_distance(&node->frame, REGISTER_SP) != WORD_SIZE;
        return true;
    }
    /* Through a variable, as in a PLT: a tail call, or the resolver with its two arguments. */
    struct instruction push;
    const unsigned push_length = 6;
    uint64_t address = address_of(node);
    bool is_resolver =
        address - node->gap->address >= push_length &&
        instruction_decode(code_gap_rest(tracer->gaps, node->gap, address - push_length),
                           address - push_length, &push) &&
        push.operation == OPERATION_PUSH && push.target + WORD_SIZE == jump->target;
    return leave(tracer, node, is_resolver ? 3 * WORD_SIZE : WORD_SIZE);
}

/* After a clone, the way that leads to clearing rbp is the child's, and the others the parent's. */
static bool follow_clone_branch(struct tracer *tracer, const struct node *node, uint64_t address)
{
    struct node side = *node;
    struct bytes code = {0};
    const struct code_gap *gap = code_gap_at(tracer->gaps, address);
    if (gap)
        code = code_gap_rest(tracer->gaps, gap, address);
    struct instruction next;
    if (begins_thread(code))
        side.frame = frame_outermost();
    else if (!instruction_decode(code, address, &next) || next.operation != OPERATION_BRANCH)
        side.frame.may_be_child = false;
    return reach(tracer, &side, address);
}

static bool follow(struct tracer *tracer, uint32_t index)
{
    struct node node = tracer->nodes.items[index];
    uint64_t address = address_of(&node);
    struct bytes code = code_gap_rest(tracer->gaps, node.gap, address);
    struct instruction instruction;
    if (!instruction_decode(code, address, &instruction) ||
        (instruction.length > 1 && tracer->cells[node.position + instruction.length - 1]) ||
        !frame_apply(&node.frame, &instruction))
        return contradict(tracer, &node);
    tracer->nodes.items[index].length = node.length = instruction.length;
    /* A function may switch stacks, but nothing then bears out a mere supposition. */
    if (frame_is_lost(&node.frame))
        return tracer->needed == EVIDENCE_NONE;
    uint64_t next = address + instruction.length;
    struct bytes after = {code.data + instruction.length, code.size - instruction.length};
    switch (instruction.operation) {
    case OPERATION_TRAP:
        return true;
    case OPERATION_RETURN:
        return leave(tracer, &node, WORD_SIZE);
    case OPERATION_JUMP:
        return instruction.is_indirect ? follow_indirect_jump(tracer, index, &instruction)
                                       : reach(tracer, &node, instruction.target);
    case OPERATION_CALL:
        return follow_call(tracer, &node, next, after);
    case OPERATION_BRANCH:
        if (node.frame.may_be_child)
            return follow_clone_branch(tracer, &node, instruction.target) &&
                   follow_clone_branch(tracer, &node, next);
        return reach(tracer, &node, instruction.target) && reach(tracer, &node, next);
    case OPERATION_SYSTEM_CALL:
        node.frame.may_be_child = !node.frame.is_outermost && tests_clone_result(after);
        return reach(tracer, &node, next);
    default:
        return reach(tracer, &node, next);
    }
}

static void forget_nodes(struct tracer *tracer)
{
    vector_each(node, &tracer->nodes)
        tracer->cells[node->position] = NO_RULE;
    tracer->pending.count = 0;
}

static void keep_rules(struct tracer *tracer)
{
    const struct frame_state *previous = NULL;
    uint32_t rule = NO_RULE;
    vector_each(node, &tracer->nodes) {
        if (!previous || memcmp(previous, &node->frame, sizeof(*previous)) != 0)
            rule = frame_rule(&node->frame, tracer->builder);
        previous = &node->frame;
        for (unsigned i = 0; i < node->length; i++)
            tracer->cells[node->position + i] = rule;
        if (node->is_computed_jump && !node->frame.is_outermost)
            tracer->builder->failed |= !vector_push(&tracer->computed_jumps, *node);
    }
}

/* Supposes `frame` at `address`, and keeps the rules that follow if the code bears that out. */
static bool trace(struct tracer *tracer, uint64_t address, struct frame_state frame,
                  enum evidence needed)
{
    AUTO_VECTOR(uint32_t) blamed = {0};
    bool is_sound;
    tracer->needed = needed;
    for (;;) {
        tracer->nodes.count = 0;
        tracer->found = EVIDENCE_NONE;
        tracer->suspect = NO_CALL;
        is_sound = reach(tracer, &(struct node){frame, .last_call = NO_CALL}, address);
        for (; is_sound && tracer->pending.count && tracer->steps_left; tracer->steps_left--)
            is_sound = follow(tracer, tracer->pending.items[--tracer->pending.count]);
        is_sound &= !tracer->pending.count && tracer->found >= needed;
        forget_nodes(tracer);
        if (tracer->suspect == NO_CALL || !vector_push(&blamed, tracer->suspect))
            break;
        tracer->gaps->marks[tracer->suspect] |= MARK_NO_RETURN;
    }
    vector_each(call, &blamed)
        tracer->gaps->marks[*call] &= ~MARK_NO_RETURN;
    if (is_sound)
        keep_rules(tracer);
    return is_sound;
}

static void trace_functions(struct tracer *tracer, const struct code_gap *gap)
{
    for (uint32_t into = 0; into < gap->size; into++)
        if ((tracer->gaps->marks[gap->first + into] & MARK_FUNCTION) &&
            !tracer->cells[gap->first + into])
            trace(tracer, gap->address + into, frame_at_entry(), EVIDENCE_NONE);
}

static int compare_positions(const void *a, const void *b)
{
    return COMPARE(((const struct node *)a)->position, ((const struct node *)b)->position);
}

/* What is left are cases of switch statements, and functions that are only called by pointer. */
static void trace_blocks(struct tracer *tracer, const struct code_gap *gap, size_t sorted_jumps)
{
    struct {
        const struct node *items;
        size_t count;
    } earlier = {.count = sorted_jumps};
    for (uint32_t position = gap->first; position < gap->first + gap->size; position++) {
        uint8_t marks = tracer->gaps->marks[position];
        if (!(marks & MARK_BLOCK) || (marks & MARK_FUNCTION) || tracer->cells[position])
            continue;
        uint64_t address = gap->address + (position - gap->first);
        earlier.items = tracer->computed_jumps.items;
        size_t above = vector_partition_point(&earlier, jump, jump->position < position);
        size_t count = tracer->computed_jumps.count;
        /* The jumps nearest to either side, and the newest. */
        const size_t choices[] = {above - 1, above < sorted_jumps ? above : count,
                                  count > sorted_jumps ? count - 1 : count};
        bool is_done = trace(tracer, address, frame_at_entry(), EVIDENCE_EXIT);
        for (size_t i = 0; i < ARRAY_SIZE(choices) && !is_done; i++)
            is_done = choices[i] < count &&
                      trace(tracer, address, tracer->computed_jumps.items[choices[i]].frame,
                            EVIDENCE_EXIT);
        if (!is_done && (marks & MARK_REFERRED_TO))
            trace(tracer, address, frame_at_entry(), EVIDENCE_CALL);
    }
}

/* A thread inside sigreturn stands just past the trampoline's last instruction. */
static void keep_signal_returns(struct tracer *tracer, const struct code_gap *gap, bool is_final)
{
    for (uint32_t into = 0; into < gap->size; into++) {
        uint32_t *cells = tracer->cells + gap->first + into;
        if (!(tracer->gaps->marks[gap->first + into] & MARK_INSTRUCTION))
            continue;
        size_t length = signal_return_length(code_gap_rest(tracer->gaps, gap, gap->address + into));
        if (!length)
            continue;
        uint32_t rule = number_signal_return(tracer->builder);
        if (is_final && into)
            cells[-1] = rule;
        if (is_final && into + length < gap->size && !cells[length])
            cells[length] = rule;
        while (length)
            cells[--length] = rule;
    }
}

static void allow_steps(struct tracer *tracer, const struct code_gap *gap)
{
    tracer->steps_left = (uint64_t)gap->size * STEPS_A_BYTE + SPARE_STEPS;
}

struct usp_error *trace_gaps(const struct elf_file *file, struct code_gaps *gaps,
                             const row_list *known, struct table_builder *builder, row_list *layer)
{
    if (!gaps->code.size)
        return NULL;
    CLEANUP(tracer_free) struct tracer tracer = {file, gaps, known, builder};
    TRY_ALLOC(tracer.cells = calloc(gaps->code.size, sizeof(*tracer.cells)));
    /* Some linkers give a library an entry point too, which is then an ordinary function. */
    uint64_t entry = elf_file_header(file)->e_entry;
    tracer.steps_left = SPARE_STEPS;
    if (entry && code_gap_at(gaps, entry) &&
        !trace(&tracer, entry, frame_at_entry(), EVIDENCE_EXIT))
        trace(&tracer, entry, frame_outermost(), EVIDENCE_NONE);
    vector_each(gap, &gaps->list) {
        allow_steps(&tracer, gap);
        keep_signal_returns(&tracer, gap, false);
        trace_functions(&tracer, gap);
    }
    vector_sort(&tracer.computed_jumps, compare_positions);
    size_t sorted_jumps = tracer.computed_jumps.count;
    vector_each(gap, &gaps->list) {
        allow_steps(&tracer, gap);
        trace_blocks(&tracer, gap, sorted_jumps);
    }
    vector_each(gap, &gaps->list) {
        keep_signal_returns(&tracer, gap, true);
        const uint32_t *cells = tracer.cells + gap->first;
        for (uint32_t into = 0; into < gap->size; into++)
            if (!into || cells[into] != cells[into - 1])
                rows_set(builder, layer, gap->offset + into, cells[into]);
        rows_set(builder, layer, gap->offset + gap->size, NO_RULE);
    }
    return NULL;
}
