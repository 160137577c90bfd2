/* The ActorDriver for SQL scripts. Each actor has one connection, which is kept from run to run. */
#pragma once

#include "engine/scheduler/actor_driver.h"

/* The sandbox must outlive the driver, and have an observer. The driver ignores actors that are programs. */
[[nodiscard]] ActorDriver *script_driver_new(Sandbox *sandbox);

/* Returns true while the backend of a script executes, so that the driver `base` has input to wait for. */
bool script_driver_is_executing(const ActorDriver *base);
