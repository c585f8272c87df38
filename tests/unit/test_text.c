// What the library writes stays the same in any locale, and holds nothing that a terminal acts on.
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "profiler/format/profile.h"
#include "support_tuning.h"

static const tunemul_shape shape = {TUNEMUL_Q8_0, 64, 64};

// A machine need have no locale but C's, so this makes one whose numbers have another point.
static void use_decimal_point(const char *name, const char *bytes, const char *half) {
    char text[512];
    snprintf(text, sizeof text,
             "<code_set_name> UTF-8\n<escape_char> /\n<mb_cur_min> 1\n<mb_cur_max> "
             "2\nCHARMAP\n<U066B> %s\n"
             "END CHARMAP\n",
             bytes);
    write_file("charmap", text);
    write_file("source", "LC_NUMERIC\ndecimal_point \"<U066B>\"\nthousands_sep \"\"\ngrouping -1\n"
                         "END LC_NUMERIC\n");
    snprintf(text, sizeof text, "localedef -c --quiet -f ./charmap -i ./source ./%s", name);
    REQUIRE(system(text) >= 0); // NOLINT(cert-env33-c): it warns of the missing categories
    setenv("LOCPATH", ".", 1);
    REQUIRE(setlocale(LC_NUMERIC, name));
    snprintf(text, sizeof text, "%.1f", 0.5);
    assert_string_equal(text, half);
}

static void collect_prediction(const tunemul_profile *profile, const char *model) {
    const tunemul_predict_options options = {.struct_size = sizeof options,
                                             .warning = collect_message};
    tunemul_prediction prediction = {.struct_size = sizeof prediction};
    ASSERT_OK(tunemul_predict(profile, model, &options, &prediction));
}

// A store and a profile that were written and read again, and messages with numbers in them.
static char *write_everything(void) {
    remove(STORE);
    tunemul_context *context = open_tuner(STORE);
    const char *usual = tunemul_select(context, shape, 2);
    store_times(context, shape, &(stored_times){usual, {0.25, 1.5}, {0.25, 2.5}, 0.125}, 1);
    ASSERT_OK(tm_tuner_load(&context->tuner));
    ASSERT_NEAR(estimated_total(context, shape, 2, usual), 1.75, 0);
    write_file("other.json", "{\"format\": \"tunemul-store\", \"version\": 1, \"machines\": "
                             "[{\"threads\": 1.5, \"shapes\": []}]}");
    ASSERT_FAILS(tunemul_validate_store(context, "other.json", collect_message, NULL),
                 TUNEMUL_STALE, "");
    ASSERT_CONTAINS(messages, "threads is 1.5 in");
    tm_log(&context->tuner.logger, TUNEMUL_LOG_WARNING, "%g", 0.75);
    tm_set_error("%g", 0.875);
    collect_message(NULL, tunemul_last_error());
    tunemul_destroy(context);

    tunemul_profile *profile = NULL;
    char *store = read_file(STORE), *json, *all;
    ASSERT_OK(tm_profile_load(TEST_DATA "/profile-version-1.json", &profile));
    ASSERT_OK(tunemul_profile_serialize(profile, &json));
    profile->nodes[0].memory.available_bytes = 1 << 30;
    collect_prediction(profile, "llama-7b:q4_0");
    ASSERT_CONTAINS(messages, "GiB of weights");
    REQUIRE(asprintf(&all, "%s%s%s", messages, store, json) > 0);
    tunemul_profile_free(profile);
    free(store);
    free(json);
    return all;
}

static void numbers_are_the_same_in_any_locale(void **state) {
    (void)state;
    // German's comma, and Pashto's separator of two bytes.
    static const char *const locales[][3] = {{"comma", "/x2c", "0,5"},
                                             {"wide", "/xd9/xab", "0\u066b5"}};
    char *expected = write_everything();
    for (size_t i = 0; i < TM_COUNT(locales); i++) {
        use_decimal_point(locales[i][0], locales[i][1], locales[i][2]);
        char *written = write_everything(), half[8];
        snprintf(half, sizeof half, "%.1f", 0.5);
        setlocale(LC_NUMERIC, "C");
        assert_string_equal(half, locales[i][2]); // the program keeps its own
        assert_string_equal(written, expected);
        free(written);
    }
    free(expected);
}

static void names_from_files_stay_text_in_messages(void **state) {
    (void)state;
    write_file(STORE,
               "{\"format\": \"tunemul-store\", \"version\": 1, \"machines\": [{\"shapes\": [{"
               "\"type\": \"f16\", \"n\": 1, \"k\": 1, \"max_batch\": 1, \"strategies\": [], "
               "\"effort\": \"\\u001b[2J\\u009b\\u202e\\u200f\\n\\u00e9\"}]}]}");
    tunemul_context *context = open_tuner(STORE);
    ASSERT_CONTAINS(messages, "'?[2J????\u00e9'");
    ASSERT_FAILS(tunemul_validate_store(context, NULL, NULL, NULL), TUNEMUL_DAMAGED,
                 "'?[2J????\u00e9'");
    tunemul_destroy(context);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(numbers_are_the_same_in_any_locale),
        TEST(names_from_files_stay_text_in_messages),
    };
    return RUN_TESTS(tests, argc, argv);
}
