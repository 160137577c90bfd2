#include "command/spec/spec_run.h"

#include <string.h>

#include "command/spec/permutation.h"

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void print_unused_steps(const SpecFile *spec, FILE *out)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    for (guint i = 0; i < spec->sessions->len; i++) {
        const SpecSession *session = spec->sessions->pdata[i];

        for (guint j = 0; j < session->steps->len; j++) {
            const SpecStep *step = session->steps->pdata[j];

            if (!step->is_used)
                g_ptr_array_add(names, (char *)step->name);
        }
    }
    g_ptr_array_sort(names, compare_names);
    for (guint i = 0; i < names->len; i++)
        fprintf(out, "unused step name: %s\n", (const char *)names->pdata[i]);
}

static void swap_integers(int *a, int *b)
{
    int previous_a = *a;

    *a = *b;
    *b = previous_a;
}

/* Rearranges `session_indexes` into the next permutation in lexicographic order. Returns false after the
 * last. */
static bool advance_permutation(int *session_indexes, int count)
{
    int pivot = count - 2;
    int successor = count - 1;

    while (pivot >= 0 && session_indexes[pivot] >= session_indexes[pivot + 1])
        pivot--;
    if (pivot < 0)
        return false;
    while (session_indexes[successor] <= session_indexes[pivot])
        successor--;
    swap_integers(&session_indexes[pivot], &session_indexes[successor]);
    for (int low = pivot + 1, high = count - 1; low < high; low++, high--)
        swap_integers(&session_indexes[low], &session_indexes[high]);
    return true;
}

/* Each element of `session_indexes` selects the session whose next step runs. */
static bool run_interleaving(SpecRunner *runner, const GArray *session_indexes, GError **error)
{
    g_autoptr(GArray) steps = g_array_new(false, false, sizeof(SpecPermutationStep));
    g_autoptr(GArray) no_markers = g_array_new(false, false, sizeof(SpecMarker));
    g_autofree int *next_step_indexes = g_new0(int, runner->session_count);

    for (guint i = 0; i < session_indexes->len; i++) {
        int session_index = g_array_index(session_indexes, int, i);
        const SpecSession *session = runner->spec->sessions->pdata[session_index];
        SpecPermutationStep step = {.step = session->steps->pdata[next_step_indexes[session_index]++],
                                    .markers = no_markers};

        g_array_append_val(steps, step);
    }
    return permutation_run(runner, steps, error);
}

static bool run_all_interleavings(SpecRunner *runner, GError **error)
{
    g_autoptr(GArray) session_indexes = g_array_new(false, false, sizeof(int));

    for (int i = 0; i < runner->session_count; i++) {
        const SpecSession *session = runner->spec->sessions->pdata[i];

        for (guint j = 0; j < session->steps->len; j++)
            g_array_append_val(session_indexes, i);
    }
    do {
        if (!run_interleaving(runner, session_indexes, error))
            return false;
    } while (!ferror(runner->options->out) &&
             advance_permutation(&g_array_index(session_indexes, int, 0), (int)session_indexes->len));
    return true;
}

static bool run_listed_permutations(SpecRunner *runner, GError **error)
{
    for (guint i = 0; i < runner->spec->permutations->len; i++) {
        if (!permutation_run(runner, runner->spec->permutations->pdata[i], error))
            return false;
    }
    return true;
}

bool spec_run(const SpecFile *spec, const SpecOptions *options, SpecRunCounts *counts, GError **error)
{
    g_autoptr(SpecRunner) runner = spec_runner_open(spec, options, error);
    bool has_permutations = spec->permutations->len > 0;

    if (!runner)
        return false;
    if (has_permutations)
        print_unused_steps(spec, options->out);
    fprintf(options->out, "Parsed test spec with %u sessions\n", spec->sessions->len);

    bool is_finished =
        has_permutations ? run_listed_permutations(runner, error) : run_all_interleavings(runner, error);
    *counts = runner->counts;
    fflush(options->out);
    return is_finished;
}
