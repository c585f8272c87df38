// From a remote model's name to the URL of its bytes.
#pragma once

#include <curl/curl.h>

#include "base/text.h"

enum { CLI_PART_BYTES = 256, CLI_URL_BYTES = 4 * TM_PATH_BYTES };

// hf:owner/repo[@revision], and then :tag, /file or nothing. What is left out is empty.
typedef struct cli_hub_name {
    char repository[2 * CLI_PART_BYTES], revision[CLI_PART_BYTES], tag[CLI_PART_BYTES];
    const char *file; // in the name
} cli_hub_name;

// Whether it is an hf: name without a file, or the URL of a repository's page.
bool cli_names_repository(const char *name, cli_hub_name *hub);

// Of the file or, without one, of the repository's list of files.
void cli_hub_url(const cli_hub_name *hub, char url[CLI_URL_BYTES]);

typedef struct cli_address {
    char *url;            // for curl_free, whatever the status
    bool is_secure;       // by https
    bool is_hugging_face; // its own host, securely, and so no mirror
} cli_address;

tunemul_status cli_address_of(const char *name, cli_address *address);

// Returns a remote model's name without its URL's user, password and query, which may be secret.
// cli_address_of puts them back, in any name, so a process has one such model and its shards.
const char *cli_hide_secrets(const char *typed);
