/* Reads log files into a Summary, and records the errors of each file. */
#pragma once

#include "command/logs/analyze/incident_correlator.h"
#include "command/logs/input/files.h"
#include "command/logs/input/input.h"

#define NO_LOG_HINT                                                                                          \
    "give the server's log, or the text of an error with its DETAIL; see \"pgtangle logs --help\""

typedef struct {
    IncidentAnalyzer analyzer;
    IncidentCorrelator *correlator;
    InputContext input_context;
    GPtrArray *errors;       /* GError; the caller prints and removes them */
    bool has_rejected_input; /* a file named on the command line is not a log, or cannot be opened */
    bool is_incomplete;      /* a file could be read only in part */
    TimeSpan covered_span;   /* of the latest file and its duplicates in other formats */
    TimeSpan duplicate_span; /* entries in this span are skipped, because a duplicate file had them */
} LogScan;

/* The arguments must outlive the result. `names` and `encoding` may be nullptr. */
[[nodiscard]] LogScan *log_scan_new(Summary *summary, RelationNames *names, const char *encoding);
void log_scan_free(LogScan *scan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LogScan, log_scan_free)

/* Returns a descriptor that the caller must close, or records the error and returns -1. */
[[nodiscard]] int log_scan_open_file(LogScan *scan, const LogFile *file);

/* `line_number` is that of the first line. The caller must pass the result to log_scan_end_input(). */
[[nodiscard]] Input *log_scan_start_input(LogScan *scan, const LogFile *file, int descriptor,
                                          guint64 line_number);

/* Reads one chunk and returns the result of input_read(). An error is recorded. */
[[nodiscard]] gssize log_scan_read_chunk(LogScan *scan, Input *input, const LogFile *file);

/* Extends the summary's time span by the times that have been read from `input`. */
void log_scan_record_time_span(LogScan *scan, const Input *input);

/* Processes the rest of `input`, unless `has_failed`, and frees it. Returns true if it was a log. */
bool log_scan_end_input(LogScan *scan, Input *input, const LogFile *file, bool has_failed);

/* Reads a whole file. */
void log_scan_read_file(LogScan *scan, const LogFile *file);

/* Ends the open waits, and adds the notes that concern all files. */
void log_scan_finish(LogScan *scan);
