#include "cli/remote/http.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/process.h"
#include "base/size.h"
#include "cli/output/message.h"

enum { PATIENCE_SECONDS = 10, SLOWEST_BYTES_A_SECOND = 1024, MOST_REDIRECTS = 10 };
enum {
    WHOLE = 200,
    PARTIAL = 206,
    UNAUTHORIZED = 401,
    FORBIDDEN = 403,
    NOT_FOUND = 404,
    PAST_END = 416,
    TOO_MANY = 429
};
enum { MOST_RETRIES = 5, LONGEST_WAIT_SECONDS = 300 }; // Hugging Face counts over five minutes

// Where `hf auth login` saves it.
static bool find_saved_token(char path[TM_PATH_BYTES]) {
    static const char *const places[][2] = {{"HF_TOKEN_PATH", ""},
                                            {"HF_HOME", "/token"},
                                            {"XDG_CACHE_HOME", "/huggingface/token"},
                                            {"HOME", "/.cache/huggingface/token"},
                                            {"USERPROFILE", "/.cache/huggingface/token"}};
    for (size_t i = 0; i < TM_COUNT(places); i++) {
        const char *folder = tm_setting(NULL, places[i][0]);
        if (folder)
            return snprintf(path, TM_PATH_BYTES, "%s%s", folder, places[i][1]) < TM_PATH_BYTES;
    }
    return false;
}

// Empty if there is none.
static const char *read_saved_token(char text[TM_PATH_BYTES]) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    FILE *file = find_saved_token(text) ? tm_file_open(text, TM_FILE_READ) : NULL;
    text[file ? fread(text, 1, TM_PATH_BYTES - 1, file) : 0] = '\0';
    if (file) fclose(file);
    return text + (strncmp(text, byte_order_mark, 3) == 0 ? 3 : 0);
}

// libcurl keeps a bearer token from any other scheme, host or port that a redirect names.
static tunemul_status set_token(cli_http *http) {
    if (!http->address.is_hugging_face) return TUNEMUL_OK;
    char saved[TM_PATH_BYTES];
    const char *token = tm_setting(NULL, "HF_TOKEN"), *blanks = " \t\r\n";
    http->token_source = token ? "HF_TOKEN" : "the saved token";
    if (!token) token = read_saved_token(saved);
    token += strspn(token, blanks);
    const size_t length = strcspn(token, blanks);
    char own[TM_PATH_BYTES];
    if (token[length + strspn(token + length, blanks)] || length >= sizeof own)
        return TM_FAIL(TUNEMUL_IO, "%s holds more than a token", http->token_source);
    snprintf(own, sizeof own, "%.*s", (int)length, token);
    if (length == 0) {
        http->token_source = NULL;
    } else {
        curl_easy_setopt(http->curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(http->curl, CURLOPT_XOAUTH2_BEARER, own);
    }
    return TUNEMUL_OK;
}

tunemul_status cli_http_open(const char *name, cli_http *http) {
    *http = (cli_http){.curl = curl_easy_init()};
    CURL *curl = http->curl;
    if (!curl) return TM_FAIL(TUNEMUL_FAILED, "libcurl did not start");
    TM_TRY(cli_address_of(name, &http->address));
    char agent[TM_NAME_BYTES];
    snprintf(agent, sizeof agent, "tunemul/%s", tunemul_version());
    curl_easy_setopt(curl, CURLOPT_URL, http->address.url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, agent);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, http->error);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, http->address.is_secure ? "https" : "http,https");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)PATIENCE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)PATIENCE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, (long)SLOWEST_BYTES_A_SECOND);
    const char *certificates = tm_setting(NULL, "SSL_CERT_FILE");
    if (certificates) curl_easy_setopt(curl, CURLOPT_CAINFO, certificates);
    return set_token(http);
}

void cli_http_close(cli_http *http) {
    curl_easy_cleanup(http->curl);
    curl_free(http->address.url);
}

static long answer_of(CURL *curl) {
    long answer = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &answer);
    return answer;
}

typedef struct transfer {
    CURL *curl;
    cli_range *range;
    int64_t received;
    bool was_cut; // by us
} transfer;

static size_t receive(char *data, size_t one, size_t count, void *user) {
    (void)one;
    transfer *transfer = user;
    cli_range *range = transfer->range;
    const long answer = answer_of(transfer->curl);
    const int64_t early =
        answer == WHOLE ? tm_clamp(range->first - transfer->received, 0, (int64_t)count) : 0;
    const int64_t taken = tm_min((int64_t)count - early, range->wanted - range->bytes);
    memcpy(range->data + range->bytes, data + early, (size_t)taken);
    range->bytes += taken;
    transfer->received += (int64_t)count;
    transfer->was_cut = early + taken < (int64_t)count || (answer != WHOLE && answer != PARTIAL);
    return transfer->was_cut ? 0 : count;
}

// Whether a redirect has led to another scheme, host or port.
static bool has_moved(const cli_http *http) {
    const char *first = http->address.url, *last = NULL;
    curl_easy_getinfo(http->curl, CURLINFO_EFFECTIVE_URL, &last);
    const char *path = strchr(strstr(first, "//") + 2, '/');
    return last && strncmp(first, last, (size_t)(path + 1 - first)) != 0;
}

