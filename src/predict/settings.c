#include "predict/settings.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "machine/machine.h"

enum { USUAL_SLOTS = 4, MOST_SLOTS = 256, MOST_CHECKPOINTS = 1 << 16 };
static const int64_t usual_lazy_from = (int64_t)4 << 30;

typedef enum action {
    // These take no value.
    SET,
    CLEAR,
    ALL_EXPERTS,
    UNCOUNTED_SWITCH,
    // These take one.
    NUMBER,
    LAYERS,
    ON_OR_OFF,
    CACHE_TYPE,
    LOAD_MODE,
    LAZY_MODE,
    OVERRIDE,
    UNCOUNTED
} action;

typedef struct flag {
    const char *names[3]; // the long one first
    action action;
    bool is_servers; // llama-bench has no such flag
    size_t offset;
    int64_t least, most;
} flag;

#define AT(member) .offset = offsetof(tm_settings, member)
// clang-format off
static const flag flags[] = {
    {{"--server"}, SET, AT(is_server), .is_servers = true},
    {{"--ctx-size", "-c"}, NUMBER, AT(context), 0, TM_MOST_TOKENS},
    {{"--parallel", "-np"}, NUMBER, AT(slots), TM_AUTOMATIC, MOST_SLOTS, .is_servers = true},
    {{"--batch-size", "-b"}, NUMBER, AT(batch), 1, TM_MOST_TOKENS},
    {{"--ubatch-size", "-ub"}, NUMBER, AT(micro_batch), 1, TM_MOST_TOKENS},
    {{"--threads", "-t"}, NUMBER, AT(threads[0]), TM_AUTOMATIC, TM_MAX_THREADS},
    {{"--threads-batch", "-tb"}, NUMBER, AT(threads[1]), TM_AUTOMATIC, TM_MAX_THREADS},
    {{"--flash-attn", "-fa"}, ON_OR_OFF, AT(flash_attention)},
    {{"--fit", "-fit"}, ON_OR_OFF, AT(fits_context), .is_servers = true},
    {{"--kv-unified", "-kvu"}, SET, AT(unified), .is_servers = true},
    {{"--no-kv-unified", "-no-kvu"}, CLEAR, AT(unified), .is_servers = true},
    {{"--swa-full"}, SET, AT(full_windows), .is_servers = true},
    {{"--cache-ram", "-cram"}, NUMBER, AT(cache_ram_mib), -1, INT32_MAX, .is_servers = true},
    {{"--ctx-checkpoints", "-ctxcp", "--swa-checkpoints"}, NUMBER, AT(checkpoints), 0, MOST_CHECKPOINTS,
     .is_servers = true},
    {{"--cache-type-k", "-ctk"}, CACHE_TYPE, AT(key_type)},
    {{"--cache-type-v", "-ctv"}, CACHE_TYPE, AT(value_type)},
    {{"--n-gpu-layers", "-ngl", "--gpu-layers"}, LAYERS, AT(gpu_layers), TM_AUTOMATIC, INT32_MAX},
    {{"--n-cpu-moe", "-ncmoe"}, NUMBER, AT(cpu_expert_layers), 0, INT32_MAX},
    {{"--cpu-moe", "-cmoe"}, .action = ALL_EXPERTS},
    {{"--override-tensor", "-ot"}, .action = OVERRIDE},
    {{"--load-mode", "-lm"}, .action = LOAD_MODE},
    {{"--lazy-mode", "-lzm"}, .action = LAZY_MODE},
    {{"--no-mmap"}, CLEAR, AT(maps_file)},
    {{"--mlock"}, SET, AT(locks_file)},
    {{"--no-repack", "-nr"}, CLEAR, AT(repacks)},
    {{"--no-kv-offload", "-nkvo"}, .action = UNCOUNTED_SWITCH},
    {{"--no-op-offload"}, .action = UNCOUNTED_SWITCH},
    {{"--embedding", "--embeddings"}, .action = UNCOUNTED_SWITCH},
    {{"--spec-draft-model", "-md", "--model-draft"}, .action = UNCOUNTED},
    {{"--spec-draft-hf", "-hfd", "--hf-repo-draft"}, .action = UNCOUNTED},
    {{"--spec-type"}, .action = UNCOUNTED},
    {{"--mmproj", "-mm", "--mmproj-url"}, .action = UNCOUNTED},
    {{"--lora", "--lora-scaled"}, .action = UNCOUNTED},
    {{"--rpc"}, .action = UNCOUNTED},
    {{"--device", "-dev"}, .action = UNCOUNTED},
    {{"--tensor-split", "-ts"}, .action = UNCOUNTED},
    {{"--split-mode", "-sm"}, .action = UNCOUNTED},
    {{"--n-cpu-ffn", "-ncffn"}, .action = UNCOUNTED},
    {{"--moe-cache-mib"}, .action = UNCOUNTED},
    {{"--kv-unified-per-slot"}, .action = UNCOUNTED},
    {{"--fit-target", "-fitt"}, .action = UNCOUNTED},
    {{"--fit-ctx", "-fitc"}, .action = UNCOUNTED},
    {{"--override-kv"}, .action = UNCOUNTED}};
