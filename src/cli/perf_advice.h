/* What to do in place of a command or option of perf's that unspool lacks. Both may give NULL. */
#pragma once

const char *perf_command_advice(const char *command);
const char *perf_option_advice(const char *command, const char *option);
