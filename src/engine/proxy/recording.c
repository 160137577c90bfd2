#include "engine/proxy/recording.h"

void recorded_event_clear(gpointer event)
{
    g_bytes_unref(((RecordedEvent *)event)->bytes);
    g_clear_pointer(&((RecordedEvent *)event)->repeated_values, g_array_unref);
    g_clear_pointer(&((RecordedEvent *)event)->new_times, g_array_unref);
}

Recording *recording_new(void)
{
    Recording *recording = g_new(Recording, 1);

    *recording = (Recording){.events = g_array_new(FALSE, FALSE, sizeof(RecordedEvent))};
    g_array_set_clear_func(recording->events, recorded_event_clear);
    return recording;
}

void recording_free(gpointer data)
{
    Recording *recording = data;

    g_array_unref(recording->events);
    g_free(recording->result.output);
    g_free(recording->result.error_output);
    g_free(recording);
}

static bool has_time(const GArray *times, gint64 time_us)
{
    for (guint i = 0; times && i < times->len; i++) {
        if (g_array_index(times, NewTime, i).time_us == time_us)
            return true;
    }
    return false;
}

/* Returns the position of the first event after the program has read `time_us` from its clock, or -1 if that
 * time was still to come. `position` is that of the event that has it. */
static int find_clock_reading(const Recording *recording, guint position, gint64 time_us)
{
    gint64 latest_us = time_us % G_TIME_SPAN_MILLISECOND == 0 ? time_us + G_TIME_SPAN_MILLISECOND : time_us;

    if (time_us > recording_get_event(recording, position)->time_us)
        return -1;
    while (position > 0 && recording_get_event(recording, position - 1)->time_us >= latest_us)
        position--;
    return (int)position;
}

void recording_add_repetition(Recording *recording, const Recording *repetition)
{
    recording->is_repeated = recording->request_hash == repetition->request_hash;
    recording->request_hash = repetition->request_hash;
    for (guint i = 0; i + 1 < recording->events->len; i++) {
        const RecordedEvent *event = recording_get_event(recording, i);
        const RecordedEvent *other =
            i < repetition->events->len ? recording_get_event(repetition, i) : nullptr;
        bool is_repeated = other && event->summary.hash == other->summary.hash;

        if (!is_repeated)
            recording->splice_position = MAX(recording->splice_position, i + 1);
        for (guint j = event->new_times ? event->new_times->len : 0; j-- > 0;) {
            gint64 time_us = g_array_index(event->new_times, NewTime, j).time_us;
            int read_position = find_clock_reading(recording, i, time_us);

            if (!is_repeated || has_time(other->new_times, time_us) ||
                time_us < recording_get_event(recording, 0)->time_us)
                g_array_remove_index(event->new_times, j);
            else if (read_position >= 0)
                g_array_index(recording->events, RecordedEvent, read_position).follows_clock_reading = true;
        }
    }
}

gint64 recording_read_clock(const Recording *recording, guint position)
{
    if (recording_get_event(recording, position)->follows_clock_reading)
        g_usleep(G_TIME_SPAN_MILLISECOND - g_get_real_time() % G_TIME_SPAN_MILLISECOND);
    return g_get_real_time();
}

void recording_refresh_times(const Recording *recording, guint position, const gint64 *event_times,
                             char *body)
{
    const RecordedEvent *event = recording_get_event(recording, position);

    for (guint i = 0; event->new_times && i < event->new_times->len; i++) {
        const NewTime *time = &g_array_index(event->new_times, NewTime, i);
        int read_position = find_clock_reading(recording, position, time->time_us);

        /* Any other time, such as an expiry, keeps its distance from the clock. */
        shift_time_text(body + time->offset, time->length,
                        read_position >= 0 ? event_times[read_position] - time->time_us
                                           : event_times[position] - event->time_us);
    }
}
