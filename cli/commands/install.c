// tunemul install and uninstall: one more file among a host's CPU libraries.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/paths.h"
#include "base/process.h"
#include "base/replace.h"
#include "base/search.h"
#include "cli/commands/command.h"
#include "cli/hosts/hosts.h"
#include "cli/hosts/install_trial.h"
#include "cli/hosts/own_files.h"
#include "cli/options/setup.h"
#include "cli/output/message.h"
#include "cli/output/shell.h"

typedef struct drop_in {
    char path[TM_PATH_BYTES], draft[TM_PATH_BYTES];
} drop_in;

static tunemul_status locate(const char *folder, drop_in *file) {
    if (!tm_join_path(file->path, folder, CLI_DROP_IN) ||
        !tm_join_path(file->draft, folder, CLI_DROP_IN_DRAFT))
        return TM_FAIL(TUNEMUL_IO, "the path is too long");
    if (!tm_file_exists(file->path) || tm_file_holds(file->path, "ggml_tunemul_attach"))
        return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_IO, "its " CLI_DROP_IN " is not a file of ours; move that away");
}

// In full, since sudo has a PATH of its own.
static json_t *with_sudo(const char *command, const char *folder) {
    char self[TM_PATH_BYTES];
    cli_line line;
    cli_line_start(&line);
    cli_line_add(&line, "; run: sudo ");
    cli_line_quote(&line, tm_program_path(self) ? self : "tunemul");
    cli_line_add(&line, " %s ", command);
    cli_line_quote(&line, folder);
    return cli_line_finish(&line);
}

static tunemul_status cannot_write(const char *command, const char *folder) {
    const int error = errno;
    const bool is_windows = TM_PROGRAM_SUFFIX[0], is_denied = error == EACCES || error == EPERM;
    json_t *sudo = with_sudo(command, folder);
    const char *advice = "";
    if (error == EROFS) advice = "; copy the host to a folder that can be written";
    if (is_denied) advice = json_string_value(sudo);
    // Windows also denies access to a library that is in use.
    if (is_windows && (is_denied || error == EBUSY))
        advice = "; stop the host, or run this again as an administrator";
    tm_set_error("cannot write there: %s%s", strerror(error), advice);
    json_decref(sudo);
    return TUNEMUL_IO;
}

// With the permissions of the host's own library, since a service may run as another user.
static tunemul_status write_draft(const cli_host *host, const char *draft) {
    char source[TM_PATH_BYTES];
    tm_mapping plugin;
    TM_TRY(cli_find_own_library(CLI_PLUGIN, source));
    if (!tm_file_map(source, &plugin))
        return TM_FAIL(TUNEMUL_IO, "cannot read %s: %s", source, strerror(errno));
    tm_file_remove(draft); // which a killed run may have left
    const tunemul_status status = tm_write_draft(draft, host->library, plugin.data, plugin.bytes)
                                      ? TUNEMUL_OK
                                      : cannot_write("install", host->folder);
    tm_file_unmap(plugin);
    return status;
}

// The host sees only a whole file that has passed a trial, whenever this process ends.
static tunemul_status put_in(const cli_host *host) {
    if (cli_host_obstacle(host)) return TM_FAIL(TUNEMUL_UNSUPPORTED, "%s", cli_host_obstacle(host));
    drop_in file;
    TM_TRY(locate(host->folder, &file));
    TM_TRY(write_draft(host, file.draft));
    tunemul_status status = cli_try_file(file.draft);
    if (status == TUNEMUL_OK && !tm_file_rename(file.draft, file.path))
        status = cannot_write("install", host->folder);
    if (status != TUNEMUL_OK) tm_file_remove(file.draft);
    if (status != TUNEMUL_OK || !host->program[0]) return status;
    bool starts = true;
    status = cli_try_program(host, &starts);
    // An update that could not be judged keeps the host as fast as it was.
    if (status == TUNEMUL_OK || (host->has_tunemul && (status == TUNEMUL_INTERRUPTED || !starts)))
        return status;
    if (!tm_file_remove(file.path))
        return TM_FAIL(status, "%s. Delete %s", tunemul_last_error(), file.path);
    return TM_FAIL(status, "%s. The file was taken out again", tunemul_last_error());
}

static int install(const cli_host *host) {
    const tunemul_status status = put_in(host);
    if (status != TUNEMUL_OK)
        return cli_finish(TM_FAIL(status, "not installed in %s at %s: %s", host->name, host->folder,
                                  tunemul_last_error()));
    cli_say("installed in %s at %s. It takes effect when that next starts", host->name,
            host->folder);
    return CLI_DONE;
}

static tunemul_status ask(const cli_host *host, bool *agrees) {
    char answer[TM_PATH_BYTES], word[TM_NAME_BYTES];
    cli_say("install in %s at %s? [y/N]", host->name, host->folder);
    const char *rest = fgets(answer, sizeof answer, stdin);
    if (!rest) return TM_FAIL(TUNEMUL_FAILED, "no answer came; name the folder, or add --yes");
    tm_next_item(&rest, word);
    *agrees = tm_strcasecmp(word, "y") == 0 || tm_strcasecmp(word, "yes") == 0;
    return TUNEMUL_OK;
}

