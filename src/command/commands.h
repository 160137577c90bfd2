/* The entry point of each command. `arguments` starts with the command's name, and the function may modify
 * it. */
#pragma once

#include "command/common/command.h"

typedef ExitStatus CommandMain(GStrv *arguments);
CommandMain scan_main, fix_main, check_main, replay_main, spec_main, stress_main;
CommandMain logs_main, locks_main, metrics_main, doctor_main;
