#include "base/log.h"

#include <stdarg.h>

#include "base/process.h"
#include "base/text.h"

tm_logger tm_logger_make(tunemul_log write, void *user) {
    static const struct {
        const char *name;
        int level;
    } levels[] = {{"off", 0},
                  {"0", 0},
                  {"warning", TUNEMUL_LOG_WARNING},
                  {"info", TUNEMUL_LOG_INFO},
                  {"1", TUNEMUL_LOG_INFO},
                  {"debug", TUNEMUL_LOG_DEBUG},
                  {"2", TUNEMUL_LOG_DEBUG}};
    tm_logger logger = {write, user, TUNEMUL_LOG_WARNING};
    const char *wanted = tm_setting(NULL, "TUNEMUL_LOG");
    if (!wanted) return logger;
    for (size_t i = 0; i < TM_COUNT(levels); i++) {
        if (tm_strcasecmp(wanted, levels[i].name) == 0) {
            logger.level = levels[i].level;
            return logger;
        }
    }
    tm_log(&logger, TUNEMUL_LOG_WARNING, "TUNEMUL_LOG is '%s'; use off, warning, info or debug",
           wanted);
    return logger;
}

void tm_log(const tm_logger *logger, tunemul_log_level level, const char *format, ...) {
    if (!logger->write || (int)level > logger->level) return;
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    tm_format_message(message, sizeof message, format, arguments);
    va_end(arguments);
    logger->write(logger->user, level, message);
}
