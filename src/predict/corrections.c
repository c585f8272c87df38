#include "predict/corrections.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

typedef struct unit {
    const char *name; // the longer of two that start alike comes first; NULL ends a list
    double factor;
} unit;

// clang-format off
static const unit sizes[] = {
    {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40},
    {"KB", 1e3}, {"MB", 1e6}, {"GB", 1e9}, {"TB", 1e12},
    {"K", 0x1p10}, {"M", 0x1p20}, {"G", 0x1p30}, {"T", 0x1p40}, {"B", 1}, {"", 1}, {0}};
static const unit speeds[] = {
    {"Mbit/s", 1e6}, {"Mbit", 1e6}, {"Mbps", 1e6}, {"Gbit/s", 1e9}, {"Gbit", 1e9}, {"Gbps", 1e9}, {0}};
static const unit times[] = {{"ms", 1e-3}, {"us", 1e-6}, {"\xc2\xb5s", 1e-6}, {0}};
// clang-format on

static const char *skip_spaces(const char *text) { return text + strspn(text, " \t\r\n"); }

// What follows `word` and any spaces. NULL if the text does not start with it.
static const char *after(const char *text, const char *word) {
    const size_t length = strlen(word);
    return text && tm_strncasecmp(text, word, length) == 0 ? skip_spaces(text + length) : NULL;
}

// Returns their count.
static int take_digits(const char **text, double *number) {
    int count = 0;
    for (; **text >= '0' && **text <= '9'; count++) *number = 10 * *number + (*(*text)++ - '0');
    return count;
}

// Not strtod, whose decimal point is the calling program's.
static bool take_quantity(const char **text, const unit *units, double *quantity) {
    const char *rest = *text;
    double number = 0;
    const int whole = take_digits(&rest, &number);
    rest += *rest == '.';
    const int decimals = take_digits(&rest, &number);
    for (; whole + decimals > 0 && units->name; units++) {
        const char *end = after(skip_spaces(rest), units->name);
        const double value = number * units->factor / pow(10, decimals);
        if (!end || !(value < 0x1p62)) continue;
        *quantity = value;
        *text = end;
        return true;
    }
    return false;
}

static bool ends_item(const char *text) { return *text == '\0' || *text == ','; }
static int item_length(const char *item) { return (int)strcspn(item, ","); }

bool tm_find_item(const char **list) {
    if (*list) *list += strspn(*list, ", \t\r\n");
    return *list && **list;
}

// Names that differ only in their letters' case go by the exact one.
tm_member *tm_take_member(const tm_cluster *cluster, const char **list) {
    const char *item = *list;
    tm_member *found = NULL;
    for (size_t i = 0; i < cluster->member_count; i++) {
        const char *name = cluster->members[i].node->name, *rest = after(after(item, name), "=");
        if (!rest || (found && strncmp(item, name, strlen(name)) != 0)) continue;
        found = &cluster->members[i];
        *list = rest;
    }
    return found;
}

tunemul_status tm_refuse_member(const tm_cluster *cluster, const char *item, const char *form) {
    char names[512] = "";
    for (size_t i = 0; i < cluster->member_count; i++)
        tm_append_item(names, sizeof names, cluster->members[i].node->name);
    return TM_FAIL(TUNEMUL_INVALID, "'%.*s' is not %s, where NAME is one of %s", item_length(item),
                   item, form, names);
}

static tm_holder *take_holder(const tm_cluster *cluster, const char **list) {
    for (size_t i = 0; i < cluster->holder_count; i++) {
        tm_holder *holder = &cluster->holders[i];
        const char *rest = after(after(*list, cluster->members[holder->member].node->name), "/");
        rest = after(after(rest, tm_holder_device(holder)->name), "=");
        if (!rest) continue;
        *list = rest;
        return holder;
    }
    return NULL;
}

