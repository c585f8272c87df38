// The layer over the system. This runs on Windows too, and is its own child process.
#include <errno.h>
#include <stdlib.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/libraries.h"
#include "base/paths.h"
#include "base/process.h"
#include "base/replace.h"
#include "base/search.h"
#include "support.h"

#define FOREIGN "J\xc3\xbcrgen \xe6\xa8\xa1\xe5\x9e\x8b \xf0\x9f\xa6\x99"

enum { CHILD_BYTES = 96 << 20, FLOOD_LINES = 100000 };

static char self[TM_PATH_BYTES];

static int be_child(int count, char **words) {
    if (strcmp(words[0], "wait") == 0)
        for (const double end = tm_now() + 60; tm_now() < end;) {
        }
    if (strcmp(words[0], "flood") == 0) {
        volatile char *memory = allocate(CHILD_BYTES, 1);
        for (int i = 0; i < CHILD_BYTES; i += 1024) memory[i] = 1;
        for (int i = 0; i < FLOOD_LINES; i++) fputs("123456789\n", stdout);
        for (int i = 0; i < FLOOD_LINES / 10; i++) fputs("123456789\n", stderr);
        free((void *)memory);
    }
    for (int i = 1; i < count; i++) {
        const char *value = words[i][0] == '$' ? tm_variable(words[i] + 1) : words[i];
        printf("<%s>", value ? value : "unset");
    }
    return 7;
}

static void a_child_gets_its_words_and_variables_whole(void **state) {
    (void)state;
    REQUIRE(tm_set_variable("KEPT", FOREIGN) && tm_set_variable("GONE", "1") &&
            tm_set_variable("SET", "old"));
    const char *const foreign = FOREIGN;
    const char *const arguments[] = {self,        "--child", "echo", "",      "a \"b\" c",
                                     "c:\\x y\\", "\\\\\"",  "*",    foreign, "$KEPT",
                                     "$GONE",     "$SET",    NULL};
    const char *const variables[] = {"GONE", "SET", "SET=a=b", "KEP", NULL};
    tm_child_result result;
    ASSERT_OK(tm_child_run(&(tm_child){.arguments = arguments, .variables = variables}, &result));
    assert_string_equal(result.output, "<><a \"b\" c><c:\\x y\\><\\\\\"><*><" FOREIGN "><" FOREIGN
                                       "><unset><a=b>");
    assert_int_equal(result.exit_status, 7);
    tm_child_result_free(&result);
}

static void a_childs_output_and_memory_are_kept(void **state) {
    (void)state;
    tm_child_result result;
    ASSERT_OK(tm_child_run(
        &(tm_child){.arguments = (const char *const[]){self, "--child", "flood", NULL}}, &result));
    assert_int_equal(strlen(result.output), 10 * FLOOD_LINES);
    assert_int_equal(strlen(result.errors), FLOOD_LINES);
    assert_in_range(result.peak_bytes, CHILD_BYTES, 4 * CHILD_BYTES);
    tm_child_result_free(&result);
}

static bool refuse(void *user) {
    (void)user;
    return false;
}

static void a_child_can_be_stopped(void **state) {
    (void)state;
    const char *const arguments[] = {self, "--child", "wait", NULL};
    tm_child_result result;
    ASSERT_OK(tm_child_run(&(tm_child){.arguments = arguments, .most_seconds = 0.05}, &result));
    assert_true(result.timed_out && result.exit_status == 137);
    tm_child_result_free(&result);
    ASSERT_FAILS(tm_child_run(&(tm_child){.arguments = arguments, .goes_on = refuse}, &result),
                 TUNEMUL_INTERRUPTED, "interrupted");
    assert_int_equal(result.exit_status, 137);
    tm_child_result_free(&result);
    ASSERT_FAILS(
        tm_child_run(&(tm_child){.arguments = (const char *const[]){"no-such-program", NULL}},
                     &result),
        TUNEMUL_IO, "no-such-program");
}

