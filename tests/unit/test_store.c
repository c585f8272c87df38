// The store's file: its format, its validation, and never losing what it holds.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support_tuning.h"
#include "tune/comparisons.h"
#include "tune/store_format.h"

#define VERSION_1 TEST_DATA "/store-version-1.json"

static const tunemul_shape shape = {TUNEMUL_Q4_K, 2048, 5632}, small = {TUNEMUL_F32, 8, 8};
static const tunemul_tune_options briefly = {.max_batch = 1, .passes = 1};
static mock example = {.name = "example"};

static tunemul_context *open_example(void) {
    tunemul_context *context = open_tuner(STORE);
    register_mock(context, &example);
    return context;
}

static json_t *first_machine(const json_t *document) {
    return json_array_get(json_object_get(document, "machines"), 0);
}

// Makes STORE the version 1 file as if this machine had written it, with one value to a line.
static void adopt_version_1(void) {
    tunemul_context *context = open_tuner("");
    json_t *document = json_load_file(VERSION_1, 0, NULL);
    REQUIRE(json_object_update(first_machine(document), context->tuner.fingerprint) == 0);
    REQUIRE(json_dump_file(document, STORE, JSON_INDENT(1) | JSON_REAL_PRECISION(6)) == 0);
    json_decref(document);
    tunemul_destroy(context);
}

static void replace_all(const char *old, const char *new) {
    char *text = read_file(STORE);
    ASSERT_CONTAINS(text, old);
    FILE *file = fopen(STORE, "we");
    REQUIRE(file);
    const char *rest = text;
    for (const char *found; (found = strstr(rest, old)); rest = found + strlen(old))
        fprintf(file, "%.*s%s", (int)(found - rest), rest, new);
    fputs(rest, file);
    fclose(file);
    free(text);
}

static void assert_example_is_used(void) {
    tunemul_context *context = open_example();
    assert_string_equal(messages, "");
    ASSERT_OK(tunemul_validate_store(context, NULL, NULL, NULL));
    ASSERT_NEAR(estimated_total(context, shape, 3, "example"), 4.5 + 435.25, 1e-9);
    tunemul_destroy(context);
}

// Never edit that file: it stands for the stores that users have.
static void version_1_always_opens(void **state) {
    (void)state;
    json_t *document;
    ASSERT_OK(tm_store_open(VERSION_1, &document));
    tm_timings_list list = {0};
    ASSERT_OK(tm_store_timings(document, first_machine(document), false, &list));
    REQUIRE(list.count == 2);
    const json_t *shapes = json_object_get(first_machine(document), "shapes");
    for (size_t i = 0; i < list.count; i++) {
        json_t *written = tm_timings_to_json(&list.items[i]);
        assert_true(json_equal(written, json_array_get(shapes, i)));
        json_decref(written);
    }
    tm_timings_list_free(&list);
    json_decref(document);
    adopt_version_1();
    assert_example_is_used();
}

static void editors_and_later_releases_may_add_to_it(void **state) {
    (void)state;
    static const char *const edits[][2] = {
        {"{\n \"format\"", "\xef\xbb\xbf{\n \"format\""},
        {"\n", "\r\n"},
        {"520.0", "520"},
        {"\"f16\"", "\"q9_Z\""},
        {"\"version\"", "\"comment\": [1], \"version\""},
        {"\"isa\"", "\"owner\": \"me\", \"isa\""},
        {"\"effort\"", "\"model\": null, \"effort\""},
        {"\"rejected\"", "\"joules\": 2, \"rejected\""},
        {"\"mode\"", "\"device\": 0, \"mode\""},
        {"\"noise\"", "\"passes\": {}, \"noise\""},
    };
    adopt_version_1();
    for (size_t i = 0; i < TM_COUNT(edits); i++) {
        set_case("%s", edits[i][1]);
        replace_all(edits[i][0], edits[i][1]);
        assert_example_is_used();
    }
    tunemul_context *context = open_example();
    store_times(context, small, NULL, 0);
    tunemul_destroy(context);
    assert_example_is_used();
    char *text = read_file(STORE);
    ASSERT_CONTAINS(text, "q9_Z");
    ASSERT_CONTAINS(text, "comment");
    ASSERT_CONTAINS(text, "joules");
    free(text);
    clear_case();
}

