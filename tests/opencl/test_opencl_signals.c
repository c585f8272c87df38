// A driver installs its signal handlers once in a process, so this needs a program of its own.
#include <signal.h>
#include <stdlib.h>

#include "support_opencl.h"

static void own_handler(int number) { (void)number; }
static void drivers_handler(int number) { (void)number; }

static cl_int intrusive_wait(cl_uint count, const cl_event *events) {
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = drivers_handler}, NULL);
    tm_cl.WaitForEvents = real_cl.WaitForEvents;
    return real_cl.WaitForEvents(count, events);
}

static void check_handlers(const struct sigaction before[NSIG]) {
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;
        if (sigaction(number, NULL, &now) == 0 && now.sa_handler != before[number].sa_handler)
            FAIL("signal %d has another handler", number);
    }
}

static void the_program_keeps_its_handlers(void **state) {
    (void)state;
    static struct sigaction before[NSIG];
    REQUIRE(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = own_handler}, NULL) == 0);
    for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &before[number]);
    setenv("TUNEMUL_TEST_ALL", "1", 1); // or load_driver would start the driver itself
    load_driver(NULL);
    tunemul_context *context = open_opencl();
    check_handlers(before);
    tm_cl.WaitForEvents = intrusive_wait;
    for (int i = 0; i < 2; i++) {
        check_multiply(context, dense_layout(USUAL_TYPE, 1, 8, 256), AT_END);
        check_handlers(before);
    }
    assert_true(warnings == 0 && tm_cl.WaitForEvents == real_cl.WaitForEvents);
    tunemul_destroy(context);
    check_handlers(before);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {TEST(the_program_keeps_its_handlers)};
    return RUN_TESTS(tests, argc, argv);
}
