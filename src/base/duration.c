#include "base/duration.h"

#include <glib.h>

DurationText duration_format(double seconds)
{
    DurationText out;
    long whole_seconds = (long)seconds;

    if (seconds < 9.95)
        g_snprintf(out.text, sizeof out.text, "%.1fs", seconds);
    else if (whole_seconds < 60)
        g_snprintf(out.text, sizeof out.text, "%lds", whole_seconds);
    else if (whole_seconds < 3600)
        g_snprintf(out.text, sizeof out.text, "%ldm%02lds", whole_seconds / 60, whole_seconds % 60);
    else if (whole_seconds < 86400)
        g_snprintf(out.text, sizeof out.text, "%ldh%02ldm", whole_seconds / 3600, whole_seconds / 60 % 60);
    else
        g_snprintf(out.text, sizeof out.text, "%ldd%02ldh", whole_seconds / 86400, whole_seconds / 3600 % 24);
    return out;
}

double duration_parse(const char *text, double default_unit_seconds)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"us", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"min", 60}, {"m", 60}, {"h", 3600}, {"d", 86400}};
    char *suffix;
    double number = g_ascii_strtod(text, &suffix);
    g_autofree char *unit_name = g_strstrip(g_strdup(suffix));

    if (suffix == text || !(number >= 0 && number < 1e12))
        return -1;
    for (guint i = 0; i < G_N_ELEMENTS(units); i++) {
        if (g_ascii_strcasecmp(unit_name, units[i].name) == 0)
            return number * units[i].seconds;
    }
    return *unit_name ? -1 : number * default_unit_seconds;
}
