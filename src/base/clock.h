#pragma once

// Seconds on a clock that never steps back. A signal handler may ask.
double tm_now(void);