// clang-format on

tunemul_status tm_cache_type_parse(const char *name, tunemul_type *type) {
    static const tunemul_type types[] = {TUNEMUL_F16,  TUNEMUL_F32,    TUNEMUL_BF16,   TUNEMUL_Q8_0,
                                         TUNEMUL_Q4_0, TUNEMUL_Q4_1,   TUNEMUL_IQ4_NL, TUNEMUL_Q5_0,
                                         TUNEMUL_Q5_1, TUNEMUL_F8_E4M3};
    char known[128] = "";
    for (size_t i = 0; i < TM_COUNT(types); i++) {
        *type = types[i];
        if (!name || tm_strcasecmp(name, tunemul_type_name(*type)) == 0) return TUNEMUL_OK;
        tm_append_item(known, sizeof known, tunemul_type_name(*type));
    }
    return TM_FAIL(TUNEMUL_INVALID, "llama.cpp has no cache of type '%s'; use one of %s", name,
                   known);
}

bool tm_is_flag(const char *word) {
    return word[0] == '-' && word[1] && !isdigit((unsigned char)word[1]) && word[1] != '.';
}

// Without any "=VALUE". llama.cpp reads an underscore in a long flag as a dash.
static const char *name_of(const char *word, char name[TM_NAME_BYTES]) {
    snprintf(name, TM_NAME_BYTES, "%.*s", (int)strcspn(word, "="), word);
    for (char *at = name; (at = strchr(at, '_'));) *at = '-';
    return name;
}

static const flag *flag_of(const char *word) {
    char name[TM_NAME_BYTES];
    name_of(word, name);
    for (const flag *each = flags; each < flags + TM_COUNT(flags); each++)
        for (size_t i = 0; i < TM_COUNT(each->names) && each->names[i]; i++)
            if (strcmp(name, each->names[i]) == 0) return each;
    return NULL;
}

tm_flag_facts tm_find_flag(const char *word) {
    const flag *found = flag_of(word);
    if (!found) return (tm_flag_facts){0};
    return (tm_flag_facts){found->names[0], found->action >= NUMBER && !strchr(word, '='),
                           found->is_servers};
}

static tunemul_status read_number(const flag *flag, const char *text, int64_t *number) {
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    if (end > text && !end[strspn(end, " \t\r")] && errno == 0 && *number >= flag->least &&
        *number <= flag->most)
        return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID, "'%s' is not a whole number from %" PRId64 " to %" PRId64 "%s",
                   text, flag->least, flag->most, flag->action == LAYERS ? ", auto or all" : "");
}

