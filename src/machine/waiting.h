#pragma once

// A running total of the seconds for which a team of this process's threads was kept from running,
// by other processes or by a hypervisor. It stays 0 where the system does not say.
double tm_seconds_waited(int team);
