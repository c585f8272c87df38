// Messages go to the caller's callback, or nowhere.
#pragma once

#include "base/status.h"

typedef struct tm_logger {
    tunemul_log write; // may be NULL
    void *user;
    int level; // the most detailed one that is passed on; 0 for none
} tm_logger;

// Takes the level from $TUNEMUL_LOG.
tm_logger tm_logger_make(tunemul_log write, void *user);

void tm_log(const tm_logger *logger, tunemul_log_level level, const char *format, ...)
    TM_PRINTF(3, 4);
