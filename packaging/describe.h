/* Spells the commands' tables for man, bash and zsh. */
#pragma once

#include "base/buffer.h"
#include "cli/command.h"

void put_overview_page(struct buffer *out);
void put_command_page(struct buffer *out, const struct command *command);
void put_bash_completion(struct buffer *out);
void put_zsh_completion(struct buffer *out);
