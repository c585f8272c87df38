// Memory limits, CPUs and disks of machines other than this one.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "profiler/probes/disk.h"
#include "profiler/probes/processor.h"
#include "support.h"

static void assert_memory(int64_t total, int64_t available, int64_t swap, int64_t free_swap) {
    tm_system_memory memory;
    ASSERT_OK(tm_system_read_memory(".", &memory));
    assert_int_equal(memory.total_bytes, total);
    assert_int_equal(memory.available_bytes, available);
    assert_int_equal(memory.swap_total_bytes, swap);
    assert_int_equal(memory.swap_available_bytes, free_swap);
}

static void write_meminfo(void) {
    write_file("proc/meminfo", "MemTotal:  1000 kB\nMemFree: 1 kB\nMemAvailable:\t500 kB\n"
                               "SwapCached: 7 kB\nSwapTotal: 250 kB\nSwapFree: 125 kB\n");
    assert_memory(1024000, 512000, 256000, 128000);
}

static void version_2_limits(void **state) {
    (void)state;
    write_file("proc/self/cgroup", "0::/a/b\n");
    write_file("sys/fs/cgroup/a/b/memory.max", "max\n");
    write_file("sys/fs/cgroup/a/b/memory.current", "900000\n");
    write_file("sys/fs/cgroup/a/b/memory.swap.max", "max\n");
    write_meminfo();
    write_file("sys/fs/cgroup/a/b/memory.max", "4000\n");
    write_file("sys/fs/cgroup/a/b/memory.current", "3000\n");
    write_file("sys/fs/cgroup/a/b/memory.stat", "file 2000\ninactive_file 500\nactive_file 200\n");
    assert_memory(4000, 1700, 256000, 128000);
    // Its siblings have used most of the parent's larger limit.
    write_file("sys/fs/cgroup/a/memory.max", "9000\n");
    write_file("sys/fs/cgroup/a/memory.current", "8900\n");
    write_file("sys/fs/cgroup/a/memory.swap.max", "0\n");
    assert_memory(4000, 100, 0, 0);
    write_file("sys/fs/cgroup/a/b/memory.high", "2000\n");
    write_file("sys/fs/cgroup/a/memory.swap.max", "600\n");
    write_file("sys/fs/cgroup/a/memory.swap.current", "200\n");
    assert_memory(2000, 0, 600, 400);
}

static void version_1_limits(void **state) {
    (void)state;
    write_file("proc/self/cgroup", "4:memory:/docker/abc\n3:cpu:/other\n0::/\n");
    write_file("sys/fs/cgroup/memory/other/memory.limit_in_bytes", "1\n");
    write_file("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    write_file("sys/fs/cgroup/memory/memory.memsw.limit_in_bytes", "9223372036854771712\n");
    write_meminfo();
    write_file("sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n");
    write_file("sys/fs/cgroup/memory/memory.usage_in_bytes", "3000\n");
    write_file("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 500\n");
    assert_memory(4000, 1500, 256000, 128000);
    write_file("sys/fs/cgroup/memory/memory.memsw.limit_in_bytes", "5000\n");
    write_file("sys/fs/cgroup/memory/memory.memsw.usage_in_bytes", "3300\n");
    assert_memory(4000, 1500, 1000, 700);
}

static void a_system_that_does_not_say_gives_the_reason(void **state) {
    (void)state;
    tm_system_memory memory;
    write_file("proc/meminfo", "MemTotal: 1000 kB\n");
    ASSERT_FAILS(tm_system_read_memory(".", &memory), TUNEMUL_IO, "MemAvailable");
}

static void add_kind(hwloc_topology_t hardware, const char *threads, int strength, char *mhz) {
    hwloc_cpuset_t set = hwloc_bitmap_alloc();
    struct hwloc_info_s frequency = {"FrequencyMaxMHz", mhz};
    REQUIRE(hwloc_bitmap_list_sscanf(set, threads) == 0);
    REQUIRE(hwloc_cpukinds_register(hardware, set, strength, 1, &frequency, 0) == 0);
    hwloc_bitmap_free(set);
}

static void only_the_parts_that_may_be_used_are_listed(void **state) {
    (void)state;
    hwloc_topology_t hardware;
    REQUIRE(hwloc_topology_init(&hardware) == 0);
    REQUIRE(hwloc_topology_set_synthetic(hardware, "pack:2 [numa(memory=8192)] l3:1(size=4096) "
                                                   "l1d:4(size=512) core:1 pu:2") == 0);
    REQUIRE(hwloc_topology_load(hardware) == 0);
    add_kind(hardware, "0-5", 1, "5000");
    add_kind(hardware, "6-15", 0, "3000");
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    REQUIRE(hwloc_bitmap_list_sscanf(allowed, "1-9") == 0);
    tm_profile_cpu cpu = {0};
    ASSERT_OK(tm_list_cpu_parts(hardware, allowed, &cpu));
    hwloc_bitmap_free(allowed);
    hwloc_topology_destroy(hardware);

    static const tm_core_kind kinds[] = {{"performance", 3, 5, 5000}, {"efficiency", 2, 4, 3000}};
    static const tm_cache caches[] = {{"L1d", 512, 5}, {"L3", 4096, 2}};
    static const tm_numa_node nodes[] = {{0, 7, 8192}, {1, 2, 8192}};
    REQUIRE(cpu.core_kind_count == 2 && cpu.cache_count == 2 && cpu.numa_node_count == 2);
    assert_memory_equal(cpu.core_kinds, kinds, sizeof kinds);
    assert_memory_equal(cpu.caches, caches, sizeof caches);
    assert_memory_equal(cpu.numa_nodes, nodes, sizeof nodes);
    free(cpu.core_kinds);
    free(cpu.caches);
    free(cpu.numa_nodes);
}

static void the_fallback_scratch_file_has_no_name_either(void **state) {
    (void)state;
    write_file("folder/.keep", "");
    REQUIRE(remove("folder/.keep") == 0);
    const int file = tm_open_and_unlink("folder");
    REQUIRE(file >= 0 && rmdir("folder") == 0 && write(file, "x", 1) == 1 && close(file) == 0);
    assert_int_equal(tm_open_and_unlink("folder"), -1);
}

static void a_full_or_read_only_disk_is_not_written_to(void **state) {
    (void)state;
    static const tm_volume volumes[] = {{.free_bytes = 39 << 20},
                                        {.free_bytes = INT64_MAX, .read_only = true}};
    for (size_t i = 0; i < TM_COUNT(volumes); i++) {
        tm_profile_disk disk;
        ASSERT_OK(tm_probe_volume(&(tm_disk_request){".", NULL, 1, 1}, &volumes[i], &(tm_watch){0},
                                  &disk));
        ASSERT_CONTAINS(disk.random_write_gbps.missing, disk.read_only ? "read-only" : "no room");
        REQUIRE(disk.read_only == volumes[i].read_only && disk.written_bytes == 0);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(version_2_limits),
        TEST(version_1_limits),
        TEST(a_system_that_does_not_say_gives_the_reason),
        TEST(only_the_parts_that_may_be_used_are_listed),
        TEST(the_fallback_scratch_file_has_no_name_either),
        TEST(a_full_or_read_only_disk_is_not_written_to),
    };
    return RUN_TESTS(tests, argc, argv);
}
