#include "command/doctor/health_check_settings.h"

#include <string.h>

#include "base/template.h"

constexpr double MIN_DEADLOCK_TIMEOUT_SECONDS = 0.1;
constexpr int MAX_DEADLOCK_TIMEOUT_SECONDS = 5;
constexpr int MAX_TIMEOUT_SECONDS = 3600;
constexpr int MAX_DATABASES_IN_FIX = 10;
constexpr guint MAX_ROLES_IN_FIX = 20;
/* A CONCURRENTLY command waits for older transactions, and by default `doctor` accepts those up to this age.
 */
constexpr int MIN_MAINTENANCE_LOCK_TIMEOUT_SECONDS = 300;

typedef struct {
    HealthStatus status;
    const char *rationale_name; /* a section of data/live/doctor.txt, or nullptr */
    const char *detail;         /* for its {{detail}} */
} Assessment;

typedef struct SettingRule {
    const char *name;
    Assessment (*assess)(const Setting *setting, const Settings *settings);
    const char *recommended_value;
    /* Appends the statements that correct `setting`, and may revise `assessment`. */
    void (*build_fix)(const struct SettingRule *rule, const Setting *setting, const Settings *settings,
                      Assessment *assessment, GPtrArray *fix);
    bool is_listed_only_on_problem;
} SettingRule;

static const Assessment NO_PROBLEM = {HEALTH_OK, nullptr, nullptr};

static Assessment make_warning(const char *rationale_name, const char *detail)
{
    return (Assessment){HEALTH_WARNING, rationale_name, detail};
}

static Assessment assess_boolean(const Setting *setting, const Settings *settings G_GNUC_UNUSED)
{
    return setting_is_on(setting->value) ? NO_PROBLEM : make_warning(setting->name, nullptr);
}

/* A lock_timeout that expires before deadlock_timeout hides deadlocks. For a single role that may be
 * intentional, so it is only a note. */
static Assessment assess_timeout_order(const Setting *scope, const Settings *settings)
{
    const char *deadlock_timeout = settings_get_effective_value(settings, "deadlock_timeout", scope);
    double lock_timeout_seconds =
        setting_parse_seconds(settings_get_effective_value(settings, "lock_timeout", scope));

    if (lock_timeout_seconds <= 0 || lock_timeout_seconds > setting_parse_seconds(deadlock_timeout))
        return NO_PROBLEM;
    return (Assessment){scope->role ? HEALTH_NOTE : HEALTH_WARNING, "timeout_order", deadlock_timeout};
}

static Assessment assess_deadlock_timeout(const Setting *setting, const Settings *settings)
{
    if (setting_parse_seconds(setting->value) > MAX_DEADLOCK_TIMEOUT_SECONDS)
        return make_warning("deadlock_timeout_long", nullptr);
    if (setting_parse_seconds(setting->value) < MIN_DEADLOCK_TIMEOUT_SECONDS)
        return make_warning("deadlock_timeout_short", nullptr);
    return setting->is_override && setting_parse_seconds(setting->value) > 1
               ? assess_timeout_order(setting, settings)
               : NO_PROBLEM;
}

static Assessment assess_timeout(const Setting *setting)
{
    if (setting_parse_seconds(setting->value) == 0)
        return make_warning(setting->name, nullptr);
    return setting_parse_seconds(setting->value) > MAX_TIMEOUT_SECONDS ? make_warning("timeout_long", nullptr)
                                                                       : NO_PROBLEM;
}

/* lock_timeout also cancels CREATE INDEX CONCURRENTLY, which leaves an invalid index. So it is expected for
 * application roles only, and is reported where it applies to roles that can run migrations. */
static Assessment assess_lock_timeout(const Setting *setting, const Settings *settings)
{
    double seconds = setting_parse_seconds(setting->value);
    bool cancels_maintenance = seconds > 0 && seconds < MIN_MAINTENANCE_LOCK_TIMEOUT_SECONDS;

    if (setting->role && !settings_is_application_role(settings, setting->role))
        return cancels_maintenance ? (Assessment){HEALTH_NOTE, "lock_timeout_maintenance_role", nullptr}
                                   : NO_PROBLEM;

    Assessment assessment = assess_timeout(setting);

    if (!assessment.rationale_name)
        assessment = assess_timeout_order(setting, settings);
    if (!assessment.rationale_name && !setting->role && cancels_maintenance)
        return (Assessment){HEALTH_NOTE, "lock_timeout_shared", nullptr};
    return assessment;
}

static Assessment assess_idle_timeout(const Setting *setting, const Settings *settings)
{
    double transaction_timeout_seconds =
        setting_parse_seconds(settings_get_effective_value(settings, "transaction_timeout", setting));

    return transaction_timeout_seconds > 0 && transaction_timeout_seconds <= MAX_TIMEOUT_SECONDS
               ? NO_PROBLEM
               : assess_timeout(setting);
}

