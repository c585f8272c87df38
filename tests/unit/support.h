// What every test program needs: a clean environment, assertions, contexts and files.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "api/context.h"
#include "base/process.h"

// Runs the tests, or those that match the program's argument, in an empty folder that is also
// their home, so that none can reach the user's store or depend on the user's settings.
#define RUN_TESTS(tests, argc, argv)                                                               \
    (enter_sandbox(argc, argv), leave_sandbox(cmocka_run_group_tests(tests, NULL, NULL)))
#define TEST(function) cmocka_unit_test_setup_teardown(function, begin_test, end_test)

void enter_sandbox(int argc, char **argv);
int leave_sandbox(int failures);
void clear_settings(void);
int begin_test(void **state);
int end_test(void **state);

// Whether $TUNEMUL_LONG_TESTS asks for more than CI has time for.
static inline bool long_tests(void) { return tm_setting(NULL, "TUNEMUL_LONG_TESTS") != NULL; }

// Names the case at hand. It is printed if the test fails or crashes before the next call.
void set_case(const char *format, ...) TM_PRINTF(1, 2);
void clear_case(void);

_Noreturn void fail_at(const char *file, int line, const char *format, ...) TM_PRINTF(3, 4);
#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)

// Unlike cmocka's assertions, static analysis knows that this one does not return.
#define REQUIRE(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))

#define ASSERT_OK(call) check_status(__FILE__, __LINE__, call, TUNEMUL_OK, "")
#define ASSERT_FAILS(call, status, cause) check_status(__FILE__, __LINE__, call, status, cause)
#define ASSERT_CONTAINS(text, part) check_contains(__FILE__, __LINE__, text, part)
#define ASSERT_NEAR(got, wanted, limit) check_near(__FILE__, __LINE__, got, wanted, limit)

void check_status(const char *file, int line, tunemul_status got, tunemul_status wanted,
                  const char *cause);
void check_contains(const char *file, int line, const char *text, const char *part);
void check_near(const char *file, int line, double got, double wanted, double limit);

// Sets `struct_size`, and has no store unless the options name one.
tunemul_context *open_context(tunemul_options options);
bool has_backend(const tunemul_context *context, const char *name);

// Parallel-fors on the calling thread.
void run_forwards(void *user, int workers, tunemul_task task, void *argument);
void run_backwards(void *user, int workers, tunemul_task task, void *argument);

// Zeroed, and never NULL.
void *allocate(int64_t count, size_t item_bytes);

// Makes the folders on the way.
void write_file(const char *path, const char *text);
char *read_file(const char *path);
bool file_exists(const char *path);
