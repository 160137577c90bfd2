/* The output of check and replay: each result as it arrives, or one document at the end. */
#pragma once

#include "command/check/batch.h"

/* The values of --format and --export, or nullptr. */
typedef struct {
    char *format;
    char *export;
} OutputFlags;

/* The GOptionEntry of --export. */
#define EXPORT_OPTION(flags)                                                                                 \
    {"export",                                                                                               \
     0,                                                                                                      \
     0,                                                                                                      \
     G_OPTION_ARG_FILENAME,                                                                                  \
     &(flags).export,                                                                                        \
     "Print the finding as a file for isolationtester",                                                      \
     "spec"}

void output_flags_clear(OutputFlags *flags);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OutputFlags, output_flags_clear)

/* Sets the callbacks of `batch`, runs it, prints the results and returns the exit status. `supported_formats`
 * is a set of Format bits. */
ExitStatus check_output_run(CheckBatch *batch, const GPtrArray *paths, const OutputFlags *flags,
                            unsigned supported_formats);
