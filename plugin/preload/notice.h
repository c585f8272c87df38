// How `tunemul run` learns that the preloaded library reached llama.cpp.
#pragma once

// Names a file that the library removes when it finds itself in a llama.cpp.
#define TM_NOTICE_VARIABLE "TUNEMUL_RUN_NOTICE"
#define TM_NOTICE_PREFIX "tunemul-run-"

void tm_remove_notice(void);
