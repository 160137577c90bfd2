/* Parses a .spec file, the format of PostgreSQL's isolationtester. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct {
    const char *sql; /* the text between the braces, without adjacent spaces and tabs; nullptr if absent */
    int line;        /* of the opening brace */
} SpecBlock;

typedef struct {
    const char *name;
    int line;
    int session; /* index in SpecFile.sessions */
    SpecBlock block;
    bool is_used; /* a permutation runs it */
} SpecStep;

typedef struct {
    const char *name;
    int line;
    SpecBlock setup;
    GPtrArray *steps; /* SpecStep; at least one */
    SpecBlock teardown;
} SpecSession;

/* A marker is in parentheses after a step of a permutation, and controls when that step is reported. */
typedef enum : uint8_t {
    SPEC_MARKER_ONCE,    /* (*): report the step as waiting as soon as it is sent */
    SPEC_MARKER_STEP,    /* (step): not complete before that step is */
    SPEC_MARKER_NOTICES, /* (step notices N): not complete before that step's session has sent N more */
} SpecMarkerKind;

typedef struct {
    SpecMarkerKind kind;
    const SpecStep *step; /* of another session; nullptr for SPEC_MARKER_ONCE */
    int notices;
} SpecMarker;

typedef struct {
    const SpecStep *step;
    GArray *markers; /* SpecMarker; may be empty */
} SpecPermutationStep;

typedef struct {
    const char *text; /* after the "#" */
    int line;
} SpecComment;

typedef struct {
    GArray *setups; /* SpecBlock */
    SpecBlock teardown;
    GPtrArray *sessions;     /* SpecSession; at least one */
    GPtrArray *permutations; /* GArray of SpecPermutationStep; empty if none is listed */
    GArray *comments;        /* SpecComment, those outside blocks */
    GStringChunk *strings;
} SpecFile;

/* Returns the parsed file, which the caller owns. Returns nullptr and sets `error` for what isolationtester
 * rejects: a syntax error, a duplicate or undefined step, or a marker that names a step of its own session.
 */
[[nodiscard]] SpecFile *spec_file_read(const char *path, GError **error);

/* As spec_file_read(), for the contents `text` of `path`. */
[[nodiscard]] SpecFile *spec_file_parse(const char *path, const char *text, GError **error);

void spec_file_free(SpecFile *spec);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SpecFile, spec_file_free)
