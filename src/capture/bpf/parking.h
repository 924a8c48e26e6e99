/* Holds a stack, where user space cannot read it, until its tables are loaded. */
#pragma once

#include "capture/bpf/walking.h"

#define CLAIM_ATTEMPTS 4
/* An unreadable page costs a fault, so only a stack whose top is known is searched far. */
#define MAX_SEARCHED_PAGES 1024
#define MAX_MAIN_STACK (128 << 20)
#define MAX_THREAD_STACK (16 << 20)

/* A new shard is taken into use here: user space waits out an RCU grace period after adding it. */
INLINE void tend_pool(void)
{
    uint64_t former = settings.parking_pages;
    if (parking_page_at(former) &&
        __sync_val_compare_and_swap(&settings.parking_pages, former,
                                    former + PARKING_SHARD_PAGES) == former) {
        /* Pages are taken in a circle. If those in use span its end, they bar the way on. */
        uint64_t position = settings.parking_cursor % former;
        settings.parking_cursor = position < settings.parked_pages ? former : position;
    }
    if (settings.parking_alarm && settings.parked_pages > settings.parking_alarm) {
        settings.parking_alarm = 0;
        bpf_ringbuf_output(&parking_alarms, &(uint64_t){0}, sizeof(uint64_t), 0);
    }
}

/* The index of a free page, or -1. */
SEPARATE int claim_page(void)
{
    tend_pool();
    for (uint32_t attempt = 0; attempt < CLAIM_ATTEMPTS; attempt++) {
        uint32_t index = __sync_fetch_and_add(&settings.parking_cursor, 1) % settings.parking_pages;
        uint64_t *claim = array_at(&parking_claims, index);
        if (claim && !__sync_val_compare_and_swap(claim, 0, 1)) {
            __sync_fetch_and_add(&settings.parked_pages, 1);
            return index;
        }
    }
    return -1;
}

SEPARATE int release_page(uint32_t index)
{
    union parking_page *page = parking_page_at(index);
    uint64_t *claim = array_at(&parking_claims, index);
    if (!page || !claim)
        return 0;
    /* A read that fails zeroes its destination. */
    bpf_probe_read_kernel(page, sizeof(*page), NULL);
    __sync_fetch_and_add(&settings.parked_pages, -1);
    __sync_lock_test_and_set(claim, 0);
    return 0;
}

SEPARATE int release_parked(struct stepper *stepper, uint32_t head_index)
{
    STEPPER_ASSUME(stepper);
    for (uint32_t i = 0; i < MAX_PARKED_PAGES && i < stepper->origin.page_count; i++)
        release_page(stepper->origin.pages[i] & ((1U << PARKED_INDEX_BITS) - 1));
    return release_page(head_index);
}

struct page_run {
    struct stepper *stepper;
    struct task_struct *task;
    uint64_t first_page;
    int64_t direction;
    int spare; /* a claimed page that a failed read left unused, or -1 */
};

/* `is_current` is a constant, so that only the iterator's copy refers to a helper that sleeps. */
INLINE long park_page(uint32_t step, struct page_run *run, bool is_current)
{
    struct origin *origin = &run->stepper->origin;
    uint64_t page_number = run->first_page + run->direction * step, count = origin->page_count;
    BOUND(count);
    if (count >= MAX_PARKED_PAGES)
        return 1;
    if (run->spare < 0)
        run->spare = claim_page();
    union parking_page *page = parking_page_at(run->spare);
    if (!page) {
        origin->missing_page_status = STACK_PARKING_FULL;
        return 1;
    }
    void *source = (void *)(page_number * PAGE_BYTES);
    if (is_current ? bpf_probe_read_user(page, PAGE_BYTES, source)
                   : bpf_copy_from_user_task(page, PAGE_BYTES, source, run->task, 0))
        return run->direction < 0;
    origin->pages[count] = page_number << PARKED_INDEX_BITS | run->spare;
    origin->page_count = count + 1;
    run->spare = -1;
    return 0;
}