/* Returns true if `prefix` has an escape for one of `letters`. Escapes may be padded, as in "%-10u". */
static bool prefix_has_escape(const char *prefix, const char *letters)
{
    for (const char *cursor = prefix; (cursor = strchr(cursor, '%')); cursor++) {
        cursor += 1 + strspn(cursor + 1, "-0123456789");
        if (!*cursor)
            break;
        if (strchr(letters, *cursor))
            return true;
    }
    return false;
}

static Assessment assess_log_line_prefix(const Setting *setting, const Settings *settings)
{
    static const struct {
        const char *letters;
        const char *description;
        HealthStatus status;
    } expected_escapes[] = {
        {"mtn", "the time (%m)", HEALTH_WARNING},   {"p", "the process id (%p)", HEALTH_WARNING},
        {"d", "the database (%d)", HEALTH_WARNING}, {"u", "the user (%u)", HEALTH_WARNING},
        {"a", "the application (%a)", HEALTH_NOTE}, {"v", "the virtual transaction (%v)", HEALTH_NOTE}};
    g_autofree char *destinations =
        g_ascii_strdown(settings_get_effective_value(settings, "log_destination", setting) ?: "", -1);
    g_autoptr(GString) missing = g_string_new(nullptr);
    HealthStatus status = HEALTH_OK;

    /* These formats have every field, whatever the prefix. */
    if ((strstr(destinations, "csvlog") || strstr(destinations, "jsonlog")) &&
        setting_is_on(settings_get_effective_value(settings, "logging_collector", setting)))
        return NO_PROBLEM;
    for (guint i = 0; i < G_N_ELEMENTS(expected_escapes); i++) {
        if (prefix_has_escape(setting->value, expected_escapes[i].letters))
            continue;
        g_string_append_printf(missing, "%s%s", missing->len ? ", " : "", expected_escapes[i].description);
        status = MAX(status, expected_escapes[i].status);
    }
    return status ? (Assessment){status, setting->name, g_intern_string(missing->str)} : NO_PROBLEM;
}

static Assessment assess_verbosity(const Setting *setting, const Settings *settings G_GNUC_UNUSED)
{
    return g_ascii_strcasecmp(setting->value, "terse") == 0 ? make_warning(setting->name, nullptr)
                                                            : NO_PROBLEM;
}

static Assessment assess_log_level(const Setting *setting, const Settings *settings G_GNUC_UNUSED)
{
    g_autofree char *level = g_ascii_strdown(setting->value, -1);

    return g_strv_contains((const char *const[]){"log", "fatal", "panic", nullptr}, level)
               ? make_warning(setting->name, nullptr)
               : NO_PROBLEM;
}

/* Appends the statements that set `value` at the level of `setting`. */
static void add_set_statements(const Setting *setting, const char *value, const Settings *settings,
                               GPtrArray *fix)
{
    if (setting->is_override) {
        g_ptr_array_add(fix, setting_build_statement(setting, value));
        return;
    }

    const char *allow_alter_system = settings_get_effective_value(settings, "allow_alter_system", setting);

    if (setting->is_from_command_line)
        g_ptr_array_add(
            fix, g_strdup("-- First remove it from the server's command line, which takes precedence."));
    if (allow_alter_system && !setting_is_on(allow_alter_system))
        g_ptr_array_add(
            fix, g_strdup_printf("-- allow_alter_system is off. In the configuration file, set %s = '%s'",
                                 setting->name, value));
    else
        g_ptr_array_add(fix, setting_build_statement(setting, value));
    g_ptr_array_add(fix, g_strdup("SELECT pg_reload_conf();"));
}

static void build_same_level_fix(const SettingRule *rule, const Setting *setting, const Settings *settings,
                                 Assessment *assessment G_GNUC_UNUSED, GPtrArray *fix)
{
    add_set_statements(setting, rule->recommended_value, settings, fix);
}

/* If the timeout is disabled server-wide, sets it in each database that is in use and lacks an override. */
static void build_idle_timeout_fix(const SettingRule *rule, const Setting *setting, const Settings *settings,
                                   Assessment *assessment, GPtrArray *fix)
{
    int database_count = PQntuples(settings->databases_without_override);

    if (setting->is_override || setting_parse_seconds(setting->value) > 0 ||
        database_count > MAX_DATABASES_IN_FIX) {
        add_set_statements(setting, rule->recommended_value, settings, fix);
        return;
    }
    if (!database_count)
        *assessment = (Assessment){HEALTH_NOTE, "covered", nullptr};
    for (int row = 0; row < database_count; row++) {
        Setting scope = {rule->name, .database = query_get_text(settings->databases_without_override, row, 0),
                         .is_override = true};

        g_ptr_array_add(fix, setting_build_statement(&scope, rule->recommended_value));
    }
}

/* Appends an ALTER ROLE for each application role that gets its value from `setting`, which must apply to
 * all roles. Returns the number of such roles. */
