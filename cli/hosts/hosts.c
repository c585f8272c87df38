#include "cli/hosts/hosts.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/process.h"
#include "base/search.h"
#include "cli/output/message.h"
#include "host/program.h"

#define PLACES(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct known_program {
    const char *file, *host;
    const char *const *brief_arguments;
    const char *const *library_places; // from its folder
} known_program;

static const char *const list_devices[] = {"--list-devices", NULL}, *const help[] = {"--help",
                                                                                     NULL};
// Its runner loads the backends first, and then ends, since there is no such port.
static const char *const fail_to_listen[] = {"runner", "--port", "-1", NULL};

static const char *const usual_places[] = {".",          "../lib",      "../lib64",
                                           "../libexec", "../ggml/src", NULL};
static const char *const ollama_places[] = {"../lib/ollama", "lib/ollama", NULL};

static const known_program known_programs[] = {
    {"llama-server", "llama.cpp", list_devices, usual_places},
    {"llama-cli", "llama.cpp", list_devices, usual_places},
    {"llama-bench", "llama.cpp", list_devices, usual_places},
    {"whisper-cli", "whisper.cpp", help, usual_places},
    {"whisper-server", "whisper.cpp", help, usual_places},
    {"ollama", "Ollama", fail_to_listen, ollama_places}};

static const char fork_text[] = "iqk_repack_tensor";

// False if there is no such file.
static bool resolve(const char *folder, const char *name, char real[TM_PATH_BYTES]) {
    char path[TM_PATH_BYTES];
    return tm_join_path(path, folder, name) && tm_real_path(path, real);
}

static cli_host_kind kind_shown_by(const char *name, const char *path) {
    if (strstr(name, "tunemul")) return CLI_NO_HOST;
    if (tm_matches(TM_LIBRARY("ggml-cpu-*"), name)) return CLI_HOST_LOADS_BACKENDS;
    // Only a library that ggml loads has that function.
    if (tm_matches(TM_LIBRARY("ggml-cpu") "*", name))
        return tm_file_holds(path, "ggml_backend_init") ? CLI_HOST_LOADS_BACKENDS
                                                        : CLI_HOST_LINKS_BACKENDS;
    const bool is_fork = tm_matches(TM_LIBRARY("ggml"), name) && tm_file_holds(path, fork_text);
    return is_fork ? CLI_HOST_IS_FORK : CLI_NO_HOST;
}

static void note_library(const char *name, void *user) {
    cli_host *host = user;
    char path[TM_PATH_BYTES];
    if (host->kind == CLI_HOST_LOADS_BACKENDS || !tm_join_path(path, host->folder, name)) return;
    const cli_host_kind kind = kind_shown_by(name, path);
    if (kind == CLI_NO_HOST) return;
    host->kind = kind;
    memcpy(host->library, path, sizeof path);
}

static void read_libraries(const char *folder, const char *const *places, cli_host *host) {
    for (; *places && host->kind == CLI_NO_HOST; places++)
        if (resolve(folder, *places, host->folder))
            tm_folder_visit(host->folder, note_library, host);
}

// Of a program with no libraries of ggml's near it. A script that starts a host is none.
static cli_host_kind kind_of_lone(const char *program) {
    if (tm_file_holds(program, fork_text)) return CLI_HOST_IS_FORK;
    if (tm_file_holds(program, TM_LIBRARY("ggml")) || tm_file_holds(program, TM_LIBRARY("llama")))
        return CLI_HOST_LINKS_BACKENDS;
    return tm_file_holds(program, TM_GGML_TEXT) ? CLI_HOST_IS_STATIC : CLI_NO_HOST;
}

static cli_host read_program(const char *folder, const known_program *known) {
    cli_host host = {.name = known->host, .brief_arguments = known->brief_arguments};
    char name[TM_NAME_BYTES], beside[TM_PATH_BYTES];
    snprintf(name, sizeof name, "%s" TM_PROGRAM_SUFFIX, known->file);
    if (!resolve(folder, name, host.program) || !tm_is_program(host.program)) return host;
    memcpy(beside, host.program, sizeof beside);
    tm_cut_base_name(beside);
    read_libraries(beside, known->library_places, &host);
    if (host.kind != CLI_NO_HOST) return host;
    host.kind = kind_of_lone(host.program);
    memcpy(host.folder, beside, sizeof beside);
    return host;
}

