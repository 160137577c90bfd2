#include "engine/fix/orm.h"

#include <glib/gstdio.h>

/* A larger file is a bundle or an executable. */
constexpr gint64 MAX_SOURCE_BYTES = 512 * 1024;

/* An ORM precedes the query builder that it may use. */
static const struct {
    const char *name;
    const char *source_pattern;
    const char *sql_pattern; /* or nullptr */
} orms[] = {
    {"Django", "(from|import) django|manage\\.py", "\" = .* LIMIT 21$"},
    {"SQLAlchemy", "(from|import) (flask_)?sqlalchemy|from sqlmodel", nullptr},
    {"Active Record", "active_record|ActiveRecord|ApplicationRecord|\\brails\\b",
     "^SELECT \"\\w+\"\\.\\* FROM \""},
    {"Prisma", "@prisma/|PrismaClient", "^SELECT \"public\"\\.\"\\w+\"\\.\"\\w+\".* OFFSET "},
    {"Sequelize", "['\"](@?sequelize[/\\w]*)['\"]", nullptr},
    {"TypeORM", "['\"](@nestjs/)?typeorm['\"]", nullptr},
    {"Drizzle", "drizzle-orm", nullptr},
    {"Kysely", "['\"]kysely['\"]", nullptr},
    {"Knex", "\\bknex\\b", "^select \\* from \""},
    {"Hibernate", "org\\.hibernate|jakarta\\.persistence", "^select [a-z]+1_0\\."},
};

static void append_file(GString *sources, GHashTable *paths, const char *path)
{
    g_autofree char *contents = nullptr;
    GStatBuf status;

    if (g_hash_table_add(paths, g_strdup(path)) && g_stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_size <= MAX_SOURCE_BYTES && g_file_get_contents(path, &contents, nullptr, nullptr))
        g_string_append_printf(sources, "\n%s", contents);
}

static GString *read_sources(const Workload *workload, const ActorCode *code)
{
    const ScenarioActor *actor = workload->scenario->actors->pdata[g_bit_nth_lsf(code->actors, -1)];
    g_autoptr(GHashTable) paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_auto(GStrv) arguments = g_strsplit_set(actor->command, " \t'\"", -1);
    GString *sources = g_string_new(actor->command);

    for (char **argument = arguments; *argument; argument++)
        append_file(sources, paths, *argument);
    for (guint i = 0; i < code->statements->len; i++) {
        const Step *step = ((const CodeStatement *)code->statements->pdata[i])->step;

        if (step->location.file)
            append_file(sources, paths, step->location.file);
        for (int j = 0; step->stack && j < step->stack->frame_count; j++)
            append_file(sources, paths, step->stack->frames[j].file);
    }
    return sources;
}

static const char *match_sources(const char *sources)
{
    for (size_t i = 0; i < G_N_ELEMENTS(orms); i++) {
        if (g_regex_match_simple(orms[i].source_pattern, sources, G_REGEX_RAW, 0))
            return orms[i].name;
    }
    return nullptr;
}

static const char *match_statements(const ActorCode *code)
{
    for (size_t i = 0; i < G_N_ELEMENTS(orms); i++) {
        for (guint j = 0; orms[i].sql_pattern && j < code->statements->len; j++) {
            const CodeStatement *statement = code->statements->pdata[j];

            if (g_regex_match_simple(orms[i].sql_pattern, statement->text, G_REGEX_RAW, 0))
                return orms[i].name;
        }
    }
    return nullptr;
}

const char *orm_detect(const Workload *workload, const ActorCode *code)
{
    g_assert(code->is_program);

    g_autoptr(GString) sources = read_sources(workload, code);
    const char *name = match_sources(sources->str);

    /* A JavaScript module often receives its connection from another. */
    if (!name && g_regex_match_simple("\\brequire\\(|\\bexport (const|async|function|default|class)\\b",
                                      sources->str, G_REGEX_RAW, 0)) {
        g_autoptr(GHashTable) paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);

        append_file(g_string_truncate(sources, 0), paths, "package.json");
        name = match_sources(sources->str);
    }
    return name ? name : match_statements(code);
}