static guint add_application_role_statements(const Setting *setting, const char *value,
                                             const Settings *settings, GPtrArray *fix)
{
    g_assert(!setting->role);

    const PGresult *rows = settings->application_roles;
    const char *previous_role = nullptr;
    guint role_count = 0;

    for (int row = 0; row < PQntuples(rows); row++) {
        Setting scope = {setting->name, .role = query_get_text(rows, row, 0),
                         .database = query_get_text(rows, row, 1), .is_override = true};

        if (g_strcmp0(scope.role, previous_role) == 0 ||
            settings_find_effective(settings, setting->name, &scope) != setting)
            continue;
        previous_role = scope.role;
        scope.database = setting->database;
        if (role_count++ < MAX_ROLES_IN_FIX)
            g_ptr_array_add(fix, setting_build_statement(&scope, value));
    }
    if (role_count > MAX_ROLES_IN_FIX)
        g_ptr_array_add(fix,
                        g_strdup_printf("-- Application roles not listed: %u. Run doctor again to list them.",
                                        role_count - MAX_ROLES_IN_FIX));
    return role_count;
}

/* Never sets a nonzero lock_timeout for a role that can run migrations or maintenance. */
static void build_lock_timeout_fix(const SettingRule *rule, const Setting *setting, const Settings *settings,
                                   Assessment *assessment, GPtrArray *fix)
{
    double seconds = setting_parse_seconds(setting->value);

    if (setting->role) {
        if (settings_is_application_role(settings, setting->role))
            add_set_statements(setting, rule->recommended_value, settings, fix);
        return;
    }

    guint role_count = add_application_role_statements(setting, rule->recommended_value, settings, fix);

    if (seconds > 0 && seconds <= MAX_TIMEOUT_SECONDS)
        add_set_statements(setting, "0", settings, fix);
    else if (!role_count)
        *assessment = (Assessment){HEALTH_NOTE, "lock_timeout_owners", nullptr};
}

static const SettingRule rules[] = {
    {"log_lock_waits", assess_boolean, "on", build_same_level_fix, false},
    {"deadlock_timeout", assess_deadlock_timeout, "1s", build_same_level_fix, false},
    {"lock_timeout", assess_lock_timeout, "10s", build_lock_timeout_fix, false},
    {"idle_in_transaction_session_timeout", assess_idle_timeout, "5min", build_idle_timeout_fix, false},
    {"log_line_prefix", assess_log_line_prefix, "%m [%p] %quser=%u,db=%d,app=%a,vxid=%v ",
     build_same_level_fix, false},
    {"log_error_verbosity", assess_verbosity, "default", build_same_level_fix, true},
    {"log_min_messages", assess_log_level, "warning", build_same_level_fix, true},
    {"track_activities", assess_boolean, "on", build_same_level_fix, true},
    {"track_counts", assess_boolean, "on", build_same_level_fix, true},
};

static char *format_summary(const Setting *setting)
{
    GString *summary = g_string_new(setting->name);

    if (setting->value)
        g_string_append_printf(summary, strchr(setting->value, ' ') || !*setting->value ? " = '%s'" : " = %s",
                               setting->value);
    if (setting->role)
        g_string_append_printf(summary, " for role %s", setting->role);
    if (setting->database)
        g_string_append_printf(summary, " in database %s", setting->database);
    if (setting->is_override && !setting->role && !setting->database)
        g_string_append(summary, " for all roles");
    return g_string_free(summary, FALSE);
}

static void check_setting(GPtrArray *results, const SettingRule *rule, const Setting *setting,
                          const Settings *settings)
{
    Assessment assessment = setting->value ? rule->assess(setting, settings)
                                           : (Assessment){HEALTH_UNKNOWN, "overridden", nullptr};

    if (rule->is_listed_only_on_problem && !assessment.rationale_name)
        return;

    GPtrArray *fix = g_ptr_array_new_with_free_func(g_free);

    if (setting->value && assessment.rationale_name)
        rule->build_fix(rule, setting, settings, &assessment, fix);

    HealthCheckResult *result = health_results_add(
        results, rule->name, assessment.status, assessment.rationale_name,
        TEMPLATE_VALUES("value", setting->value, "detail", assessment.detail, "role", setting->role));

    result->summary = format_summary(setting);
    result->value = g_strdup(setting->value);
    result->role = g_strdup(setting->role);
    result->database = g_strdup(setting->database);
    g_ptr_array_extend_and_steal(result->fix, fix);
}

/* After ALTER ROLE ALL SET, no session has the server's value. */
static bool is_superseded(const Setting *setting, const Settings *settings)
{
    return !setting->is_override &&
           settings_get_effective_value(settings, setting->name, setting) != setting->value;
}

void health_check_settings(GPtrArray *results, const Settings *settings)
{
    for (guint i = 0; i < G_N_ELEMENTS(rules); i++) {
        for (guint j = 0; j < settings->entries->len; j++) {
            const Setting *setting = &g_array_index(settings->entries, Setting, j);

            if (strcmp(setting->name, rules[i].name) == 0 && !is_superseded(setting, settings))
                check_setting(results, &rules[i], setting, settings);
        }
    }
}
