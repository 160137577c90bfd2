/* fork() copies one thread only. Each other thread is therefore suspended in a signal handler, where its
 * registers are on its stack. In the forked process, a new thread jumps into that handler and returns from
 * it. */
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "snapshot.h"

constexpr int MAX_THREADS = 128;
constexpr int SUSPEND_TIMEOUT_SECONDS = 2;

/* glibc reserves this signal for setuid(), and lets no thread block it. */
constexpr int SUSPEND_SIGNAL = 33;

/* glibc's `struct pthread` has the thread's id within its first kilobyte. */
constexpr size_t THREAD_ID_SEARCH_COUNT = 1024 / sizeof(pid_t);

typedef struct {
    ucontext_t context;
    void *thread_pointer;
    pid_t *cached_id; /* the thread id in its `struct pthread`, or nullptr if it was not found */
    alignas(16) char start_stack[16384];
} SavedThread;

/* The kernel's `struct sigaction`, which is only copied. */
typedef struct {
    void *fields[8];
} KernelAction;

static SavedThread threads[MAX_THREADS];
static atomic_int thread_count;
static atomic_int suspended_count;
static atomic_int is_resumed;
static size_t thread_id_index;
static KernelAction original_action;
static bool has_suspended_all;

static pid_t *get_cached_id(void)
{
    return (pid_t *)pthread_self() + thread_id_index;
}

static void suspend_thread(int)
{
    int saved_errno = errno;
    SavedThread *thread = &threads[thread_count++];
    volatile pid_t original_id = gettid();

    thread->thread_pointer = __builtin_thread_pointer();
    thread->cached_id = *get_cached_id() == original_id ? get_cached_id() : nullptr;
    getcontext(&thread->context);
    if (gettid() == original_id) {
        suspended_count++;
        syscall(SYS_futex, &suspended_count, FUTEX_WAKE_PRIVATE, 1);
    }
    while (!is_resumed)
        syscall(SYS_futex, &is_resumed, FUTEX_WAIT_PRIVATE, 0, nullptr);
    errno = saved_errno;
}

static void exchange_action(int number, const KernelAction *action, KernelAction *previous)
{
    syscall(SYS_rt_sigaction, number, action, previous, _NSIG / CHAR_BIT);
}

/* sigaction() rejects the signal, so glibc prepares the action for another. */
static void install_handler(void)
{
    struct sigaction action = {.sa_handler = suspend_thread, .sa_flags = SA_RESTART};
    KernelAction saved_rtmax_action = {};
    KernelAction kernel_action = {};

    sigfillset(&action.sa_mask);
    exchange_action(SIGRTMAX, nullptr, &saved_rtmax_action);
    sigaction(SIGRTMAX, &action, nullptr);
    exchange_action(SIGRTMAX, &saved_rtmax_action, &kernel_action);
    exchange_action(SUSPEND_SIGNAL, &kernel_action, &original_action);
}

static int list_threads(int ids[MAX_THREADS])
{
    return proc_list_numbers("/proc/self/task", ids, MAX_THREADS);
}

bool threads_suspend(void)
{
    int ids[MAX_THREADS];
    int count = list_threads(ids);
    pid_t own_id = gettid();

    while (thread_id_index < THREAD_ID_SEARCH_COUNT && *get_cached_id() != own_id)
        thread_id_index++;
    if (count < 0 || thread_id_index == THREAD_ID_SEARCH_COUNT)
        return false;
    install_handler();
    for (int i = 0; i < count; i++) {
        if (ids[i] != own_id && tgkill(own_id, ids[i], SUSPEND_SIGNAL) != 0)
            return false;
    }
    for (int seen_count = suspended_count; seen_count < count - 1; seen_count = suspended_count) {
        if (syscall(SYS_futex, &suspended_count, FUTEX_WAIT_PRIVATE, seen_count,
                    &(struct timespec){.tv_sec = SUSPEND_TIMEOUT_SECONDS}) != 0 &&
            errno == ETIMEDOUT)
            return false;
    }
    has_suspended_all = true;
    for (int i = 0; i < thread_count; i++) {
        if (!threads[i].cached_id)
            return false;
    }
    return list_threads(ids) == count;
}

void threads_resume(void)
{
    /* glibc's handler would crash on a signal that is still pending. */
    if (has_suspended_all)
        exchange_action(SUSPEND_SIGNAL, &original_action, nullptr);
    is_resumed = true;
    syscall(SYS_futex, &is_resumed, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static int enter_handler(void *thread)
{
    return setcontext(&((SavedThread *)thread)->context);
}

bool threads_recreate(void)
{
    constexpr int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |
                          CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;

    *get_cached_id() = gettid();
    for (SavedThread *thread = threads; thread < threads + thread_count; thread++) {
        if (clone(enter_handler, thread->start_stack + sizeof thread->start_stack, flags, thread,
                  thread->cached_id, thread->thread_pointer, thread->cached_id) < 0)
            return false;
    }
    return true;
}
