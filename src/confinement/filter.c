#include "confinement/filter.h"

#include <errno.h>
#include <glib.h>
#include <linux/filter.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Returns 0 or a negated errno value. */
static int add_rules(scmp_filter_ctx context)
{
    static const int suspended_calls[] = {SCMP_SYS(bind), SCMP_SYS(listen), SCMP_SYS(connect),
                                          SCMP_SYS(sendmsg), SCMP_SYS(sendmmsg)};
    /* The calls of a 32-bit program are suspended too, so that its denial has a message. */
    int status = seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_NOTIFY);

    for (size_t i = 0; status == 0 && i < G_N_ELEMENTS(suspended_calls); i++)
        status = seccomp_rule_add(context, SCMP_ACT_NOTIFY, suspended_calls[i], 0);
    /* send() is sendto() without an address, and carries most traffic: it is not suspended. */
    if (status == 0)
        status = seccomp_rule_add(context, SCMP_ACT_NOTIFY, SCMP_SYS(sendto), 1, SCMP_A4(SCMP_CMP_NE, 0, 0));
    /* Operations on an io_uring bypass seccomp. Its users fall back to ordinary calls on ENOSYS. */
    if (status == 0)
        status = seccomp_rule_add(context, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(io_uring_setup), 0);
    return status;
}

/* Fills `program`, which has capacity for BPF_MAXINSNS instructions. Returns 0 or a negated errno value. */
static int compile_filter(struct sock_fprog *program)
{
    /* libseccomp caches the kernel's features in globals, without a lock. */
    static GMutex lock;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);
    int file = memfd_create("filter", MFD_CLOEXEC);

    if (file < 0)
        return -errno;

    scmp_filter_ctx context = seccomp_init(SCMP_ACT_ALLOW);
    int status = context ? add_rules(context) : -ENOSYS;

    if (status == 0)
        status = seccomp_export_bpf(context, file);

    ssize_t size = pread(file, program->filter, BPF_MAXINSNS * sizeof *program->filter, 0);

    program->len = MAX(size, 0) / sizeof *program->filter;
    seccomp_release(context);
    close(file);
    return status;
}

/* seccomp_load() of libseccomp 2.5 keeps one listener for the whole process, and lacks WAIT_KILLABLE_RECV. */
static int load_filter(const struct sock_fprog *program)
{
    /* Without SPEC_ALLOW, kernels before 5.16 slow the process down with Spectre mitigations. */
    constexpr unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    /* From Linux 5.19, this flag keeps a signal from interrupting a call that is being decided. */
    long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                            flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, program);

    if (listener < 0 && errno == EINVAL)
        listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, program);
    return listener < 0 ? -errno : (int)listener;
}

/* Linux 5.5 added the flag. A kernel that knows it then rejects the unknown id, with ENOENT. */
static bool can_continue_calls(int listener)
{
    struct seccomp_notif_resp response = {.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};

    return ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response) != 0 && errno == ENOENT;
}

int filter_install(void)
{
    g_autofree struct sock_filter *instructions = g_new(struct sock_filter, BPF_MAXINSNS);
    struct sock_fprog program = {.filter = instructions};
    int status = compile_filter(&program);

    if (status != 0)
        return status;

    int listener = load_filter(&program);

    /* A thread without CAP_SYS_ADMIN must first give up the effect of setuid executables. */
    if (listener == -EACCES && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
        listener = load_filter(&program);
    if (listener >= 0 && !can_continue_calls(listener)) {
        close(listener);
        return -ENOSYS;
    }
    return listener;
}
