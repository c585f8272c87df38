#include "address.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static const char hub_host[] = "huggingface.co";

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

static tunemul_status set_url(CURLU *url, const char *text, const char *what) {
    const CURLUcode code =
        curl_url_set(url, CURLUPART_URL, text, CURLU_URLENCODE | CURLU_ALLOW_SPACE);
    if (code == CURLUE_OK) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID, "%s is not a valid URL: %s", what, curl_url_strerror(code));
}

// The path is a file's name, in which no character is special.
static tunemul_status set_hub_file(CURLU *url, const char *path) {
    path += strspn(path, "/");
    const char *file = after_repository(path);
    if (!file)
        return TM_FAIL(TUNEMUL_INVALID, "name a file in a repository, as hf:owner/repo/file.gguf");
    const char *mirror = tm_setting(NULL, "HF_ENDPOINT");
    TM_TRY(set_url(url, mirror ? mirror : "https://huggingface.co", "HF_ENDPOINT"));
    char *root = NULL, whole[2 * TM_PATH_BYTES];
    if (curl_url_get(url, CURLUPART_PATH, &root, CURLU_URLDECODE) != CURLUE_OK)
        return TM_FAIL(TUNEMUL_INVALID, "HF_ENDPOINT has no valid path");
    snprintf(whole, sizeof whole, "%s%s%.*s/resolve/main%s", root,
             tm_ends_with(root, "/") ? "" : "/", (int)(file - path), path, file);
    curl_free(root);
    return curl_url_set(url, CURLUPART_PATH, whole, CURLU_URLENCODE) == CURLUE_OK
               ? TUNEMUL_OK
               : TM_OUT_OF_MEMORY();
}

static tunemul_status set_whole_url(CURLU *url, const char *name) {
    const char *host = strstr(name, "//") + 2;
    char *whole;
    if (asprintf(&whole, "%.*s%.*s%s%.*s", (int)(host - name), name, hidden.user_length,
                 hidden.user, host, hidden.query_length, hidden.query) < 0)
        return TM_OUT_OF_MEMORY();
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
    address->is_hugging_face = address->is_secure && has_part(url, CURLUPART_HOST, hub_host) &&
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
