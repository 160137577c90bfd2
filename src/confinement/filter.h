/* The seccomp filter that suspends a thread at each system call that can name a socket address. */
#pragma once

/* Installs the filter on the calling thread only; every process that the thread forks inherits it. Returns
 * the descriptor on which the suspended calls are received, or a negated errno value. */
[[nodiscard]] int filter_install(void);
