// predict --all: a row for each model of a repository.
#pragma once

#include "cli/options/subject.h"

// The subject starts as zeros, and needs closing whatever the status.
tunemul_status cli_predict_all(const cli_options *options, cli_subject *subject);
