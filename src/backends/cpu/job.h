// A product on one kernel, cut into tasks.
#pragma once

#include "backends/cpu/driver.h"
#include "backends/cpu/queue.h"

enum { TM_MOST_PANELS = 8 }; // in one task

typedef struct tm_job {
    const tm_kernel *kernel;
    const tunemul_product *product;
    const tm_routing *routing; // may be NULL
    const tm_type *type;
    int64_t groups, units;
    int64_t most_rows, all_rows; // in one group, and in all
    int64_t task_columns, task_rows, column_parts, row_parts;
    // Tasks go by slice of the columns, group, column and row. Experts have a slice for each
    // worker, which then reads the same rows of every expert, whichever of them a call uses.
    int64_t slices;
    int64_t prepared_units; // in one task of preparing X
    int workers, preparers;
    // The workspace holds X as [group][unit][row], then the workers' and preparers' ranges, then
    // each worker's scratch: totals as [panel][row][column], then one unpacked unit of each panel.
    int64_t x_bytes, totals_bytes, scratch_bytes;
    char *x;
    tm_task_range *ranges;
    char *scratch;
} tm_job;

// `rows` is 0 or less past the end of a group that is shorter than the longest.
typedef struct tm_task {
    tm_group group;
    int64_t first_column, columns, panels, first_row, rows;
} tm_task;

tm_job tm_job_plan(const tm_blocking *blocking, const tunemul_product *product,
                   const tm_routing *routing, int workers);
int64_t tm_job_workspace(const tm_job *job);
void tm_job_place(tm_job *job, void *workspace);

tm_task tm_job_task(const tm_job *job, int64_t index);
// The task after `index`, which must exist. False if it has the same weights.
bool tm_job_next_weights(const tm_job *job, int64_t index, tm_task *next);
void tm_job_panel(const tm_job *job, int64_t matrix, int64_t column, tm_panel_rows *panel);

// A tunemul_task that brings X into the kernel's format.
void tm_job_prepare(void *job, int worker, int workers);

static inline int64_t tm_job_tasks(const tm_job *job) {
    return job->groups * job->column_parts * job->row_parts;
}

static inline tm_group tm_job_group(const tm_job *job, int64_t index) {
    return job->routing ? job->routing->groups[index]
                        : (tm_group){index, index * job->most_rows, job->most_rows};
}

static inline int64_t tm_job_unit_values(const tm_job *job, int64_t unit) {
    return tm_min(TM_UNIT, job->product->k - unit * TM_UNIT);
}

static inline char *tm_job_prepared(const tm_job *job, const tm_group *group, int64_t unit,
                                    int64_t row) {
    return job->x +
           (group->first * job->units + unit * group->rows + row) * job->kernel->format->unit_bytes;
}

// In a packed copy, which holds every unit of every panel, unpacked.
static inline int64_t tm_job_packed_offset(const tm_job *job, int64_t matrix, int64_t column,
                                           int64_t unit) {
    const int64_t width = job->kernel->columns;
    const int64_t panel = matrix * tm_ceil_div(job->product->n, width) + column / width;
    return tm_mul(panel * job->units + unit, job->kernel->unpacked_bytes);
}