static void programs_are_found_on_the_path(void **state) {
    (void)state;
    char folder[TM_PATH_BYTES], list[2 * TM_PATH_BYTES], found[TM_PATH_BYTES];
    memcpy(folder, self, sizeof self);
    tm_cut_base_name(folder);
    write_file("test_system" TM_PROGRAM_SUFFIX "/a folder is no program", "");
    snprintf(list, sizeof list, "absent" TM_PATH_LIST_SEPARATOR TM_PATH_LIST_SEPARATOR "%s",
             folder);
    REQUIRE(tm_set_variable("PATH", list) && tm_find_program("test_system", found));
    assert_true(tm_is_same_file(found, self) && !tm_is_same_file(found, folder));
}

static void note_name(const char *name, void *list) { tm_append_item(list, TM_PATH_BYTES, name); }

static void files_have_any_name(void **state) {
    (void)state;
    const char *path = FOREIGN "/" FOREIGN;
    write_file(path, "old");
    assert_true(!tm_file_open(path, TM_FILE_CREATE) && errno == EEXIST);
    assert_true(!tm_file_exists("absent/file") && errno == ENOENT);
    REQUIRE(tm_replace_file(path, FOREIGN "/draft",
                            "a\r\n\x1a"
                            "ab",
                            6));
    tm_file_facts facts;
    assert_true(tm_file_describe(path, &facts) && facts.is_regular && facts.bytes == 6);
    assert_true(tm_file_describe(FOREIGN "/", &facts) && facts.is_folder && !facts.is_regular);
    assert_true(tm_file_holds(path, "ab") && !tm_file_holds(path, "abc") &&
                !tm_file_holds(FOREIGN, "a"));
    char real[TM_PATH_BYTES], names[TM_PATH_BYTES] = "";
    assert_true(tm_real_path(FOREIGN "/../" FOREIGN "/" FOREIGN, real) &&
                tm_ends_with(real, "/" FOREIGN "/" FOREIGN) && !strstr(real, ".."));
    REQUIRE(tm_folder_visit(FOREIGN, note_name, names));
    assert_string_equal(names, FOREIGN);
    assert_true(tm_file_is_writable(path) && tm_file_remove(path) && !tm_file_exists(path));
}

static void a_library_is_searched_with_those_that_it_needs(void **state) {
    (void)state;
    char path[TM_PATH_BYTES];
    assert_true(tm_library_path(self, path) && tm_is_same_file(path, self));
    void *program = tm_library_around(self);
    assert_true(tm_library_find(program, "_assert_true") && !tm_library_find(program, "absent"));
    assert_null(tm_library_open("./" TM_LIBRARY("absent")));
    ASSERT_CONTAINS(tunemul_last_error(), "absent");
}

static void patterns_and_case(void **state) {
    (void)state;
    assert_true(tm_matches("*.ssm_[ad].*", "blk.1.ssm_dt.ssm_d.") &&
                tm_matches("blk.[0-9]*", "blk.7") && tm_matches("**", ""));
    assert_false(tm_matches("*.ssm_[ad]", "blk.1.ssm_dt") || tm_matches("blk.[0-9]*", "blk.") ||
                 tm_matches("blk.[0-9]*", "blk.-") || tm_matches("", "a"));
    assert_true(tm_strcasecmp("Q4_K", "q4_k") == 0 && tm_strcasecmp("q4", "Q4_k") < 0 &&
                tm_strncasecmp("HF:a", "hf:b", 3) == 0);
    assert_string_equal(tm_strcasestr("GeForce RTX 4090", "rtx"), "RTX 4090");
    assert_null(tm_strcasestr("RT", "rtx"));
}

int main(int count, char **arguments) {
    arguments = tm_program_start(&count, arguments);
    if (count > 2 && strcmp(arguments[1], "--child") == 0)
        return be_child(count - 2, arguments + 2);
    if (!tm_program_path(self)) return EXIT_FAILURE;
    const struct CMUnitTest tests[] = {
        TEST(a_child_gets_its_words_and_variables_whole),
        TEST(a_childs_output_and_memory_are_kept),
        TEST(a_child_can_be_stopped),
        TEST(programs_are_found_on_the_path),
        TEST(files_have_any_name),
        TEST(a_library_is_searched_with_those_that_it_needs),
        TEST(patterns_and_case),
    };
    return RUN_TESTS(tests, count, arguments);
}