static void the_order_of_keys_does_not_matter(void **state) {
    (void)state;
    adopt_version_1();
    json_t *document = json_load_file(STORE, 0, NULL);
    REQUIRE(json_dump_file(document, STORE, JSON_SORT_KEYS | JSON_COMPACT) == 0);
    json_decref(document);
    assert_example_is_used();
}

static void of_a_shape_that_stands_twice_the_later_counts(void **state) {
    (void)state;
    adopt_version_1();
    json_t *document = json_load_file(STORE, 0, NULL);
    json_t *shapes = json_object_get(first_machine(document), "shapes");
    json_t *earlier = json_copy(json_array_get(shapes, 0));
    json_object_set_new(earlier, "strategies", json_array());
    json_array_insert_new(shapes, 0, earlier);
    REQUIRE(json_dump_file(document, STORE, 0) == 0);
    json_decref(document);
    assert_example_is_used();
}

static void comparisons_that_are_no_list_are_left_alone(void **state) {
    (void)state;
    adopt_version_1();
    replace_all("\"version\"", "\"hosts\": \"mine\", \"version\"");
    assert_example_is_used();
    ASSERT_FAILS(
        tm_comparison_save(STORE, &(tm_machine){0}, "host", &(tm_comparison){.shape = small}),
        TUNEMUL_DAMAGED, "its hosts are no list");
}

static void assert_refused(tunemul_status status, const char *cause) {
    char *before = read_file(STORE);
    tunemul_context *context = open_example();
    ASSERT_CONTAINS(messages, cause);
    double us[TUNEMUL_STAGES];
    ASSERT_FAILS(tunemul_estimate(context, shape, 1, "example", us), TUNEMUL_UNTUNED, "example");
    ASSERT_CONTAINS(tunemul_select(context, shape, 1), "cpu/");
    ASSERT_FAILS(tunemul_validate_store(context, NULL, NULL, NULL), status, STORE);
    ASSERT_FAILS(tune(context, small, briefly), status, cause);
    char *after = read_file(STORE);
    assert_string_equal(after, before);
    free(before);
    free(after);
    tunemul_destroy(context);
}

static void a_damaged_store_is_reported_and_left_alone(void **state) {
    (void)state;
    static const char *const edits[][3] = {
        {"]\n}", "", "line"},
        {"tunemul-store", "other", "format"},
        {"\"version\": 1", "\"version\": \"1\"", "version"},
        {"\"machines\"", "\"hosts\"", "machines"},
        {"\"shapes\"", "\"forms\"", "no list of shapes"},
        {"5632", "5633", "multiple of 256"},
        {"2048", "-1", "negative"},
        {"\"quick\"", "\"hasty\"", "shape 2: unknown effort 'hasty'"},
        {"\"max_batch\": 4", "\"max_batch\": 9999999999", "max_batch"},
        {"\"batch\": 2", "\"batch\": 1", "out of order"},
        {"\"batch\": 4", "\"batch\": 8", "out of order"},
        {"310.25", "-310.25", "-310.25"},
        {"310.25", "1e999", "line"},
        {"310.25", "\"fast\"", "a sample"},
        {"310.25", "310.25, 1", "a sample"},
        {"\"serial\"", "\"sideways\"", "sideways"},
        {"\"samples\": []", "\"samples\": 3", "samples"},
    };
    for (size_t i = 0; i < TM_COUNT(edits); i++) {
        set_case("%s in place of %s", edits[i][1], edits[i][0]);
        adopt_version_1();
        replace_all(edits[i][0], edits[i][1]);
        assert_refused(TUNEMUL_DAMAGED, edits[i][2]);
    }
    clear_case();
    write_file(STORE, "[]");
    assert_refused(TUNEMUL_DAMAGED, "damaged");
    write_file(STORE, "\xff\xfe{");
    assert_refused(TUNEMUL_DAMAGED, "UTF-16");
}

static void a_newer_store_is_reported_and_left_alone(void **state) {
    (void)state;
    write_file(STORE, "{\"format\": \"tunemul-store\", \"version\": 99, \"all\": \"different\"}");
    assert_refused(TUNEMUL_NEWER, "version 99");
}

static bool damage_store(void *user, size_t index, int64_t batch, double fraction_done) {
    (void)user, (void)index, (void)batch, (void)fraction_done;
    write_file(STORE, "half a");
    return true;
}

