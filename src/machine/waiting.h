#pragma once

// The seconds that this process's threads have spent ready to run with no processor free, added
// up. 0 where the system does not say.
double tm_seconds_waited(void);
