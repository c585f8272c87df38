#include "cli/remote/address.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/process.h"
#include "cli/output/message.h"

#define HUB_HOST "huggingface.co"
#define HUB_PAGE "https://" HUB_HOST "/"

static struct {
    char name[TM_PATH_BYTES];
    const char *user, *query; // in the name as it was typed
    int user_length, query_length;
} hidden = {.user = "", .query = ""};

static bool is_short(const char *name) { return tm_strncasecmp(name, "hf:", 3) == 0; }

const char *cli_hide_secrets(const char *typed) {
    const char *end = typed + strlen(typed);
    while (isspace((unsigned char)end[-1])) end--;
    const char *start = typed, *host = typed, *path_end = end;
    if (!is_short(typed)) {
        start = strstr(typed, "//") + 2;
        const char *at_sign = memrchr(start, '@', strcspn(start, "/?#"));
        host = at_sign ? at_sign + 1 : start;
        if (strpbrk(host, "?#")) path_end = strpbrk(host, "?#");
    }
    hidden.user = start;
    hidden.user_length = (int)(host - start);
    hidden.query = path_end;
    hidden.query_length = (int)(end - path_end);
    snprintf(hidden.name, sizeof hidden.name, "%.*s%.*s", (int)(start - typed), typed,
             (int)(path_end - host), host);
    return hidden.name;
}

// What follows the path's first two parts, from its slash on. NULL if any of the three is empty.
static const char *after_repository(const char *path) {
    const char *owner_end = strchr(path, '/');
    const char *end = owner_end && owner_end > path ? strchr(owner_end + 1, '/') : NULL;
    return end && end > owner_end + 1 && end[1] ? end : NULL;
}

// Takes the characters that the hub allows in a name. False if there are none, or too many.
static bool take_part(const char **text, char part[CLI_PART_BYTES]) {
    size_t length = 0;
    while (isalnum((unsigned char)(*text)[length]) ||
           ((*text)[length] && strchr("._-%", (*text)[length])))
        length++;
    snprintf(part, CLI_PART_BYTES, "%.*s", (int)length, *text);
    *text += length;
    return length > 0 && length < CLI_PART_BYTES;
}

// `rest` follows "hf:" or the host's name.
static bool read_hub_name(const char *rest, cli_hub_name *hub) {
    *hub = (cli_hub_name){0};
    char owner[CLI_PART_BYTES], name[CLI_PART_BYTES];
    rest += strspn(rest, "/");
    if (!take_part(&rest, owner) || *rest++ != '/' || !take_part(&rest, name)) return false;
    snprintf(hub->repository, sizeof hub->repository, "%s/%s", owner, name);
    while (*rest == '@' || *rest == ':') {
        char *part = *rest++ == '@' ? hub->revision : hub->tag;
        if (part[0] || !take_part(&rest, part)) return false;
    }
    hub->file = rest + (*rest == '/');
    return !hub->file[0] || (*rest == '/' && !hub->tag[0]);
}

bool cli_names_repository(const char *name, cli_hub_name *hub) {
    if (is_short(name)) return read_hub_name(name + strlen("hf:"), hub) && !hub->file[0];
    if (tm_strncasecmp(name, HUB_PAGE, strlen(HUB_PAGE)) != 0 ||
        !read_hub_name(name + strlen(HUB_PAGE), hub))
        return false;
    if (tm_matches("tree/*", hub->file)) {
        const char *revision = hub->file + strlen("tree/");
        hub->file = take_part(&revision, hub->revision) ? "" : hub->file;
    }
    return !hub->file[0];
}

void cli_hub_url(const cli_hub_name *hub, char url[CLI_URL_BYTES]) {
    const char *root = tm_setting(tm_setting(NULL, "MODEL_ENDPOINT"), "HF_ENDPOINT");
    if (!root) root = HUB_PAGE;
    const bool lists = !hub->file[0];
    size_t length = (size_t)snprintf(
        url, CLI_URL_BYTES, "%.1024s%s%s%s/%s/%s%s", root, tm_ends_with(root, "/") ? "" : "/",
        lists ? "api/models/" : "", hub->repository, lists ? "tree" : "resolve",
        hub->revision[0] ? hub->revision : "main", lists ? "?recursive=true" : "/");
    // No character of a file's name is special.
    for (const unsigned char *at = (const unsigned char *)hub->file; *at; at++)
        length += (size_t)snprintf(url + length, CLI_URL_BYTES - length,
                                   isalnum(*at) || strchr("/._-", *at) ? "%c" : "%%%02X", *at);
}

