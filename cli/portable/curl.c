// In a portable build these stand in for libcurl's functions, and load it at their first call. So
// only remote models need it.
#define CURL_DISABLE_TYPECHECK
#define curl_url_get declared_url_get // releases differ on whether its handle is const
#include <curl/curl.h>
#undef curl_url_get
#include <stdarg.h>
#include <stdlib.h>

#include "base/libraries.h"
#include "cli/output/message.h"

enum { OLDEST_VERSION = 0x075500 };

static void *find(const char *name) {
    static void *library;
    if (!library) library = tm_library_open("libcurl.so.4");
    curl_version_info_data *(*describe)(CURLversion);
    *(void **)&describe = library ? tm_library_find(library, "curl_version_info") : NULL;
    if (describe && describe(CURLVERSION_FIRST)->version_num >= OLDEST_VERSION)
        return tm_library_find(library, name);
    cli_say("remote models need libcurl 7.85 or later; install it, or download the model");
    exit(CLI_FAILED);
}

#define REAL(name) (__extension__(__typeof__(&(name))) find(#name))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CURL *curl_easy_init(void) { return REAL(curl_easy_init)(); }
void curl_easy_cleanup(CURL *curl) { REAL(curl_easy_cleanup)(curl); }
CURLcode curl_easy_perform(CURL *curl) { return REAL(curl_easy_perform)(curl); }
const char *curl_easy_strerror(CURLcode code) { return REAL(curl_easy_strerror)(code); }
void curl_free(void *memory) { REAL(curl_free)(memory); }
CURLM *curl_multi_init(void) { return REAL(curl_multi_init)(); }
CURLMcode curl_multi_cleanup(CURLM *multi) { return REAL(curl_multi_cleanup)(multi); }
CURLU *curl_url(void) { return REAL(curl_url)(); }
void curl_url_cleanup(CURLU *url) { REAL(curl_url_cleanup)(url); }
const char *curl_url_strerror(CURLUcode code) { return REAL(curl_url_strerror)(code); }

CURLHcode curl_easy_header(CURL *curl, const char *name, size_t index, unsigned origin, int request,
                           struct curl_header **header) {
    return REAL(curl_easy_header)(curl, name, index, origin, request, header);
}

CURLMcode curl_multi_poll(CURLM *multi, struct curl_waitfd files[], unsigned count,
                          int milliseconds, int *ready) {
    return REAL(curl_multi_poll)(multi, files, count, milliseconds, ready);
}

CURLUcode curl_url_get(CURLU *url, CURLUPart part, char **text, unsigned flags) {
    return REAL(curl_url_get)(url, part, text, flags);
}

CURLUcode curl_url_set(CURLU *url, CURLUPart part, const char *text, unsigned flags) {
    return REAL(curl_url_set)(url, part, text, flags);
}

// Each takes one more argument, of the size of a pointer. The parentheses keep libcurl's macros
// out.
#define FORWARD_VARIADIC(name, type)                                                               \
    CURLcode(name)(CURL * curl, type key, ...) {                                                   \
        va_list rest;                                                                              \
        va_start(rest, key);                                                                       \
        void *value = va_arg(rest, void *);                                                        \
        va_end(rest);                                                                              \
        return REAL(name)(curl, key, value);                                                       \
    }
FORWARD_VARIADIC(curl_easy_setopt, CURLoption)
FORWARD_VARIADIC(curl_easy_getinfo, CURLINFO)
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
