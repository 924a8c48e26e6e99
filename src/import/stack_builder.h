/* Turns a raw sample's addresses and stack copy into frames. A builder belongs to one thread. */
#pragma once

#include "import/machine.h"
#include "import/raw_sample.h"

struct stack_builder;

MUST_USE struct stack_builder *stack_builder_new(const struct machine *machine);
void stack_builder_free(struct stack_builder *builder);

/* Sets the frames, which last until the next call, the depth and the status. */
MUST_USE struct usp_error *stack_builder_build(struct stack_builder *builder,
                                               const struct raw_sample *raw, struct sample *sample);

/* Whether some stack so far had a frame in the binary. */
bool stack_builder_has_used(const struct stack_builder *builder, uint32_t binary);
