// The input is a store. It is read, validated, shown, added to, and read again.
#include <stdlib.h>

#include "api/context.h"
#include "cli/output/choice_tables.h"
#include "cli/output/page/curves.h"
#include "cli/output/page/html.h"
#include "support.h"
#include "tune/comparisons.h"

// Strategies and a fingerprint that are the same on any machine, so that an input is too.
static tunemul_context *open_context(const char *path) {
    const tunemul_options options = {.struct_size = sizeof options,
                                     .threads = 2,
                                     .store = "",
                                     .backends = "cpu",
                                     .isa = "generic"};
    tunemul_context *context;
    REQUIRE(succeeded(tunemul_create(&options, &context)));
    tm_tuner *tuner = &context->tuner;
    TM_SET_TEXT(tuner->store, path);
    TM_SET_TEXT(tuner->machine.topology.cpu, "any");
    json_decref(tuner->fingerprint);
    tuner->fingerprint = json_pack("{ss s{ss}}", "cpu", "any", "backends", "cpu", "any");
    return context;
}

static void use_shape(const tunemul_context *context, tunemul_shape shape) {
    for (int64_t batch = 1; batch < INT32_MAX; batch *= 23) {
        double us[TUNEMUL_STAGES];
        REQUIRE(tunemul_select(context, shape, batch));
        if (succeeded(tunemul_estimate(context, shape, batch, NULL, us)))
            REQUIRE(tm_stages_total(us) >= 0);
    }
    static const cli_options options;
    json_t *document = cli_describe_tuner(&context->tuner, &(cli_shapes){&shape, 1}, &options);
    cli_print_choices(document, &options);
    cli_print_changes(document, options.format);
    json_decref(document);
    if (!page_has_curves(&context->tuner.selector, shape)) return;
    page_begin("");
    page_curves(&context->tuner.selector, shape);
    free(page_end());
}

static void use_comparisons(const tm_tuner *tuner) {
    tm_comparisons list = {0};
    REQUIRE(succeeded(tm_comparisons_load(tuner->store, &tuner->machine, "any", &list)));
    for (size_t i = 0; i < list.count; i++) {
        const tm_comparison *found = tm_comparisons_find(&list, list.items[i].shape);
        REQUIRE(found);
        REQUIRE(!tm_comparison_favours_weights(found) || tm_comparison_allows_weights(found));
        tm_comparison_favours_batch(found, 3);
    }
    const tm_comparison added = {{TUNEMUL_F16, 8, 8}, {{1, 1, 1}}, 1};
    succeeded(tm_comparison_save(tuner->store, &tuner->machine, "any", &added));
    free(list.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    static tunemul_context *context;
    const char *path = write_input(data, bytes);
    if (!context) context = open_context(path);
    tm_tuner *tuner = &context->tuner;
    const tunemul_status status = tunemul_validate_store(context, NULL, check_message, NULL);
    if (!succeeded(status) && status != TUNEMUL_STALE) return 0;

    REQUIRE(succeeded(tm_tuner_borrow(tuner)));
    succeeded(tm_context_wake_measured(context, true));
    const tm_timings_list *before = &tuner->timings;
    for (size_t i = 0; i < before->count; i++) use_shape(context, before->items[i].shape);
    use_comparisons(tuner);

    if (before->count > 0) succeeded(tm_store_save(path, tuner->fingerprint, before->items, NULL));
    tm_timings_list after = {0};
    json_t *document;
    REQUIRE(succeeded(tm_store_open(path, &document)));
    REQUIRE(succeeded(tm_store_timings(document, tuner->fingerprint, true, &after)));
    json_decref(document);
    REQUIRE(after.count == before->count);
    tm_timings_list_free(&after);
    return 0;
}
