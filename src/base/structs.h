// Reading and writing the public structs that start with `struct_size`, whichever release's header
// the caller was built with.
#pragma once

#include "base/status.h"

typedef struct tm_struct {
    const char *name;
    size_t first_size; // in the release that brought it, without any padding at the end
    size_t size;       // in this release
} tm_struct;

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses,bugprone-sizeof-expression): a type, and any member
#define TM_FIRST_ENDED_WITH(type, member)                                                          \
    type: (tm_struct){#type, offsetof(type, member) + sizeof((type *)0)->member, sizeof(type)}
// NOLINTEND(bugprone-macro-parentheses,bugprone-sizeof-expression)

// A row never changes, since released programs pass that size.
#define TM_STRUCT_OF(object)                                                                       \
    _Generic((object),                                                                             \
             TM_FIRST_ENDED_WITH(tunemul_options, user),                                           \
             TM_FIRST_ENDED_WITH(tunemul_product, packed),                                         \
             TM_FIRST_ENDED_WITH(tunemul_strategy, user),                                          \
             TM_FIRST_ENDED_WITH(tunemul_tune_options, user),                                      \
             TM_FIRST_ENDED_WITH(tunemul_probe_options, user),                                     \
             TM_FIRST_ENDED_WITH(tunemul_predict_options, user),                                   \
             TM_FIRST_ENDED_WITH(tunemul_prediction, rough),                                       \
             TM_FIRST_ENDED_WITH(tunemul_plan_options, links))
// clang-format on

// Fails unless `given` has a size that some release, earlier or later, may give this struct.
tunemul_status tm_check_struct(tm_struct kind, const void *given);

// Makes a whole struct of this release, with its size. Fields that the caller lacks become zero,
// and those that this release lacks must be.
tunemul_status tm_read_struct(tm_struct kind, void *copy, const void *given);

// Sets the fields that both sides have, but for `struct_size`. `given` must have been checked.
void tm_write_struct(tm_struct kind, void *given, const void *result);

#define TM_READ_STRUCT(copy, given) tm_read_struct(TM_STRUCT_OF(*(copy)), copy, given)
