#include "http.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"

enum { PATIENCE_SECONDS = 10, SLOWEST_BYTES_A_SECOND = 1024, MOST_REDIRECTS = 10 };
enum {
    WHOLE = 200,
    PARTIAL = 206,
    UNAUTHORIZED = 401,
    FORBIDDEN = 403,
    NOT_FOUND = 404,
    PAST_END = 416
};

// libcurl keeps a bearer token from any other scheme, host or port that a redirect names.
static tunemul_status set_token(cli_http *http) {
    const char *token = tm_setting(NULL, "HF_TOKEN"), *blanks = " \t\r\n";
    if (!token || !http->address.is_hugging_face) return TUNEMUL_OK;
    token += strspn(token, blanks);
    const size_t length = strcspn(token, blanks);
    char own[TM_PATH_BYTES];
    if (token[length + strspn(token + length, blanks)] || length >= sizeof own)
        return TM_FAIL(TUNEMUL_IO, "HF_TOKEN holds more than a token");
    snprintf(own, sizeof own, "%.*s", (int)length, token);
    http->has_token = length > 0;
    if (http->has_token) {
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
    const char *advice = answer == NOT_FOUND ? ": there is no such file" : "";
    if (answer == UNAUTHORIZED || answer == FORBIDDEN)
        advice = http->has_token ? ": HF_TOKEN is wrong, or its account has no access to this model"
                 : http->address.is_hugging_face
                     ? ": the name is wrong, or the model is private or gated and needs HF_TOKEN"
                     : ": it refuses access, and HF_TOKEN goes to https://huggingface.co alone";
    return TM_FAIL(TUNEMUL_IO, "the server answered %ld%s", answer, advice);
}

// From "bytes FIRST-LAST/SIZE".
static tunemul_status read_content_range(CURL *curl, cli_range *range) {
    struct curl_header *header;
    if (curl_easy_header(curl, "Content-Range", 0, CURLH_HEADER, -1, &header) != CURLHE_OK)
        return TM_FAIL(TUNEMUL_IO, "the server does not say which bytes it sent");
    const char *first = strchr(header->value, ' '), *size = strchr(header->value, '/');
    if (!first || strtoll(first, NULL, 10) != range->first || range->bytes == 0)
        return TM_FAIL(TUNEMUL_IO, "the server sent other bytes than were asked for");
    range->file_size = size && size[1] != '*' ? strtoll(size + 1, NULL, 10) : -1;
    return TUNEMUL_OK;
}

tunemul_status cli_http_fetch(cli_http *http, cli_range *range) {
    char span[TM_NAME_BYTES];
    snprintf(span, sizeof span, "%" PRId64 "-%" PRId64, range->first,
             range->first + range->wanted - 1);
    transfer transfer = {http->curl, range, 0, false};
    range->bytes = 0;
    curl_easy_setopt(http->curl, CURLOPT_RANGE, span);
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
        TM_TRY(read_content_range(http->curl, range));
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
