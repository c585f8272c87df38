// Thread counts on machines other than this one, and what is asked of this one's system.
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>

#include "machine/cgroup.h"
#include "machine/system.h"
#include "support.h"

static void assert_quota(double cpus) { ASSERT_NEAR(tm_cgroup_cpu_quota("."), cpus, 1e-12); }

static void version_2_quotas(void **state) {
    (void)state;
    assert_quota(0);
    write_file("proc/self/cgroup", "0::/user.slice/a:b\n");
    assert_quota(0);
    write_file("sys/fs/cgroup/user.slice/a:b/cpu.max", "max 100000\n");
    assert_quota(0);
    write_file("sys/fs/cgroup/user.slice/a:b/cpu.max", "250000 100000\n");
    write_file("sys/fs/cgroup/user.slice/sibling/cpu.max", "1000 100000\n");
    assert_quota(2.5);
    write_file("sys/fs/cgroup/user.slice/cpu.max", "400000 100000\n");
    assert_quota(2.5);
    write_file("sys/fs/cgroup/cpu.max", "25000 50000\n");
    assert_quota(0.5);
    write_file("proc/self/cgroup", "0::/\n");
    assert_quota(0.5);
}

static void version_1_quotas(void **state) {
    (void)state;
    write_file("proc/self/cgroup", "5:cpuset:/other\n4:cpuacct,cpu:/docker/abc\n0::/\n");
    write_file("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "1000\n");
    write_file("sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
    write_file("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    write_file("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    assert_quota(0);
    // A container sees its own group at the root of the mount.
    write_file("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n");
    assert_quota(3);
    write_file("sys/fs/cgroup/cpu/docker/abc/cpu.cfs_quota_us", "75000\n");
    write_file("sys/fs/cgroup/cpu/docker/abc/cpu.cfs_period_us", "50000\n");
    assert_quota(1.5);
}

static void odd_cgroup_files_mean_no_limit(void **state) {
    (void)state;
    static const char *const texts[] = {"", "100000", "100000 0", "-5 100000", "words"};
    write_file("proc/self/cgroup", "\nno colons\n1:\n0::/");
    for (size_t i = 0; i < TM_COUNT(texts); i++) {
        write_file("sys/fs/cgroup/cpu.max", texts[i]);
        assert_quota(0);
    }
}

static void add_kind(hwloc_topology_t hardware, const char *threads, int strength) {
    hwloc_cpuset_t set = hwloc_bitmap_alloc();
    REQUIRE(hwloc_bitmap_list_sscanf(set, threads) == 0);
    REQUIRE(hwloc_cpukinds_register(hardware, set, strength, 0, NULL, 0) == 0);
    hwloc_bitmap_free(set);
}

typedef struct example {
    const char *hardware, *allowed, *strong, *weak; // the last two NULL for one kind of core
    double quota;
    int threads;
    const char *counts;
} example;

static tm_machine read_example(const example *example) {
    hwloc_topology_t hardware;
    REQUIRE(hwloc_topology_init(&hardware) == 0);
    REQUIRE(hwloc_topology_set_synthetic(hardware, example->hardware) == 0);
    REQUIRE(hwloc_topology_load(hardware) == 0);
    if (example->strong) {
        add_kind(hardware, example->strong, 1);
        add_kind(hardware, example->weak, 0);
    }
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    REQUIRE(hwloc_bitmap_list_sscanf(allowed, example->allowed) == 0);
    tm_machine machine = {0};
    tm_topology_read(hardware, allowed, &machine.topology);
    machine.topology.quota = example->quota;
    tm_machine_choose_threads(&machine, example->threads);
    hwloc_bitmap_free(allowed);
    hwloc_topology_destroy(hardware);
    return machine;
}

static void thread_counts_respect_the_machine(void **state) {
    (void)state;
    static const char smt[] = "pack:1 core:8 pu:2";
    static const example examples[] = {
        {"core:1 pu:1", "0-", .counts = "1"},
        {"pu:6", "0-", .counts = "6, 3, 1"},
        {smt, "0-", .counts = "8, 16, 4, 1"},
        {"pack:2 core:32 pu:2", "0-", .counts = "64, 128, 32, 1"},
        {"pack:8 core:80 pu:2", "0-", .counts = "640, 1024, 320, 1"},
        {"core:4 pu:2(indexes=0,4,1,5,2,6,3,7)", "0-3", .counts = "4, 2, 1"},
        {smt, "0-3", .counts = "2, 4, 1"},
        {smt, "1,2,5", .counts = "3, 2, 1"},
        {smt, "99", .counts = "1"},
        {smt, "0-", .quota = 3.9, .counts = "3, 2, 1"},
        {smt, "0-", .quota = 0.2, .counts = "1"},
        {smt, "0-", .quota = 12, .counts = "8, 12, 4, 1"},
        {smt, "0-1", .quota = 12, .counts = "1, 2"},
        {smt, "0-", .threads = 5, .counts = "5, 3, 1"},
        {smt, "0-", .threads = 12, .counts = "12, 8, 6, 1"},
        {"core:10 pu:2", "0-", "0-11", "12-19", .counts = "10, 20, 6, 5, 1"},
        {"core:8 pu:1", "0-", "6-7", "0-5", .counts = "8, 2, 4, 1"},
        {"core:8 pu:1", "0-3", "6-7", "0-5", .counts = "4, 2, 1"},
    };
    for (size_t i = 0; i < TM_COUNT(examples); i++) {
        set_case("example %zu, %s", i, examples[i].hardware);
        const tm_machine machine = read_example(&examples[i]);
        char counts[64] = "", count[16];
        for (int j = 0; j < machine.thread_count_total; j++) {
            snprintf(count, sizeof count, "%d", machine.thread_counts[j]);
            tm_append_item(counts, sizeof counts, count);
        }
        assert_string_equal(counts, examples[i].counts);
    }
    clear_case();
}

static void only_reachable_caches_count(void **state) {
    (void)state;
    static const char two[] = "pack:2 l3:1(size=8388608) l2:4(size=1048576) core:1 pu:1";
    assert_int_equal(read_example(&(example){two, .allowed = "0-"}).topology.cache_bytes, 16 << 20);
    assert_int_equal(read_example(&(example){two, .allowed = "5"}).topology.cache_bytes, 8 << 20);
    const example no_l3 = {"l2:4(size=1048576) core:1 pu:1", .allowed = "0-2"};
    assert_int_equal(read_example(&no_l3).topology.cache_bytes, 3 << 20);
}

static void this_process_is_held_to_its_affinity(void **state) {
    (void)state;
    cpu_set_t before, one;
    REQUIRE(sched_getaffinity(0, sizeof before, &before) == 0);
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
    tm_machine machine;
    const tunemul_status status = tm_machine_detect(0, NULL, &machine);
    REQUIRE(sched_setaffinity(0, sizeof before, &before) == 0);
    ASSERT_OK(status);
    assert_int_equal(machine.topology.hardware_threads, 1);
    assert_int_equal(tm_machine_threads(&machine), 1);
}

// The first half of the memory is in use, but only one page of each huge page in the second.
static void moving_to_huge_pages_keeps_the_bytes_and_takes_no_more(void **state) {
    (void)state;
    enum { PAGE = 4 << 10, HUGE_PAGE = 2 << 20, BYTES = 8 * HUGE_PAGE };
    char *memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    for (int at = 0; at < BYTES; at += at < BYTES / 2 ? PAGE : HUGE_PAGE)
        memory[at] = (char)(at / PAGE % 101 + 1);
    unsigned char before[BYTES / PAGE], after[BYTES / PAGE];
    REQUIRE(mincore(memory, BYTES, before) == 0);
    assert_ptr_equal(tm_system_move_to_huge_pages(memory + 1, memory + 9, INFINITY), memory + 9);
    assert_ptr_equal(tm_system_move_to_huge_pages(memory, memory + BYTES, INFINITY),
                     memory + BYTES);
    REQUIRE(mincore(memory, BYTES, after) == 0);
    assert_memory_equal(before, after, sizeof after);
    for (int at = 0; at < BYTES / 2; at += PAGE) assert_int_equal(memory[at], at / PAGE % 101 + 1);
    munmap(memory, BYTES);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(version_2_quotas),
        TEST(version_1_quotas),
        TEST(odd_cgroup_files_mean_no_limit),
        TEST(thread_counts_respect_the_machine),
        TEST(only_reachable_caches_count),
        TEST(this_process_is_held_to_its_affinity),
        TEST(moving_to_huge_pages_keeps_the_bytes_and_takes_no_more),
    };
    return RUN_TESTS(tests, argc, argv);
}
