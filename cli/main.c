#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/process.h"
#include "base/text.h"
#include "cli/commands/command.h"
#include "cli/output/message.h"
#include "cli/output/output.h"
#include "cli/remote/remote.h"

// clang-format off
#define COMMANDS(ROW)                                                                              \
    ROW(install) ROW(uninstall) ROW(inspect) ROW(devices) ROW(tune) ROW(compare) ROW(show)         \
    ROW(bench) ROW(run) ROW(profile) ROW(predict) ROW(plan) ROW(report)
// clang-format on

#define DECLARE(name) extern const cli_command cli_##name##_command;
#define ADDRESS(name) &cli_##name##_command,
COMMANDS(DECLARE)
static const cli_command *const commands[] = {COMMANDS(ADDRESS) NULL};

static void print_lines(FILE *stream, const char *heading, const char *lines) {
    fprintf(stream, "\n%s:\n", heading);
    while (*lines) {
        const size_t length = strcspn(lines, "\n");
        fprintf(stream, "  %.*s\n", (int)length, lines);
        lines += length + (lines[length] == '\n');
    }
}

static void print_overview(FILE *stream) {
    fputs("tunemul finds the fastest way to multiply by a model's weights on this machine.\n",
          stream);
    print_lines(stream, "Usage", "tunemul COMMAND [OPTIONS]\ntunemul --version\n");
    fputs("\nCommands:\n", stream);
    for (const cli_command *const *command = commands; *command; command++)
        fprintf(stream, "  %-11s%s\n", (*command)->name, (*command)->summary);
    print_lines(stream, "Examples",
                "tunemul tune model.gguf\n"
                "tunemul tune llama3-8b:q4_k_m --effort quick\n"
                "tunemul show model.gguf --batch 1,512\n");
    fputs("\n'tunemul COMMAND --help' describes a command.\n", stream);
}

static int print_help(const cli_command *command) {
    printf("%s.\n", command->summary);
    print_lines(stdout, "Usage", command->usage);
    printf("\n%s", command->description);
    if (command->accepts & CLI_TAKES_MODEL)
        fputs("\nMODEL is a GGUF file, any shard of a split one, a GGJT file, an https:// URL of\n"
              "one of those, hf:owner/repo[:Q4_K_M], or a preset with a type or a mix of types,\n"
              "such as llama-7b:q4_0 or tinyllama-1.1b:q4_k_m.\n",
              stdout);
    cli_print_option_help(command->accepts);
    print_lines(stdout, "Examples", command->examples);
    return CLI_DONE;
}

// NULL, after a message, if there is none of that name.
static const cli_command *find_command(const char *name) {
    char known[256] = "";
    for (const cli_command *const *command = commands; *command; command++) {
        if (tm_strcasecmp((*command)->name, name) == 0) return *command;
        tm_append_item(known, sizeof known, (*command)->name);
    }
    if (name[0] == '-')
        cli_say("a command must come before '%s'; the commands are %s", name, known);
    else cli_say("unknown command '%s'; the commands are %s", name, known);
    return NULL;
}

static int dispatch(int count, char **arguments) {
    if (count < 1) {
        print_overview(stderr);
        return CLI_USAGE;
    }
    const char *first = arguments[0];
    if (strcmp(first, "--version") == 0 || strcmp(first, "-V") == 0) {
        printf("tunemul %s\n", tunemul_version());
        return CLI_DONE;
    }
    const bool help = strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0 ||
                      tm_strcasecmp(first, "help") == 0;
    if (help && count == 1) {
        print_overview(stdout);
        return CLI_DONE;
    }
    const cli_command *command = find_command(help ? arguments[1] : first);
    if (!command) return CLI_USAGE;
    if (help) return print_help(command);

    cli_options options;
    if (cli_parse_options(count, arguments, command->accepts, &options) != TUNEMUL_OK) {
        cli_say("%s", tunemul_last_error());
        fprintf(stderr, "Try 'tunemul %s --help'.\n", command->name);
        return CLI_USAGE;
    }
#if defined(CLI_HAS_CURL)
    const tunemul_status found =
        options.help ? TUNEMUL_OK : cli_allow_remote(&options.model, options.given & CLI_TAKES_ALL);
    if (found != TUNEMUL_OK) return cli_finish(found);
#endif
    return options.help ? print_help(command) : command->run(&options);
}

int main(int count, char **arguments) {
    arguments = tm_program_start(&count, arguments);
    json_set_alloc_funcs(cli_allocate, free);
    const int status = dispatch(count - 1, arguments + 1);
    if (fflush(stdout) == 0 && !ferror(stdout)) return status;
    cli_say("cannot write the output: %s", strerror(errno));
    return status == CLI_DONE ? CLI_FAILED : status;
}
