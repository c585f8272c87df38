// What the fuzz targets share. Each reads one input, and hands the result to all that uses it.
#pragma once

#include "model/model.h"
#include "profiler/format/profile.h"

// libFuzzer's names. Each target defines the first, and support.c the second.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);
int LLVMFuzzerInitialize(int *count, char ***arguments);

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

// Requires of a message that a terminal would act on nothing in it. Standard output is held to that
// too.
void check_message(void *user, const char *message);

// Whether it is TUNEMUL_OK. A failure must not blame memory, and its message is checked.
bool succeeded(tunemul_status status);

// The path of a file that now holds these bytes. It is always the same one.
const char *write_input(const uint8_t *data, size_t bytes);

bool is_speed(double value);

// Predicts with a few sets of options, and checks the figures.
void predict(const tm_node *node, const tm_model *model);

// Opens the model and, if that succeeds, checks its shapes, selects for them and predicts.
void use_model(const char *name);
