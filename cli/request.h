// The flags that mean what they do in llama.cpp.
#pragma once

#include "base/status.h"

tunemul_predict_options cli_usual_request(void);

// `name` is the option's long one. The request keeps `text`.
tunemul_status cli_set_request(const char *name, const char *text,
                               tunemul_predict_options *request);
