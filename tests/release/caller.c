// An outside program, in the common part of C and C++, that passes every struct that may grow.
//
// Usage: caller PROFILE [STRUCT]
//
// The named struct gets a last byte of 1, as if the program used its last field.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <tunemul.h>

enum { M = 2, N = 8, K = 32, PROFILE_BYTES = 1 << 20 };

static const char model[] = "tinyllama-1.1b:q4_k_m";
static const char *marked = "";

static void require(bool holds, const char *complaint) {
    if (holds) return;
    fprintf(stderr, "%s\n", complaint);
    exit(EXIT_FAILURE);
}

static void check(tunemul_status status) { require(status == TUNEMUL_OK, tunemul_last_error()); }

// Zeroed, and followed by a page that ends the program if the library touches it.
static void *new_struct(size_t size, const char *name) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages =
        (char *)mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0, "no memory");
    if (strcmp(name, marked) == 0) pages[page - 1] = 1;
    return memcpy(pages + page - size, &size, sizeof size);
}
#define NEW(type) ((type *)new_struct(sizeof(type), #type))

static bool decline(void *offers, const tunemul_product *product, int workers, size_t *bytes) {
    (void)workers;
    *bytes = 0;
    *(int *)offers += product->n == N;
    return false;
}

static tunemul_status fail(void *user, const tunemul_product *product, int workers, void *workspace,
                           tunemul_run *run) {
    (void)user, (void)product, (void)workers, (void)workspace, (void)run;
    return TUNEMUL_FAILED;
}

static void tune(tunemul_context *context) {
    static int offers;
    tunemul_strategy *strategy = NEW(tunemul_strategy);
    strategy->name = "declines";
    strategy->stages[TUNEMUL_COMPUTE].backend = "mine";
    strategy->stages[TUNEMUL_COMPUTE].mode = TUNEMUL_SERIAL;
    strategy->accepts = decline;
    strategy->run = fail;
    strategy->user = &offers;
    check(tunemul_register_strategy(context, strategy));

    const tunemul_shape shape = {TUNEMUL_F32, N, K};
    tunemul_tune_options *options = NEW(tunemul_tune_options);
    options->effort = TUNEMUL_QUICK;
    options->max_batch = 1;
    check(tunemul_tune(context, &shape, 1, options));
    require(offers > 0, "the strategy was offered nothing");
}

static void multiply(tunemul_context *context) {
    static float w[N * K], x[M * K], y[M * N];
    for (int i = 0; i < N * K; i++) w[i] = 2;
    for (int i = 0; i < M * K; i++) x[i] = 3;
    tunemul_product *product = NEW(tunemul_product);
    const tunemul_product dense = tunemul_dense_product(TUNEMUL_F32, M, N, K, w, x, y);
    memcpy(product, &dense, sizeof dense - 1); // but for the marked byte
    check(tunemul_multiply(context, product, NULL, 0));
    for (int i = 0; i < M * N; i++) require(y[i] == 6 * K, "the matmul is wrong");

    tunemul_packed *packed;
    check(tunemul_pack(context, product, &packed));
    tunemul_packed_free(packed);
}

static void probe(tunemul_context *context) {
    tunemul_probe_options *options = NEW(tunemul_probe_options);
    options->probes = TUNEMUL_PROBE_CPU;
    options->name = "probed";
    options->passes = 1;
    tunemul_profile *profile;
    char *json;
    check(tunemul_probe(context, options, &profile));
    check(tunemul_profile_serialize(profile, &json));
    require(strstr(json, "\"probed\"") != NULL, "the profile lacks its name");
    free(json);
    tunemul_profile_free(profile);
}

static void predict(const tunemul_profile *profile) {
    tunemul_predict_options *options = NEW(tunemul_predict_options);
    options->context = 1024;
    tunemul_prediction *prediction = NEW(tunemul_prediction);
    check(tunemul_predict(profile, model, options, prediction));
    require(prediction->struct_size == sizeof *prediction && prediction->context == 1024 &&
                prediction->generation_tps > 0,
            "the prediction is wrong");
}

static void plan(const tunemul_profile *profile) {
    tunemul_predict_options *request = NEW(tunemul_predict_options);
    request->context = 1024;
    tunemul_plan_options *options = NEW(tunemul_plan_options);
    options->request = request;
    tunemul_split *split;
    check(tunemul_plan(&profile, 1, model, options, &split));
    require(split->context == 1024 && split->share_count > 0 && split->shares[0]->layers > 0,
            "the split is wrong");
    tunemul_split_free(split);
}

static tunemul_profile *load_profile(const char *path) {
    static char json[PROFILE_BYTES];
    FILE *file = fopen(path, "re");
    require(file != NULL, "the profile cannot be opened");
    const size_t bytes = fread(json, 1, sizeof json, file);
    fclose(file);
    tunemul_profile *profile;
    check(tunemul_profile_parse(json, bytes, &profile));
    return profile;
}

int main(int count, char **arguments) {
    require(count > 1, "name a profile");
    if (count > 2) marked = arguments[2];

    tunemul_options *options = NEW(tunemul_options);
    options->store = "";
    options->backends = "cpu";
    tunemul_context *context;
    check(tunemul_create(options, &context));
    multiply(context);
    tune(context);

    tunemul_profile *profile = load_profile(arguments[1]);
    predict(profile);
    plan(profile);
    tunemul_profile_free(profile);

    probe(context);
    tunemul_destroy(context);
    puts(tunemul_version());
    return EXIT_SUCCESS;
}
