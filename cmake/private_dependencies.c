// What our copies of hwloc and Jansson use in place of the system's symbols of these names.
#include <errno.h>
#include <stdio.h>

#pragma GCC visibility push(hidden)

// They were compiled for programs, and so cannot reach another library's variables from ours.
FILE *tm_private_stdin, *tm_private_stdout, *tm_private_stderr;
char *tm_private_program_invocation_name;

__attribute__((constructor(101))) static void copy_variables(void) {
    tm_private_stdin = stdin;
    tm_private_stdout = stdout;
    tm_private_stderr = stderr;
    tm_private_program_invocation_name = program_invocation_name;
}

// hwloc does without what these fail to give: its plug-ins, which belong to the system's copy, and
// udev, which only describes disks.
void *tm_private_dlopen(void) { return NULL; }
void *tm_private_udev_new(void) { return NULL; }
void *tm_private_udev_unref(void) { return NULL; }
void *tm_private_udev_device_unref(void) { return NULL; }
void *tm_private_udev_device_new_from_subsystem_sysname(void) { return NULL; }
void *tm_private_udev_device_get_property_value(void) { return NULL; }
