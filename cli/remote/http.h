// Fetching a range of a remote file's bytes.
#pragma once

#include "cli/remote/address.h"

typedef struct cli_http {
    CURL *curl;
    cli_address address;
    const char *token_source; // NULL if no token is sent
    char error[CURL_ERROR_SIZE];
} cli_http;

typedef struct cli_range {
    int64_t first, wanted;
    char *data;    // with room for those
    bool is_whole; // it is an answer of the API, of which no range is asked for
    // The answer.
    int64_t bytes, file_size;
    bool was_ignored; // so all before the range came too
} cli_range;

// Needs closing whatever the status, and must not move.
tunemul_status cli_http_open(const char *name, cli_http *http);
void cli_http_close(cli_http *http);

// Fewer bytes than wanted come where the file ends, or the server prefers. If it gets too many
// requests, this waits for as long as it asks, and tries again.
tunemul_status cli_http_fetch(cli_http *http, cli_range *range);

// As the last answer names it. Empty if it names none.
void cli_http_next_page(const cli_http *http, char url[CLI_URL_BYTES]);
