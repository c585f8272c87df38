// What the probes and kernels ask of the operating system. Each system_*.c answers for one.
#pragma once

#include "machine/isa.h"

// Of the buffers, offsets and lengths of uncached files.
enum { TM_DISK_BLOCK = 4096 };

typedef struct tm_system_memory {
    int64_t total_bytes, available_bytes, swap_total_bytes, swap_available_bytes;
} tm_system_memory;

// Within this process's limits. `root` goes before the kernel's files: it is "" outside tests.
tunemul_status tm_system_read_memory(const char *root, tm_system_memory *memory);

int64_t tm_system_physical_bytes(void);

// For the instruction sets of which the CPU's own word is not enough: AMX, and Arm's.
bool tm_system_allows(tm_isa isa);

// Of the calling thread, at this moment. 0 if that is not known.
int tm_system_numa_node(void);

// Of one core's second-level cache, or a guess.
int64_t tm_system_second_level_bytes(void);

// A hint, for memory that is not yet in use.
void tm_system_prefer_huge_pages(void *memory, size_t bytes);

// Copies memory that is in use, or a mapped file's cached pages, into huge pages, until tm_now()
// reaches the deadline. Nothing is read from a disk, and the process holds no more than before.
// Returns where to go on, which is `end` if it is done or the system cannot do it.
const char *tm_system_move_to_huge_pages(const char *from, const char *end, double deadline);

// Starts reading whatever of a mapped file's bytes is not in memory, and does not wait for it.
void tm_system_read_ahead(const void *mapped, size_t bytes);

// Grows whenever this process has had something read from a disk.
int64_t tm_system_disk_reads(void);

// To write a larger one would end this process.
int64_t tm_system_largest_file(void);

typedef struct tm_volume {
    int64_t free_bytes; // for a user without privileges
    bool read_only, memory_backed;
} tm_volume;

// The rest return -1 and set errno if they fail.
int tm_system_read_volume(const char *folder, tm_volume *volume);

// A descriptor of a new file that has no name, and so ends with the process.
int tm_system_open_scratch(const char *folder);

// A descriptor for reading a file, unless it has holes, which would be read without the disk.
int tm_system_open_solid(const char *path, int64_t *bytes);
void tm_system_close(int file);

// The bytes that were read or written. Several threads may call at once.
int64_t tm_system_transfer(int file, bool writes, void *buffer, size_t bytes, int64_t offset);

// Makes reads and writes go past the page cache.
int tm_system_bypass_cache(int file);

// Gives an empty file its blocks and its length, since writes that extend one take turns.
int tm_system_reserve(int file, int64_t bytes);

// Returns when what was written has left the disk's own cache too.
int tm_system_flush(int file);

// For a system or a file system that cannot make a file without a name. It has one, and is empty,
// for the time between two calls.
int tm_open_and_unlink(const char *folder);
