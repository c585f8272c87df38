#pragma once

#include <stdbool.h>

// A running total of the seconds for which a team of this process's threads was kept from running,
// by other processes or by a hypervisor. It stays 0 where the system does not say.
double tm_seconds_waited(int team);

// Starting threads makes them wait a little, which only a longer run can tell from other work.
static inline bool tm_was_busy(double seconds, double seconds_waited) {
    return seconds_waited > 0.5 && seconds_waited > 0.2 * seconds;
}
