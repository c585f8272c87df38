// From a remote model's name to the URL of its bytes.
#pragma once

#include <curl/curl.h>

#include "base/status.h"

typedef struct cli_address {
    char *url;            // for curl_free, whatever the status
    bool is_secure;       // by https
    bool is_hugging_face; // its own host, securely, and so no mirror
} cli_address;

tunemul_status cli_address_of(const char *name, cli_address *address);

// Returns a remote model's name without its URL's user, password and query, which may be secret.
// cli_address_of puts them back, in any name, so a process has one such model and its shards.
const char *cli_hide_secrets(const char *typed);