static void damage_during_tuning_is_left_alone_too(void **state) {
    (void)state;
    tunemul_context *context = open_tuner(STORE);
    ASSERT_FAILS(
        tune(context, small, (tunemul_tune_options){.max_batch = 1, .progress = damage_store}),
        TUNEMUL_DAMAGED, STORE);
    assert_true(is_tuned(context, small));
    char *text = read_file(STORE);
    assert_string_equal(text, "half a");
    free(text);
    tunemul_destroy(context);
}

// Returns how many mismatches there were, and leaves them in `messages`.
static int count_mismatches(void) {
    tunemul_context *context = open_example();
    double us[TUNEMUL_STAGES];
    assert_int_not_equal(tunemul_estimate(context, shape, 1, "example", us), TUNEMUL_OK);
    ASSERT_FAILS(tunemul_validate_store(context, STORE, collect_message, NULL), TUNEMUL_STALE,
                 STORE);
    tunemul_destroy(context);
    int count = 0;
    for (const char *letter = messages; *letter; letter++) count += *letter == '\n';
    return count;
}

static void each_difference_of_machine_is_named(void **state) {
    (void)state;
    static const char *const keys[] = {"cpu", "isa", "threads", "backends", "kernel_revision"};
    for (size_t i = 0; i <= TM_COUNT(keys); i++) {
        const bool all = i == TM_COUNT(keys);
        adopt_version_1();
        json_t *document = json_load_file(STORE, 0, NULL);
        for (size_t key = 0; key < TM_COUNT(keys); key++)
            if (all || key == i)
                json_object_set_new(first_machine(document), keys[key], json_integer(777));
        REQUIRE(json_dump_file(document, STORE, 0) == 0);
        json_decref(document);
        assert_int_equal(count_mismatches(), all ? TM_COUNT(keys) : 1);
        char expected[64];
        snprintf(expected, sizeof expected, "%s is 777 in the store", keys[all ? 0 : i]);
        ASSERT_CONTAINS(messages, expected);
    }
}

static void each_difference_of_stage_is_named(void **state) {
    (void)state;
    static const char *const edits[][3] = {
        {"\"backend\": \"example\"", "\"backend\": \"gpu\"", "prepare stage is 'serial on gpu"},
        {"\"parallel\"", "\"serial\"", "compute stage is 'serial on example"},
        {"\"serial\"", "\"absent\"", "prepare stage is 'absent' in the store"},
        {"\"spin\"", "\"sleep\"", "compute stage is 'parallel on example, idle threads sleep'"},
        {"_of_n\": false", "_of_n\": true", "spin, independent of N' in the store"},
        {"\"name\": \"example\"", "\"name\": \"gone\"", "gone: there is no such strategy"},
    };
    for (size_t i = 0; i < TM_COUNT(edits); i++) {
        set_case("%s", edits[i][1]);
        adopt_version_1();
        replace_all(edits[i][0], edits[i][1]);
        assert_int_equal(count_mismatches(), 2);
        ASSERT_CONTAINS(messages, "q4_K 2048x5632");
        ASSERT_CONTAINS(messages, edits[i][2]);
    }
    clear_case();
}

static void machines_share_a_file_but_not_their_times(void **state) {
    (void)state;
    adopt_version_1();
    const tunemul_options options = {.threads = 2, .store = STORE, .backends = "cpu"};
    tunemul_context *other = open_context(options);
    ASSERT_FAILS(tunemul_validate_store(other, NULL, NULL, NULL), TUNEMUL_STALE, "threads is 1");
    store_times(other, small, NULL, 0);
    ASSERT_OK(tunemul_validate_store(other, NULL, NULL, NULL));
    tunemul_destroy(other);
    other = open_context(options);
    assert_true(is_tuned(other, small));
    tunemul_destroy(other);
    assert_int_equal(stored_batch(small), 0);
    assert_example_is_used();
}

enum { WRITERS = 3, SHAPES_EACH = 12 };

typedef struct writer {
    pthread_t thread;
    tunemul_context *context;
    int64_t k;
    bool failed;
} writer;

static void *save_and_read(void *argument) {
    writer *own = argument;
    for (int64_t n = 1; n <= SHAPES_EACH; n++) {
        const tm_timings timings = {.shape = {TUNEMUL_F32, n, own->k}, .max_batch = 1};
        own->failed |=
            tm_store_save(STORE, own->context->tuner.fingerprint, &timings, NULL) != TUNEMUL_OK;
        // Readers take no lock, so this would see a file that was half written.
        own->failed |= tunemul_validate_store(own->context, NULL, NULL, NULL) != TUNEMUL_OK;
    }
    return NULL;
}

