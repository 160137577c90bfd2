/* Computes the seeds with which a comparison of a random number has the opposite result. observer_protocol.h
 * defines a test (RandomTest) and a draw (RandomDraw). */
#pragma once

#include "engine/trace/trace.h"

/* Returns a hash of the test at `index` without its result, and of the preceding test of the same actor's
 * draws with its result. */
guint64 random_test_hash_context(const RandomUses *uses, guint index);

/* Returns a seed for the actor of that test's draw, which reverses the test and keeps the results of the
 * tests before it. Returns 0 if fewer than one seed in 4 million does. */
guint32 random_test_find_reversing_seed(const RandomUses *uses, guint index);
