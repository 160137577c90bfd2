#include "engine/sandbox/observer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "pg/connection/deadline.h"

constexpr int EXIT_POLL_INTERVAL_US = 50;

struct Observer {
    ObserverMemory *memory;
    GArray *exiting_pids;
};

Observer *observer_open(const char *data_directory, GError **error)
{
    g_autofree char *path = g_build_filename(data_directory, OBSERVER_FILE_NAME, nullptr);
    int descriptor = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    void *memory = descriptor < 0 ? MAP_FAILED
                                  : mmap(nullptr, sizeof(ObserverMemory), PROT_READ | PROT_WRITE, MAP_SHARED,
                                         descriptor, 0);
    int error_number = errno;

    if (descriptor >= 0)
        close(descriptor);
    if (memory == MAP_FAILED) {
        error_set(error, TANGLE_ERROR_SERVER, "set PGTANGLE_TMPDIR to a directory on a local file system",
                  "could not map the server module's memory %s: %s", path, g_strerror(error_number));
        return nullptr;
    }
    return g_memdup2(&(Observer){memory, g_array_new(FALSE, FALSE, sizeof(int))}, sizeof(Observer));
}

void observer_close(Observer *observer)
{
    munmap(observer->memory, sizeof *observer->memory);
    g_array_unref(observer->exiting_pids);
    g_free(observer);
}

ObserverMemory *observer_get_memory(Observer *observer)
{
    return observer->memory;
}

ObserverSlot *observer_find_slot(Observer *observer, int pid)
{
    for (guint32 i = 0; i < MIN(observer->memory->slot_limit, OBSERVER_SLOT_COUNT); i++) {
        if (observer->memory->slots[i].pid == pid)
            return &observer->memory->slots[i];
    }
    return nullptr;
}

const guint8 *observer_get_log(const Observer *observer, const ObserverSlot *slot)
{
    return observer->memory->logs[slot - observer->memory->slots];
}

void observer_send_command(ObserverSlot *slot, SlotCommand command)
{
    slot->state = SLOT_EXECUTING;
    slot->command = command;
    syscall(SYS_futex, &slot->command, FUTEX_WAKE, 1);
}

void observer_detach(ObserverSlot *slot)
{
    slot->is_observed = false;
    if (slot->state != SLOT_EXECUTING)
        observer_send_command(slot, COMMAND_RESUME);
}

void observer_expect_exit(Observer *observer, int pid)
{
    ObserverSlot *slot = observer_find_slot(observer, pid);

    if (!slot)
        return;
    observer_detach(slot);
    g_array_append_val(observer->exiting_pids, pid);
}

bool observer_wait_for_expected_exits(Observer *observer, gint64 deadline, GError **error)
{
    for (guint i = 0; i < observer->exiting_pids->len; i++) {
        while (observer_find_slot(observer, g_array_index(observer->exiting_pids, int, i))) {
            if (g_get_monotonic_time() > deadline)
                return deadline_fail_timeout(error);
            g_usleep(EXIT_POLL_INTERVAL_US);
        }
    }
    g_array_set_size(observer->exiting_pids, 0);
    return true;
}

bool observer_wait_for_other_exits(Observer *observer, int pid, gint64 deadline, GError **error)
{
    const ObserverSlot *slot = observer_find_slot(observer, pid);

    for (guint32 i = 0; slot && i < MIN(observer->memory->slot_limit, OBSERVER_SLOT_COUNT); i++) {
        int other_pid = observer->memory->slots[i].pid;

        if (other_pid != 0 && other_pid != pid && observer->memory->slots[i].database == slot->database)
            observer_expect_exit(observer, other_pid);
    }
    return observer_wait_for_expected_exits(observer, deadline, error);
}