static void add(cli_hosts *hosts, cli_host *host) {
    if (host->kind == CLI_NO_HOST) return;
    for (size_t i = 0; i < hosts->count; i++)
        if (strcmp(hosts->items[i].folder, host->folder) == 0) return;
    char path[TM_PATH_BYTES];
    host->has_tunemul = tm_join_path(path, host->folder, CLI_DROP_IN) && tm_file_exists(path);
    if (host->kind == CLI_HOST_IS_FORK) host->name = "ik_llama.cpp";
    hosts->items = tm_grow(hosts->items, hosts->count, sizeof *host);
    if (!hosts->items) exit(cli_finish(TM_OUT_OF_MEMORY()));
    hosts->items[hosts->count++] = *host;
}

// With `libraries`, only the programs that have theirs in that folder.
static void add_programs(cli_hosts *hosts, const char *from, const char *const *places,
                         const char *libraries) {
    char folder[TM_PATH_BYTES];
    for (; *places; places++)
        for (size_t i = 0; i < TM_COUNT(known_programs) && resolve(from, *places, folder); i++) {
            cli_host host = read_program(folder, &known_programs[i]);
            if (!libraries || strcmp(host.folder, libraries) == 0) add(hosts, &host);
        }
}

static void add_usual(cli_hosts *hosts) {
    char folder[TM_PATH_BYTES];
    for (const char *list = tm_setting(NULL, "PATH"); tm_next_folder(&list, folder);)
        add_programs(hosts, folder, PLACES("."), NULL);
    add_programs(hosts, ".", PLACES(".", "bin", "build/bin"), NULL);
    // Where Ollama's installers and llama.cpp's images put them. sudo shortens PATH.
    add_programs(hosts, "/", PLACES("usr/local/bin", "usr/bin", "app"), NULL);
    const char *applications = tm_setting(NULL, "LOCALAPPDATA");
    if (applications) add_programs(hosts, applications, PLACES("Programs/Ollama"), NULL);
}

tunemul_status cli_find_hosts(const char *folder, cli_hosts *hosts) {
    *hosts = (cli_hosts){0};
    if (!folder) {
        add_usual(hosts);
        return TUNEMUL_OK;
    }
    char real[TM_PATH_BYTES];
    tm_file_facts facts;
    if (!tm_real_path(folder, real) || !tm_file_describe(real, &facts))
        return TM_FAIL(TUNEMUL_IO, "cannot open '%s': %s", folder, strerror(errno));
    if (!facts.is_folder)
        return TM_FAIL(TUNEMUL_IO, "'%s' is a file; name the folder that holds it", folder);
    add_programs(hosts, real, PLACES(".", "bin", "build/bin"), NULL);
    add_programs(hosts, real, PLACES("../bin", "../../bin", "../.."), real);
    cli_host libraries = {.name = "ggml"};
    read_libraries(real,
                   hosts->count
                       ? PLACES(".")
                       : PLACES(".", "bin", "lib", "lib64", "libexec", "lib/ollama", "ollama"),
                   &libraries);
    add(hosts, &libraries);
    return TUNEMUL_OK;
}

const char *cli_host_obstacle(const cli_host *host) {
    switch (host->kind) {
    case CLI_HOST_LINKS_BACKENDS:
        return "its CPU backend is linked in, so it would not load one more; start it with "
               "'tunemul run --', or build it with -DGGML_BACKEND_DL=ON";
    case CLI_HOST_IS_STATIC: return TM_GGML_IS_BUILT_IN;
    case CLI_HOST_IS_FORK:
        return "this fork has no backend that tunemul could stand in for; use llama.cpp itself";
    default: return NULL;
    }
}