static tunemul_status refusal(const cli_http *http, long answer) {
    if (has_moved(http))
        return TM_FAIL(TUNEMUL_IO, "the server redirects to another, which answered %ld", answer);
    const bool is_denied = answer == UNAUTHORIZED || answer == FORBIDDEN;
    if (is_denied && http->token_source)
        return TM_FAIL(TUNEMUL_IO,
                       "the server answered %ld: %s is wrong, or its account has no access to this "
                       "model",
                       answer, http->token_source);
    const char *advice = answer == NOT_FOUND  ? ": there is no such file, repository or revision"
                         : answer == TOO_MANY ? ": it gets too many requests; try again later"
                                              : "";
    if (is_denied)
        advice = http->address.is_hugging_face
                     ? ": the name is wrong, or the model is private or gated and needs HF_TOKEN "
                       "or 'hf auth login'"
                     : ": it refuses access, and a token goes to https://huggingface.co alone";
    return TM_FAIL(TUNEMUL_IO, "the server answered %ld%s", answer, advice);
}

// NULL if the last answer has no such header.
static const char *header_of(const cli_http *http, const char *name) {
    struct curl_header *header;
    return curl_easy_header(http->curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : NULL;
}

// From "bytes FIRST-LAST/SIZE".
static tunemul_status read_content_range(const cli_http *http, cli_range *range) {
    const char *header = header_of(http, "Content-Range");
    if (!header) return TM_FAIL(TUNEMUL_IO, "the server does not say which bytes it sent");
    const char *first = strchr(header, ' '), *size = strchr(header, '/');
    if (!first || strtoll(first, NULL, 10) != range->first || range->bytes == 0)
        return TM_FAIL(TUNEMUL_IO, "the server sent other bytes than were asked for");
    range->file_size = size && size[1] != '*' ? strtoll(size + 1, NULL, 10) : -1;
    return TUNEMUL_OK;
}

static tunemul_status fetch_once(cli_http *http, cli_range *range) {
    char span[TM_NAME_BYTES];
    snprintf(span, sizeof span, "%" PRId64 "-%" PRId64, range->first,
             range->first + range->wanted - 1);
    transfer transfer = {http->curl, range, 0, false};
    range->bytes = 0;
    curl_easy_setopt(http->curl, CURLOPT_RANGE, range->is_whole ? NULL : span);
    curl_easy_setopt(http->curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(http->curl, CURLOPT_WRITEDATA, &transfer);
    const CURLcode code = curl_easy_perform(http->curl);
    if (code == CURLE_OPERATION_TIMEDOUT)
        return TM_FAIL(TUNEMUL_IO, "the server stalled for %d seconds, and the request timed out",
                       PATIENCE_SECONDS);
    if (code == CURLE_UNSUPPORTED_PROTOCOL && has_moved(http))
        return TM_FAIL(TUNEMUL_IO, "the server redirects to an address that is not https");
    // A failure to receive comes in the TLS library's words, which do not name the cause.
    if (code != CURLE_OK && !transfer.was_cut)
        return TM_FAIL(TUNEMUL_IO, "%s%s",
                       code == CURLE_RECV_ERROR ? "the connection closed early: " : "",
                       http->error[0] ? http->error : curl_easy_strerror(code));

    const long answer = answer_of(http->curl);
    range->was_ignored = answer == WHOLE;
    if (answer == PARTIAL) {
        TM_TRY(read_content_range(http, range));
    } else if (answer == WHOLE) {
        curl_off_t length = transfer.received;
        if (transfer.was_cut)
            curl_easy_getinfo(http->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
        range->file_size = length;
    } else if (answer == PAST_END) {
        range->file_size = range->bytes = 0;
    } else {
        return refusal(http, answer);
    }
    if (range->file_size >= 0) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_IO, "the server does not say how long the file is; download it instead");
}

// Hugging Face gives them as in `RateLimit: "api";r=0;t=55`. 0 if the server does not say.
static int64_t seconds_to_wait(const cli_http *http) {
    curl_off_t seconds = 0;
    curl_easy_getinfo(http->curl, CURLINFO_RETRY_AFTER, &seconds);
    const char *limit = header_of(http, "RateLimit"), *left = limit ? strstr(limit, ";t=") : NULL;
    return seconds <= 0 && left ? strtoll(left + strlen(";t="), NULL, 10) : seconds;
}

tunemul_status cli_http_fetch(cli_http *http, cli_range *range) {
    for (int retries = 0;; retries++) {
        const tunemul_status status = fetch_once(http, range);
        if (answer_of(http->curl) != TOO_MANY || retries == MOST_RETRIES) return status;
        const int64_t asked = seconds_to_wait(http), seconds = asked > 0 ? asked : 1 << retries;
        if (seconds > LONGEST_WAIT_SECONDS) return status;
        cli_say("the server gets too many requests; trying again in %d s", (int)seconds);
        CURLM *nothing = curl_multi_init(); // polling it is libcurl's way to sleep
        curl_multi_poll(nothing, NULL, 0, (int)(1000 * seconds), NULL);
        curl_multi_cleanup(nothing);
    }
}

// From `Link: <URL>; rel="next"`.
void cli_http_next_page(const cli_http *http, char url[CLI_URL_BYTES]) {
    const char *link = header_of(http, "Link"),
               *end = link ? strstr(link, ">; rel=\"next\"") : NULL;
    const char *start = end;
    while (start && start > link && start[-1] != '<') start--;
    snprintf(url, CLI_URL_BYTES, "%.*s", start ? (int)(end - start) : 0, start ? start : "");
}
