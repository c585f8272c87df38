#include "cli/options/values.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "predict/settings.h"
#include "types/type.h"

enum { LARGEST_BATCH = 1 << 20, LONGEST_SIDE = INT32_MAX };

static const char *skip_spaces(const char *text) { return text + strspn(text, " \t"); }

// Takes digits and the spaces before them. A number that overflows is TM_TOO_LARGE.
static bool take_number(const char **text, int64_t *number) {
    const char *start = *text = skip_spaces(*text);
    for (*number = 0; isdigit((unsigned char)**text); ++*text)
        *number = tm_add(tm_mul(*number, 10), **text - '0');
    return *text != start;
}

tunemul_status cli_parse_number(const char *text, int64_t least, int64_t most, int64_t *number) {
    const char *rest = text;
    if (take_number(&rest, number) && *skip_spaces(rest) == '\0' && *number >= least &&
        *number <= most)
        return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID, "'%s' is not a whole number from %" PRId64 " to %" PRId64, text,
                   least, most);
}

tunemul_status cli_parse_count(const char *text, int64_t most, int64_t *count) {
    return cli_parse_number(text, 1, most, count);
}

tunemul_status cli_parse_seconds(const char *text, double *seconds) {
    char *end;
    *seconds = strtod(text, &end);
    if (tolower((unsigned char)*end) == 's') end++;
    if (*skip_spaces(end) == '\0' && *seconds > 0 && isfinite(*seconds)) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID, "'%s' is not a number of seconds above 0", text);
}

tunemul_status cli_parse_format(const char *text, cli_format *format) {
    static const char *const names[] = {
        [CLI_TABLE] = "table", [CLI_MARKDOWN] = "md", [CLI_CSV] = "csv", [CLI_JSON] = "json"};
    for (*format = CLI_TABLE; *format < TM_COUNT(names); ++*format)
        if (tm_strcasecmp(names[*format], text) == 0) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID, "unknown format '%s'; use table, md, csv or json", text);
}

static tunemul_status add_once(void *items, size_t *count, const void *item, size_t item_bytes) {
    for (size_t i = 0; i < *count; i++)
        if (memcmp((char *)items + i * item_bytes, item, item_bytes) == 0) return TUNEMUL_OK;
    if (*count == CLI_MAX_ITEMS)
        return TM_FAIL(TUNEMUL_INVALID, "the list has more than %d items", CLI_MAX_ITEMS);
    memcpy((char *)items + (*count)++ * item_bytes, item, item_bytes);
    return TUNEMUL_OK;
}

tunemul_status cli_add_types(const char *list, cli_options *options) {
    char name[TM_NAME_BYTES];
    while (tm_next_item(&list, name)) {
        const tm_type *type = tm_type_named(name);
        if (!type) return tm_type_parse(name, &type);
        TM_TRY(add_once(options->types, &options->type_count, &type->id, sizeof type->id));
    }
    return TUNEMUL_OK;
}

static bool take_times_sign(const char **text) {
    static const char *const signs[] = {"x", "X", "*", "\xc3\x97"};
    *text = skip_spaces(*text);
    for (size_t i = 0; i < TM_COUNT(signs); i++) {
        if (strncmp(*text, signs[i], strlen(signs[i])) != 0) continue;
        *text += strlen(signs[i]);
        return true;
    }
    return false;
}

tunemul_status cli_add_sides(const char *list, cli_options *options) {
    static const char separators[] = ", \t\r\n";
    while (*(list += strspn(list, separators)) != '\0') {
        const char *start = list;
        const int length = (int)strcspn(start, ",");
        cli_sides sides;
        if (!take_number(&list, &sides.n) || !take_times_sign(&list) ||
            !take_number(&list, &sides.k) || !strchr(separators, *list))
            return TM_FAIL(TUNEMUL_INVALID, "'%.*s' is not NxK, such as 4096x11008", length, start);
        if (sides.n > LONGEST_SIDE || sides.k > LONGEST_SIDE)
            return TM_FAIL(TUNEMUL_INVALID, "'%.*s' is too large", length, start);
        TM_TRY(add_once(options->sides, &options->side_count, &sides, sizeof sides));
    }
    return TUNEMUL_OK;
}

tunemul_status cli_add_batches(const char *list, cli_options *options) {
    char item[TM_NAME_BYTES];
    while (tm_next_item(&list, item)) {
        int64_t batch;
        TM_TRY(cli_parse_count(item, LARGEST_BATCH, &batch));
        TM_TRY(add_once(options->batches, &options->batch_count, &batch, sizeof batch));
    }
    return TUNEMUL_OK;
}

tunemul_status cli_add_probes(const char *list, int64_t *probes) {
    static const char *const names[] = {"cpu", "memory", "disk", "devices", "model"}; // by bit
    char name[TM_NAME_BYTES];
    while (tm_next_item(&list, name)) {
        size_t bit = 0;
        while (bit < TM_COUNT(names) && tm_strcasecmp(names[bit], name) != 0) bit++;
        if (bit == TM_COUNT(names))
            return TM_FAIL(TUNEMUL_INVALID,
                           "unknown probe '%s'; use cpu, memory, disk, devices or model", name);
        *probes |= 1 << bit;
    }
    return TUNEMUL_OK;
}

tunemul_status cli_set_plan_option(const char *name, const char *text, cli_plan_options *plan) {
    if (strcmp(name, "optimize") == 0) {
        plan->for_prompt = tm_strcasecmp(text, "prompt") == 0;
        if (plan->for_prompt || tm_strcasecmp(text, "generation") == 0) return TUNEMUL_OK;
        return TM_FAIL(TUNEMUL_INVALID, "unknown phase '%s'; use generation or prompt", text);
    }
    char *list = strcmp(name, "memory") == 0 ? plan->memory
                 : strcmp(name, "link") == 0 ? plan->links
                                             : plan->addresses;
    if (strlen(list) + strlen(", ") + strlen(text) >= CLI_LIST_BYTES)
        return TM_FAIL(TUNEMUL_INVALID, "the list is longer than %d bytes", CLI_LIST_BYTES);
    tm_append_item(list, CLI_LIST_BYTES, text);
    return TUNEMUL_OK;
}

tunemul_status cli_set_bench_flag(const char *name, const char *text, cli_bench_flags *flags) {
    if (tm_matches("cache-type-*", name)) {
        tunemul_type type;
        TM_TRY(tm_cache_type_parse(text, &type));
        *(tm_ends_with(name, "k") ? &flags->key_type : &flags->value_type) =
            tunemul_type_name(type);
        return TUNEMUL_OK;
    }
    char item[TM_NAME_BYTES], *list = strcmp(name, "n-prompt") == 0 ? flags->prompts
                                      : strcmp(name, "n-gen") == 0  ? flags->generations
                                                                    : flags->depths;
    while (tm_next_item(&text, item)) {
        int64_t tokens;
        TM_TRY(cli_parse_number(item, 0, TM_MOST_TOKENS, &tokens));
        const size_t used = strlen(list), room = sizeof flags->prompts - used;
        if ((size_t)snprintf(list + used, room, "%s%" PRId64, used ? "," : "", tokens) >= room)
            return TM_FAIL(TUNEMUL_INVALID, "the list is too long");
    }
    return TUNEMUL_OK;
}