static tunemul_status set_url(CURLU *url, const char *text, const char *what) {
    const CURLUcode code =
        curl_url_set(url, CURLUPART_URL, text, CURLU_URLENCODE | CURLU_ALLOW_SPACE);
    if (code == CURLUE_OK) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID, "%s is not a valid URL: %s", what, curl_url_strerror(code));
}

static tunemul_status set_hub_file(CURLU *url, const char *name) {
    cli_hub_name hub;
    if (!read_hub_name(name, &hub) || !hub.file[0] || strlen(hub.file) >= TM_PATH_BYTES)
        return TM_FAIL(TUNEMUL_INVALID,
                       "name a model as hf:owner/repo, hf:owner/repo:Q4_K_M or "
                       "hf:owner/repo/file.gguf, with any @revision after the repository");
    char text[CLI_URL_BYTES];
    cli_hub_url(&hub, text);
    return set_url(url, text, "MODEL_ENDPOINT or HF_ENDPOINT");
}

static tunemul_status set_whole_url(CURLU *url, const char *name) {
    const char *scheme_end = strstr(name, "//");
    const char *host = scheme_end ? scheme_end + 2 : name;
    const size_t size = strlen(name) + (size_t)(hidden.user_length + hidden.query_length) + 1;
    char *whole = cli_allocate(size);
    snprintf(whole, size, "%.*s%.*s%s%.*s", (int)(host - name), name, hidden.user_length,
             hidden.user, host, strchr(host, '?') ? 0 : hidden.query_length, hidden.query);
    const tunemul_status status = set_url(url, whole, "this");
    free(whole);
    return status;
}

static bool has_part(CURLU *url, CURLUPart part, const char *wanted) {
    char *text = NULL;
    const bool has = curl_url_get(url, part, &text, CURLU_DEFAULT_PORT) == CURLUE_OK &&
                     tm_strcasecmp(text, wanted) == 0;
    curl_free(text);
    return has;
}

// A browser's address bar holds the file's page.
static tunemul_status leave_hub_page(CURLU *url) {
    static const char page[] = "/blob/";
    char *path = NULL, own[2 * TM_PATH_BYTES];
    CURLUcode code = curl_url_get(url, CURLUPART_PATH, &path, 0);
    const char *rest = code == CURLUE_OK ? after_repository(path + 1) : NULL;
    if (rest && strncmp(rest, page, strlen(page)) == 0) {
        snprintf(own, sizeof own, "%.*s/resolve/%s", (int)(rest - path), path, rest + strlen(page));
        code = curl_url_set(url, CURLUPART_PATH, own, 0);
    }
    curl_free(path);
    return code == CURLUE_OK ? TUNEMUL_OK : TM_OUT_OF_MEMORY();
}

static tunemul_status resolve(CURLU *url, const char *name, cli_address *address) {
    TM_TRY(is_short(name) ? set_hub_file(url, name + 3) : set_whole_url(url, name));
    address->is_secure = has_part(url, CURLUPART_SCHEME, "https");
    address->is_hugging_face = address->is_secure && has_part(url, CURLUPART_HOST, HUB_HOST) &&
                               has_part(url, CURLUPART_PORT, "443");
    if (address->is_hugging_face) TM_TRY(leave_hub_page(url));
    return curl_url_get(url, CURLUPART_URL, &address->url, 0) == CURLUE_OK ? TUNEMUL_OK
                                                                           : TM_OUT_OF_MEMORY();
}

tunemul_status cli_address_of(const char *name, cli_address *address) {
    *address = (cli_address){0};
    CURLU *url = curl_url();
    const tunemul_status status = url ? resolve(url, name, address) : TM_OUT_OF_MEMORY();
    curl_url_cleanup(url);
    return status;
}