// Whether the list, whose words each end with a space, has this one.
static bool is_among(const char *word, const char *list) {
    for (const size_t length = strlen(word); *list; list = strchr(list, ' ') + 1)
        if (tm_strncasecmp(list, word, length) == 0 && list[length] == ' ') return true;
    return false;
}

static tunemul_status read_mode(const flag *flag, const char *text, tm_settings *settings) {
    const char *modes = flag->action == LOAD_MODE
                            ? "auto none mmap mlock mmap+mlock dio "
                            : "auto on off 1 0 -1 true false enabled disabled ";
    if (!is_among(text, modes))
        return TM_FAIL(TUNEMUL_INVALID, "'%s' is not %s", text,
                       flag->action == LOAD_MODE ? "auto, none, mmap, mlock, mmap+mlock or dio"
                                                 : "on, off or auto");
    const bool is_off = is_among(text, "off 0 false disabled ");
    if (flag->action == ON_OR_OFF) {
        *((bool *)settings + flag->offset) = !is_off;
    } else if (flag->action == LAZY_MODE) {
        settings->lazy_from = is_off ? INT64_MAX : is_among(text, "auto -1 ") ? usual_lazy_from : 0;
    } else {
        settings->maps_file = is_among(text, "auto mmap mmap+mlock ");
        settings->locks_file = is_among(text, "mlock mmap+mlock ");
    }
    return TUNEMUL_OK;
}

static tunemul_status apply(const flag *flag, const char *text, tm_settings *settings) {
    void *member = (char *)settings + flag->offset;
    settings->is_server |= flag->is_servers;
    switch (flag->action) {
    case SET:
    case CLEAR: *(bool *)member = flag->action == SET; break;
    case ALL_EXPERTS: settings->cpu_expert_layers = INT32_MAX; break;
    case LAYERS:
        if (!is_among(text, "auto all ")) return read_number(flag, text, member);
        settings->gpu_layers = is_among(text, "all ") ? INT32_MAX : TUNEMUL_LAYERS_THAT_FIT;
        break;
    case NUMBER: return read_number(flag, text, member);
    case CACHE_TYPE: return tm_cache_type_parse(text, member);
    case ON_OR_OFF:
    case LOAD_MODE:
    case LAZY_MODE: return read_mode(flag, text, settings);
    case OVERRIDE:
        if (settings->override_count == TM_MOST_OVERRIDES)
            return TM_FAIL(TUNEMUL_INVALID, "it is given over %d times", TM_MOST_OVERRIDES);
        settings->overrides[settings->override_count++] = text;
        break;
    case UNCOUNTED:
    case UNCOUNTED_SWITCH:
        tm_append_item(settings->uncounted, sizeof settings->uncounted, flag->names[0]);
    }
    return TUNEMUL_OK;
}

static bool is_about_loading(const flag *flag) {
    return flag->action == LOAD_MODE || flag->action == LAZY_MODE ||
           flag->offset == offsetof(tm_settings, maps_file) ||
           flag->offset == offsetof(tm_settings, locks_file);
}

static void keep_loading_words(const char *const *first, const char *const *last,
                               tm_settings *settings) {
    size_t count = 0;
    while (settings->loading[count]) count++;
    if (count + 2 >= TM_COUNT(settings->loading)) return;
    while (first <= last) settings->loading[count++] = *first++;
}

