#include "engine/scheduler/waits.h"

#define LOCK "transactionid ShareLock 731"

static void test_blocker_order_is_ignored(void)
{
    const Wait first = {.blockers = {100, 200, 0}, .blocker_count = 3, .lock = LOCK};
    const Wait second = {.blockers = {0, 200, 100}, .blocker_count = 3, .lock = LOCK};

    g_assert_true(waits_are_same(&first, &second));
}

/* 100 + 108 + 110 equals 102 + 104 + 112, and so do the sums of their squares. */
static void test_different_blockers_with_equal_sums(void)
{
    const Wait first = {.blockers = {100, 108, 110}, .blocker_count = 3, .lock = LOCK};
    const Wait second = {.blockers = {102, 104, 112}, .blocker_count = 3, .lock = LOCK};

    g_assert_false(waits_are_same(&first, &second));
}

static void test_subset_of_blockers(void)
{
    const Wait first = {.blockers = {100, 100}, .blocker_count = 2, .lock = LOCK};
    const Wait second = {.blockers = {100, 200}, .blocker_count = 2, .lock = LOCK};

    g_assert_false(waits_are_same(&first, &second));
    g_assert_false(waits_are_same(&second, &first));
}

static void test_lock_matters_only_while_blocked(void)
{
    const Wait first = {.blockers = {100}, .blocker_count = 1, .lock = LOCK};
    const Wait second = {.blockers = {100}, .blocker_count = 1, .lock = "transactionid ShareLock 732"};
    const Wait granted = {.lock = LOCK};

    g_assert_false(waits_are_same(&first, &second));
    g_assert_false(waits_are_same(&first, &granted));
    g_assert_true(waits_are_same(&granted, &(Wait){}));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/waits/blocker_order_is_ignored", test_blocker_order_is_ignored);
    g_test_add_func("/waits/different_blockers_with_equal_sums", test_different_blockers_with_equal_sums);
    g_test_add_func("/waits/subset_of_blockers", test_subset_of_blockers);
    g_test_add_func("/waits/lock_matters_only_while_blocked", test_lock_matters_only_while_blocked);
    return g_test_run();
}