static long park_own_page(uint32_t step, struct page_run *run)
{
    return park_page(step, run, true);
}

static long park_other_page(uint32_t step, struct page_run *run)
{
    return park_page(step, run, false);
}

INLINE void park_pages(struct page_run *run, uint64_t from, uint64_t count, int64_t direction,
                       bool is_current)
{
    run->first_page = from / PAGE_BYTES;
    run->direction = direction;
    if (count > MAX_SEARCHED_PAGES)
        count = MAX_SEARCHED_PAGES;
    if (is_current)
        bpf_loop(count, park_own_page, run, 0);
    else
        bpf_loop(count, park_other_page, run, 0);
}

/* A thread's control block lies just above its stack. */
INLINE void park_stack_of(struct stepper *stepper, struct task_struct *task, bool is_current)
{
    uint64_t sp = stepper->origin.registers[REGISTER_SP], bottom = sp - RED_ZONE;
    uint64_t main_top = task->mm->start_stack + 2 * WORD_SIZE, thread_top = task->thread.fsbase;
    bool is_on_signal_stack = sp - task->sas_ss_sp < task->sas_ss_size;
    uint64_t top = sp + MAX_PARKED_PAGES * PAGE_BYTES;
    if (main_top - sp < MAX_MAIN_STACK)
        top = main_top;
    else if (is_on_signal_stack)
        top = task->sas_ss_sp + task->sas_ss_size - 1;
    else if (thread_top - sp < MAX_THREAD_STACK)
        top = thread_top;

    struct page_run run = {stepper, task, .spare = -1};
    stepper->origin.page_count = 0;
    stepper->origin.missing_page_status = STACK_PARKED_IN_PART;
    park_pages(&run, bottom, top / PAGE_BYTES - bottom / PAGE_BYTES + 1, 1, is_current);
    if (is_on_signal_stack && top != main_top)
        park_pages(&run, task->pid == task->tgid ? main_top : thread_top, MAX_PARKED_PAGES, -1,
                   is_current);
    if (run.spare >= 0)
        release_page(run.spare);
}

/* Stores the sample beside its pages and tells user space; on failure, frees the pages. */
SEPARATE int announce_parked(struct stepper *stepper, uint32_t head_index)
{
    STEPPER_ASSUME(stepper);
    union parking_page *page = parking_page_at(head_index);
    struct record_head *head = &stepper->record.head;
    uint64_t size = sizeof(*head) + record_words_before_user(head) * WORD_SIZE;
    struct notice notice = {head->time, head_index, head->pid, NOTICE_PARKED};
    BOUND(size);
    if (page && size <= sizeof(*head) + sizeof(page->parked.words) &&
        !bpf_probe_read_kernel(&page->parked.origin, sizeof(struct origin), &stepper->origin) &&
        !bpf_probe_read_kernel(&page->parked.head, size, head) &&
        !bpf_ringbuf_output(&notices, &notice, sizeof(notice), 0))
        return true;
    release_parked(stepper, head_index);
    return false;
}

/* False if there is no room. */
SEPARATE int park_current(struct stepper *stepper)
{
    STEPPER_ASSUME(stepper);
    int head_index = claim_page();
    if (head_index < 0)
        return false;
    stepper->origin.code =
        read_code(stepper->origin.registers, stepper->origin.registers[REGISTER_IP]);
    park_stack_of(stepper, bpf_get_current_task_btf(), true);
    return announce_parked(stepper, head_index);
}

/* Takes the sample back into the scratch space; its stack stays where it is. */
INLINE bool unpark(struct stepper *stepper, uint32_t head_index)
{
    union parking_page *page = parking_page_at(head_index);
    return page &&
           !bpf_probe_read_kernel(&stepper->origin, sizeof(struct origin), &page->parked.origin) &&
           !bpf_probe_read_kernel(&stepper->record,
                                  sizeof(page->parked.head) + sizeof(page->parked.words),
                                  &page->parked.head);
}
