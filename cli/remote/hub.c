#include "cli/remote/hub.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/paths.h"
#include "cli/output/message.h"
#include "cli/remote/http.h"

enum { MOST_PAGES = 64, PAGE_BYTES = 8 << 20 };

static bool is_model(const char *path) {
    static const char *const companions[] = {"imatrix", "mmproj",  "mtp-",
                                             "dflash-", "eagle3-", "dspark-"};
    for (size_t i = 0; i < TM_COUNT(companions); i++)
        if (strstr(tm_base_name(path), companions[i])) return false;
    const bool is_shard = tm_matches("*-[0-9][0-9][0-9][0-9][0-9]-of-[0-9]*.gguf", path);
    return is_shard ? strstr(path, "-00001-of-") != NULL : tm_ends_with(path, ".gguf");
}

// As a whole word, so that F16 does not find BF16.
static bool has_tag(const char *path, const char *tag) {
    const size_t length = strlen(tag);
    for (const char *at = path; (at = tm_strcasestr(at, tag)); at++)
        if ((at == path || strchr("-./", at[-1])) && (at[length] == '.' || at[length] == '-'))
            return true;
    return false;
}

// Adds the page's paths, and leaves in `url` that of the next page, or nothing.
static tunemul_status read_page(char url[CLI_URL_BYTES], json_t *paths) {
    cli_http http;
    cli_range page = {.wanted = PAGE_BYTES, .data = cli_allocate(PAGE_BYTES), .is_whole = true};
    json_t *entries = NULL;
    tunemul_status status = cli_http_open(url, &http);
    if (status == TUNEMUL_OK) status = cli_http_fetch(&http, &page);
    if (status == TUNEMUL_OK) {
        status = tm_json_parse(page.data, (size_t)page.bytes, (tm_json_limits){PAGE_BYTES, 1 << 20},
                               0, &entries);
        if (status != TUNEMUL_OK || !json_is_array(entries))
            status = TM_FAIL(TUNEMUL_IO, "the server's answer is no list of files");
    }
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *type, *path;
        if (json_unpack(json_array_get(entries, i), "{ss ss}", "type", &type, "path", &path) == 0 &&
            strcmp(type, "file") == 0)
            json_array_append_new(paths, json_string(path));
    }
    if (status == TUNEMUL_OK) cli_http_next_page(&http, url);
    json_decref(entries);
    free(page.data);
    cli_http_close(&http);
    return status;
}

static tunemul_status read_paths(const cli_hub_name *hub, json_t *paths) {
    char url[CLI_URL_BYTES];
    cli_hub_url(hub, url);
    tunemul_status status = TUNEMUL_OK;
    for (int pages = 0; url[0] && status == TUNEMUL_OK; pages++)
        status = pages < MOST_PAGES ? read_page(url, paths)
                                    : TM_FAIL(TUNEMUL_IO, "its list of files does not end");
    if (status != TUNEMUL_OK)
        return TM_FAIL(status, "hf:%s: %s", hub->repository, tunemul_last_error());
    bool has_projector = false;
    for (size_t i = json_array_size(paths); i-- > 0;) {
        const char *path = json_string_value(json_array_get(paths, i));
        has_projector |= tm_matches("*mmproj*.gguf", path);
        if (!is_model(path)) json_array_remove(paths, i);
    }
    if (has_projector)
        cli_say("'llama-server -hf' also loads this repository's projector for pictures, which is "
                "not counted; --no-mmproj leaves it out");
    if (json_array_size(paths) > 0) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_IO,
                   "hf:%s has no model in GGUF; look for a repository that ends in -GGUF",
                   hub->repository);
}

static void name_file(const cli_hub_name *hub, const json_t *path, char name[TM_PATH_BYTES]) {
    snprintf(name, TM_PATH_BYTES, "hf:%s%s%s/%s", hub->repository, hub->revision[0] ? "@" : "",
             hub->revision, json_string_value(path));
}

tunemul_status cli_hub_list(const cli_hub_name *hub, json_t **names) {
    *names = json_array();
    TM_TRY(read_paths(hub, *names));
    for (size_t i = 0; i < json_array_size(*names); i++) {
        char name[TM_PATH_BYTES];
        name_file(hub, json_array_get(*names, i), name);
        json_array_set_new(*names, i, json_string_nocheck(name));
    }
    return TUNEMUL_OK;
}

static const json_t *find_tagged(const json_t *paths, const char *tag) {
    for (size_t i = 0; i < json_array_size(paths); i++)
        if (has_tag(json_string_value(json_array_get(paths, i)), tag))
            return json_array_get(paths, i);
    return NULL;
}

static tunemul_status choose(const cli_hub_name *hub, json_t *paths, char name[TM_PATH_BYTES]) {
    TM_TRY(read_paths(hub, paths));
    const json_t *path = find_tagged(paths, hub->tag[0] ? hub->tag : "Q4_K_M");
    if (!path && !hub->tag[0]) path = find_tagged(paths, "Q8_0");
    if (!path && !hub->tag[0]) path = json_array_get(paths, 0);
    if (path) {
        name_file(hub, path, name);
        return TUNEMUL_OK;
    }
    char known[768] = "";
    for (size_t i = 0; i < json_array_size(paths); i++)
        tm_append_item(known, sizeof known,
                       tm_base_name(json_string_value(json_array_get(paths, i))));
    return TM_FAIL(TUNEMUL_IO, "hf:%s has no %s; it has %s", hub->repository, hub->tag, known);
}

tunemul_status cli_hub_choose(const cli_hub_name *hub, char name[TM_PATH_BYTES]) {
    json_t *paths = json_array();
    const tunemul_status status = choose(hub, paths, name);
    json_decref(paths);
    return status;
}
