/* Recognizes the ORM or query builder of a program. */
#pragma once

#include "engine/fix/workload.h"

/* Returns its static name as data/fix/orms.txt has it, or nullptr. The evidence is the program's command, the
 * source files that the command and the statements' frames name, package.json, and the statements' text. */
const char *orm_detect(const Workload *workload, const ActorCode *code);
