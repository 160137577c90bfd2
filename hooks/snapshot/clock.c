/* In a copy (a process that is forked from the snapshot) the monotonic clock omits the time since the
 * snapshot, so that no timeout of the program has expired. The functions that take a deadline on that clock
 * add it again. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "snapshot.h"

constexpr long long NS_PER_SECOND = 1'000'000'000;

/* A condition variable's clock cannot be queried. A deadline below this is monotonic, and not a Unix time. */
constexpr time_t MAX_UPTIME_SECONDS = 1'000'000'000;

static long long snapshot_time_ns;
static long long offset_ns;

/* Ruby up to 3.2 has one POSIX timer. */
static bool has_timer;
static struct itimerspec timer_setting;
static struct sigevent timer_event;
static clockid_t timer_clock;

static bool is_monotonic(clockid_t clock)
{
    return clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE || clock == CLOCK_MONOTONIC_RAW ||
           clock == CLOCK_BOOTTIME;
}

static struct timespec add_time(struct timespec time, long long ns)
{
    long long sum_ns = time.tv_nsec + ns % NS_PER_SECOND + NS_PER_SECOND;

    return (struct timespec){time.tv_sec + ns / NS_PER_SECOND - 1 + sum_ns / NS_PER_SECOND,
                             sum_ns % NS_PER_SECOND};
}

static struct timespec convert_deadline(const struct timespec *deadline)
{
    return offset_ns && deadline->tv_sec < MAX_UPTIME_SECONDS ? add_time(*deadline, offset_ns) : *deadline;
}

EXPORTED int clock_gettime(clockid_t clock, struct timespec *time)
{
    int status = NEXT_DEFINITION(clock_gettime)(clock, time);

    if (status == 0 && offset_ns && is_monotonic(clock))
        *time = add_time(*time, -offset_ns);
    return status;
}

EXPORTED int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
                             struct timespec *remaining)
{
    struct timespec converted = flags & TIMER_ABSTIME && is_monotonic(clock) ? convert_deadline(time) : *time;

    return NEXT_DEFINITION(clock_nanosleep)(clock, flags, &converted, remaining);
}

EXPORTED int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                    const struct timespec *deadline)
{
    struct timespec converted = convert_deadline(deadline);

    return NEXT_DEFINITION(pthread_cond_timedwait)(condition, mutex, &converted);
}

EXPORTED int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                                    const struct timespec *deadline)
{
    struct timespec converted = convert_deadline(deadline);

    return NEXT_DEFINITION(pthread_cond_clockwait)(condition, mutex, clock, &converted);
}

EXPORTED int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *deadline)
{
    struct timespec converted = convert_deadline(deadline);

    return NEXT_DEFINITION(sem_clockwait)(semaphore, clock, &converted);
}

static long long read_monotonic_time_ns(void)
{
    struct timespec time = {};

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

/* The kernel numbers the timers of a new process from 0. */
static bool save_timer(void)
{
    const char *text = proc_read_file("/proc/self/timers");
    int length = 0;

    has_timer = syscall(SYS_timer_gettime, 0, &timer_setting) == 0;
    if (!text || !*text)
        return !has_timer;
    timer_event.sigev_notify = SIGEV_SIGNAL;
    return sscanf(text, "ID: 0 signal: %d/%p notify: signal/pid.%*d ClockID: %d %n", &timer_event.sigev_signo,
                  &timer_event.sigev_value.sival_ptr, &timer_clock, &length) == 3 &&
           !text[length];
}

bool clock_save(void)
{
    struct itimerval alarm_setting = {};

    snapshot_time_ns = read_monotonic_time_ns();
    return getitimer(ITIMER_REAL, &alarm_setting) == 0 && !timerisset(&alarm_setting.it_value) &&
           save_timer();
}

bool clock_restore(void)
{
    int timer_id = 0;

    offset_ns = read_monotonic_time_ns() - snapshot_time_ns;
    return !has_timer ||
           (syscall(SYS_timer_create, timer_clock, &timer_event, &timer_id) == 0 && timer_id == 0 &&
            syscall(SYS_timer_settime, timer_id, 0, &timer_setting, nullptr) == 0);
}