static tunemul_status take_size(const char **list, int64_t *bytes) {
    const char *value = *list;
    double size = 0;
    if (!take_quantity(list, sizes, &size) || !ends_item(*list))
        return TM_FAIL(TUNEMUL_INVALID, "'%.*s' is not a size, such as 512MiB or 7.5GiB",
                       item_length(value), value);
    if (size > 0 && size < 0x1p20)
        return TM_FAIL(TUNEMUL_INVALID,
                       "'%.*s' is less than 1 MiB; give a size with its unit, such as 7.5GiB",
                       item_length(value), value);
    *bytes = (int64_t)size;
    return TUNEMUL_OK;
}

// The name of a server with one GPU and no CPU stands for that GPU.
static tunemul_status take_memory(tm_cluster *cluster, const char **list) {
    const char *item = *list;
    tm_member *member = tm_take_member(cluster, list);
    tm_holder *holder = member ? NULL : take_holder(cluster, list);
    if (!member && !holder) return tm_refuse_member(cluster, item, "NAME=SIZE or NAME/DEVICE=SIZE");
    if (holder && tm_is_cpu(&holder->engine)) member = &cluster->members[holder->member];
    if (member && (member->first == member->end || cluster->holders[member->first].in_ram)) {
        member->ram_was_given = true;
        return take_size(list, &member->ram);
    }
    if (member) holder = &cluster->holders[member->first];
    if (member && member->end - member->first > 1)
        return TM_FAIL(TUNEMUL_INVALID, "%s has several GPUs; name one, as in %s/%s=SIZE",
                       member->node->name, member->node->name, tm_holder_device(holder)->name);
    holder->margin = 0;
    return take_size(list, &holder->room);
}

tunemul_status tm_correct_memory(tm_cluster *cluster, const char *list) {
    while (tm_find_item(&list)) TM_TRY(take_memory(cluster, &list));
    return TUNEMUL_OK;
}

// What was not given stays assumed.
static tunemul_status take_link(const char **list, tm_link_speed *link) {
    const char *value = *list;
    *link = (tm_link_speed){.latency_assumed = true, .bandwidth_assumed = true};
    for (const char *rest = value; rest; rest = after(*list, ":")) {
        double bits = 0;
        *list = rest;
        if (take_quantity(list, times, &link->latency)) {
            link->latency_assumed = false;
        } else if (take_quantity(list, speeds, &bits) && bits > 0) {
            link->bandwidth = tm_payload_bandwidth(bits);
            link->bandwidth_assumed = false;
        } else {
            break;
        }
        if (ends_item(*list)) return TUNEMUL_OK;
    }
    return TM_FAIL(TUNEMUL_INVALID,
                   "'%.*s' is not a link's speed, its round trip or both, such as 2.5Gbit or "
                   "200Mbit:4ms",
                   item_length(value), value);
}

static void correct_link(tm_link_speed *link, tm_link_speed given, bool only_assumed) {
    if (!given.latency_assumed && (link->latency_assumed || !only_assumed)) {
        link->latency = given.latency;
        link->latency_assumed = false;
    }
    if (!given.bandwidth_assumed && (link->bandwidth_assumed || !only_assumed)) {
        link->bandwidth = given.bandwidth;
        link->bandwidth_assumed = false;
    }
}

tunemul_status tm_correct_links(tm_cluster *cluster, const char *list) {
    tm_link_speed others = {.latency_assumed = true, .bandwidth_assumed = true}, given;
    while (tm_find_item(&list)) {
        tm_member *member = tm_take_member(cluster, &list);
        if (!member && list[strcspn(list, "=,")] == '=')
            return tm_refuse_member(cluster, list, "NAME=SPEED:TIME");
        if (member == &cluster->members[TM_HEAD])
            return TM_FAIL(TUNEMUL_INVALID,
                           "%s is the head; name the machine at the link's far end",
                           member->node->name);
        TM_TRY(take_link(&list, &given));
        correct_link(member ? &member->link : &others, given, false);
    }
    for (size_t i = 0; i < cluster->member_count; i++)
        correct_link(&cluster->members[i].link, others, true);
    return TUNEMUL_OK;
}
