/* Runs short processes, and stops at the gate after each round: churn ROUNDS PROCESSES */
#include <sys/wait.h>

#include "staging.h"

int main(int count, char **words)
{
    if (count < 3)
        return 0;
    for (long round = strtol(words[1], NULL, 10); round > 0; round--) {
        for (long left = strtol(words[2], NULL, 10); left > 0; left--) {
            int status, child = fork();
            if (!child) {
                execl(words[0], "short", NULL);
                _exit(1);
            }
            check(child > 0 && waitpid(child, &status, 0) == child && !status, "the child");
        }
        gate();
    }
    return 0;
}
