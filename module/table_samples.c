/* Makes TABLESAMPLE choose its rows by a generated value, which follows the run's RandomMode. */
#include "generated_values.h"

#include "access/tsmapi.h"
#include "catalog/pg_type.h"

/* A copy of a sampling method, which ExecInitSampleScan() has allocated for one scan. */
typedef struct {
    TsmRoutine routine;
    BeginSampleScan_function begin_original;
} ControlledMethod;

static void begin_controlled_sample(SampleScanState *scan, Datum *parameters, int parameter_count,
                                    uint32 seed)
{
    const ControlledMethod *method = (const ControlledMethod *)scan->tsmroutine;
    /* Only the leading bits are correlated between actors. */
    uint32 leading_bits = is_observing() ? generate_number_bits() >> SHARED_BITS_SHIFT : seed;
    bool has_percentage = parameter_count == 1 && linitial_oid(method->routine.parameterTypes) == FLOAT4OID;
    float4 percentage = has_percentage ? DatumGetFloat4(parameters[0]) : 0;

    /* As in "WHERE random() < 0.3", the lowest value selects every row and the highest selects none. */
    if (percentage > 0 && percentage < 100 &&
        (leading_bits == 0 || leading_bits == UINT64_MAX >> SHARED_BITS_SHIFT))
        parameters[0] = Float4GetDatum(leading_bits == 0 ? 100 : 0);
    method->begin_original(scan, parameters, parameter_count, leading_bits);
}

void control_table_sample(SampleScanState *scan)
{
    if (scan->repeatable)
        return;

    ControlledMethod *method = MemoryContextAlloc(scan->ss.ps.state->es_query_cxt, sizeof *method);

    *method = (ControlledMethod){*scan->tsmroutine, scan->tsmroutine->BeginSampleScan};
    method->routine.BeginSampleScan = begin_controlled_sample;
    scan->tsmroutine = &method->routine;
}