static void writers_at_once_lose_nothing(void **state) {
    (void)state;
    writer writers[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        writers[i] = (writer){.context = open_tuner(STORE), .k = i + 1};
    for (int i = 0; i < WRITERS; i++)
        REQUIRE(pthread_create(&writers[i].thread, NULL, save_and_read, &writers[i]) == 0);
    for (int i = 0; i < WRITERS; i++) pthread_join(writers[i].thread, NULL);
    for (int i = 0; i < WRITERS; i++) {
        assert_false(writers[i].failed);
        tunemul_destroy(writers[i].context);
    }
    tunemul_context *reader = open_tuner(STORE);
    assert_int_equal(reader->tuner.timings.count, WRITERS * SHAPES_EACH);
    tunemul_destroy(reader);
}

static void saving_keeps_a_link_and_permissions(void **state) {
    (void)state;
    write_file("shared/real.json", "");
    write_file("shared/real.json.new", "left by a tuner that was killed");
    REQUIRE(chmod("shared/real.json", 0640) == 0 && symlink("shared/real.json", STORE) == 0);
    tunemul_context *context = open_tuner(STORE);
    store_times(context, small, NULL, 0);
    ASSERT_OK(tunemul_validate_store(context, "shared/real.json", NULL, NULL));
    struct stat about;
    REQUIRE(stat("shared/real.json", &about) == 0);
    assert_int_equal(about.st_mode & 0777, 0640);
    assert_false(file_exists("shared/real.json.new"));
    tunemul_destroy(context);
}

static void an_unusable_path_fails_before_any_measuring(void **state) {
    (void)state;
    write_file("folder/file", "");
    static const char *const paths[] = {"folder", "folder/file/store.json"};
    for (size_t i = 0; i < TM_COUNT(paths); i++) {
        tunemul_context *context = open_tuner(paths[i]);
        forget_runs(&example);
        register_mock(context, &example);
        ASSERT_FAILS(tune(context, small, briefly), TUNEMUL_IO, paths[i]);
        assert_int_equal(example.runs, 0);
        ASSERT_FAILS(tunemul_validate_store(context, "none", NULL, NULL), TUNEMUL_UNTUNED, "none");
        tunemul_destroy(context);
    }
}

static void assert_located(const char *given, const char *expected) {
    char path[TM_PATH_BYTES];
    ASSERT_OK(tm_store_locate(given, path));
    assert_string_equal(path, expected);
}

static void the_store_is_where_the_settings_say(void **state) {
    (void)state;
    tunemul_context *context;
    ASSERT_OK(tunemul_create(NULL, &context));
    assert_false(file_exists(".cache"));
    ASSERT_OK(tune(context, small, briefly));
    assert_true(file_exists(".cache/tunemul/store.json"));
    tunemul_destroy(context);

    unsetenv("HOME");
    assert_located(NULL, "");
    setenv("HOME", "/home", 1);
    setenv("XDG_CACHE_HOME", "relative", 1);
    setenv("TUNEMUL_STORE", "", 1);
    assert_located(NULL, "/home/.cache/tunemul/store.json");
    setenv("XDG_CACHE_HOME", "/cache", 1);
    assert_located(NULL, "/cache/tunemul/store.json");
    setenv("TUNEMUL_STORE", "variable.json", 1);
    assert_located(NULL, "variable.json");
    assert_located("option.json", "option.json");
    assert_located("", "");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(version_1_always_opens),
        TEST(editors_and_later_releases_may_add_to_it),
        TEST(the_order_of_keys_does_not_matter),
        TEST(of_a_shape_that_stands_twice_the_later_counts),
        TEST(comparisons_that_are_no_list_are_left_alone),
        TEST(a_damaged_store_is_reported_and_left_alone),
        TEST(a_newer_store_is_reported_and_left_alone),
        TEST(damage_during_tuning_is_left_alone_too),
        TEST(each_difference_of_machine_is_named),
        TEST(each_difference_of_stage_is_named),
        TEST(machines_share_a_file_but_not_their_times),
        TEST(writers_at_once_lose_nothing),
        TEST(saving_keeps_a_link_and_permissions),
        TEST(an_unusable_path_fails_before_any_measuring),
        TEST(the_store_is_where_the_settings_say),
    };
    return RUN_TESTS(tests, argc, argv);
}