// Only names are kept of the flags that are not known, since a value may be a secret.
static tunemul_status read_flags(const char *const *words, tm_settings *settings) {
    for (; words && *words; words++) {
        char name[TM_NAME_BYTES];
        const flag *flag = flag_of(*words);
        if (!flag && tm_is_flag(*words)) {
            tm_append_item(settings->ignored, sizeof settings->ignored, name_of(*words, name));
            settings->is_server = true;
        }
        if (!flag) continue;
        const char *equals = strchr(*words, '='), *text = equals ? equals + 1 : "";
        if (flag->action < NUMBER && equals)
            return TM_FAIL(TUNEMUL_INVALID, "%s takes no value", flag->names[0]);
        const char *const *first = words;
        if (tm_find_flag(*words).takes_next_word) {
            const bool has_value = words[1] && !tm_is_flag(words[1]);
            if (!has_value && flag->action != ON_OR_OFF) // older releases had a bare -fa
                return TM_FAIL(TUNEMUL_INVALID, "%s needs a value", flag->names[0]);
            text = has_value ? *++words : "on";
        }
        if (apply(flag, text, settings) != TUNEMUL_OK)
            return TM_FAIL(TUNEMUL_INVALID, "%s: %s", flag->names[0], tunemul_last_error());
        if (is_about_loading(flag)) keep_loading_words(first, words, settings);
    }
    return TUNEMUL_OK;
}

static tunemul_status check_options(const tunemul_predict_options *options) {
    const int64_t lengths[] = {options->prompt, options->generated, options->depth,
                               options->context};
    for (size_t i = 0; i < TM_COUNT(lengths); i++)
        if (lengths[i] < 0 || lengths[i] > TM_MOST_TOKENS)
            return TM_FAIL(TUNEMUL_INVALID, "%" PRId64 " is not a count of tokens from 0 to %d",
                           lengths[i], TM_MOST_TOKENS);
    if (options->threads < 0 || options->threads > TM_MAX_THREADS)
        return TM_FAIL(TUNEMUL_INVALID, "threads must be from 0 to %d", TM_MAX_THREADS);
    if (options->gpu_layers < TUNEMUL_LAYERS_THAT_FIT || options->cpu_expert_layers < 0)
        return TM_FAIL(TUNEMUL_INVALID, "a count of layers is negative");
    return TUNEMUL_OK;
}

tunemul_status tm_settings_read(const tunemul_predict_options *options, tm_settings *settings) {
    TM_TRY(check_options(options));
    const bool usual = options->prompt == 0 && options->generated == 0;
    *settings = (tm_settings){.prompt = usual ? TM_USUAL_PROMPT : options->prompt,
                              .generated = usual ? TM_USUAL_GENERATED : options->generated,
                              .depth = options->depth,
                              .context = options->context ? options->context : TM_NOT_GIVEN,
                              .slots = TM_AUTOMATIC,
                              .batch = TM_USUAL_LOGICAL_BATCH,
                              .micro_batch = TM_USUAL_BATCH,
                              .threads = {options->threads, TM_NOT_GIVEN},
                              .gpu_layers = options->gpu_layers,
                              .cpu_expert_layers = options->cpu_expert_layers,
                              .cache_ram_mib = TM_NOT_GIVEN,
                              .checkpoints = TM_NOT_GIVEN,
                              .lazy_from = usual_lazy_from,
                              .flash_attention = true,
                              .repacks = true,
                              .maps_file = true,
                              .fits_context = true};
    TM_TRY(tm_cache_type_parse(options->key_type, &settings->key_type));
    TM_TRY(tm_cache_type_parse(options->value_type, &settings->value_type));
    TM_TRY(read_flags(options->flags, settings));
    if (settings->slots == 0) return TM_FAIL(TUNEMUL_INVALID, "--parallel: a server needs a slot");
    if (!settings->flash_attention && tunemul_block_values(settings->value_type) > 1)
        return TM_FAIL(TUNEMUL_INVALID, "llama.cpp needs flash attention for a quantized V cache");

    settings->is_server |= settings->context == 0;
    if (settings->slots == TM_AUTOMATIC) {
        settings->slots = settings->is_server ? USUAL_SLOTS : 1;
        settings->unified = settings->is_server;
    }
    settings->micro_batch = tm_min(settings->micro_batch, settings->batch);
    if (settings->threads[1] == TM_NOT_GIVEN) settings->threads[1] = settings->threads[0];
    for (int i = 0; i < 2; i++) settings->threads[i] = tm_max(settings->threads[i], 0);
    return TUNEMUL_OK;
}
