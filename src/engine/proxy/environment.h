/* The environment variables that point a program at the proxy. */
#pragma once

#include "engine/proxy/server_pool.h"

/* Returns this process's original environment with those variables set, and without the variables that could
 * make libpq bypass the proxy. The caller owns the result. */
[[nodiscard]] GStrv environment_build(const ServerPool *pool, int port, const char *password);