// Lists them, and keeps those that can take the drop-in and that the user wants.
static tunemul_status choose(cli_hosts *hosts, bool asks) {
    size_t usable = 0;
    for (const cli_host *host = hosts->items; host < hosts->items + hosts->count; host++) {
        const char *obstacle = cli_host_obstacle(host);
        cli_say("found %s at %s%s%s", host->name, host->folder,
                obstacle            ? ", but "
                : host->has_tunemul ? ", which has tunemul"
                                    : "",
                obstacle ? obstacle : "");
        if (!obstacle) hosts->items[usable++] = *host;
    }
    if (usable == 0)
        return TM_FAIL(TUNEMUL_FAILED, "found no host to install in; name its folder, as in: "
                                       "tunemul install ~/llama.cpp");
    hosts->count = 0;
    for (size_t i = 0; i < usable; i++) {
        bool agrees = true;
        if (asks) TM_TRY(ask(&hosts->items[i], &agrees));
        if (agrees) hosts->items[hosts->count++] = hosts->items[i];
    }
    return TUNEMUL_OK;
}

static int run_install(const cli_options *options) {
    int result = CLI_DONE;
    if (cli_is_trial_child(&result)) return result;
    const char *folder = options->model;
    cli_hosts hosts;
    tunemul_status status = cli_find_hosts(folder, &hosts);
    if (status == TUNEMUL_OK && !folder) status = choose(&hosts, !(options->given & CLI_TAKES_YES));
    else if (status == TUNEMUL_OK && hosts.count == 0)
        status = TM_FAIL(TUNEMUL_FAILED,
                         "there is no host in '%s'; name the folder of its programs, or of its %s",
                         folder, TM_LIBRARY("ggml-cpu*"));
    cli_catch_interrupts();
    for (size_t i = 0; i < hosts.count && status == TUNEMUL_OK && result != CLI_INTERRUPTED; i++) {
        const int own = install(&hosts.items[i]);
        if (own != CLI_DONE) result = own;
    }
    free(hosts.items);
    return status == TUNEMUL_OK ? result : cli_finish(status);
}

static tunemul_status take_out(const char *folder, size_t *removed) {
    drop_in file;
    TM_TRY(locate(folder, &file));
    if (tm_file_exists(file.draft) && !tm_file_remove(file.draft))
        return cannot_write("uninstall", folder);
    if (!tm_file_exists(file.path)) return TUNEMUL_OK;
    if (!tm_file_remove(file.path)) return cannot_write("uninstall", folder);
    cli_say("removed %s", file.path);
    ++*removed;
    return TUNEMUL_OK;
}

static int uninstall(const char *folder, size_t *removed) {
    if (take_out(folder, removed) == TUNEMUL_OK) return CLI_DONE;
    return cli_finish(TM_FAIL(TUNEMUL_IO, "not removed from %s: %s", folder, tunemul_last_error()));
}

static int run_uninstall(const cli_options *options) {
    cli_hosts hosts;
    if (cli_find_hosts(options->model, &hosts) != TUNEMUL_OK) return cli_finish(TUNEMUL_IO);
    int result = CLI_DONE;
    size_t removed = 0;
    for (size_t i = 0; i < hosts.count; i++) result |= uninstall(hosts.items[i].folder, &removed);
    // The host may have been deleted from around our file.
    if (hosts.count == 0 && options->model) result = uninstall(options->model, &removed);
    if (removed == 0 && result == CLI_DONE)
        cli_say("it is not installed %s", options->model ? "there" : "in any host that was found");
    free(hosts.items);
    return result;
}

const cli_command cli_install_command = {
    .name = "install",
    .summary = "Make llama.cpp, Ollama or whisper.cpp faster, however it is started",
    .usage = "tunemul install [DIR] [OPTIONS]\n",
    .description =
        "Puts one file among the host's CPU libraries, and tries the host with it. If\n"
        "that fails, the file is taken out again. DIR holds the host's programs or its\n"
        "libraries, or is the folder above them. Without DIR it lists the hosts that it\n"
        "finds, and asks about each. Run it again after updating the host or tunemul.\n",
    .examples = "tunemul install\n"
                "tunemul install ~/llama.cpp\n"
                "sudo tunemul install /usr/local/lib/ollama\n",
    .accepts = CLI_TAKES_FOLDER | CLI_TAKES_YES,
    .run = run_install,
};

const cli_command cli_uninstall_command = {
    .name = "uninstall",
    .summary = "Take tunemul out of a host",
    .usage = "tunemul uninstall [DIR]\n",
    .description = "Removes the file that install put there. Without DIR it does so in every host\n"
                   "that tunemul devices lists.\n",
    .examples = "tunemul uninstall\n"
                "tunemul uninstall ~/llama.cpp\n",
    .accepts = CLI_TAKES_FOLDER,
    .run = run_uninstall,
};
