#include "base/workspaces.h"

#include "base/memory.h"

tm_workspace *tm_workspace_borrow(tm_workspaces *pool, int64_t bytes) {
    tm_lock_take(&pool->lock);
    tm_workspace *workspace = pool->idle;
    if (workspace) pool->idle = workspace->next;
    tm_lock_release(&pool->lock);
    if (workspace && workspace->bytes >= bytes) return workspace;

    // With room to spare, attention's slowly growing products do not allocate at every token.
    if (workspace) bytes = tm_max(bytes, workspace->bytes + workspace->bytes / 4);
    tm_release(workspace);
    workspace = tm_allocate(tm_add(sizeof *workspace, bytes));
    if (workspace) workspace->bytes = bytes;
    return workspace;
}

void tm_workspace_return(tm_workspaces *pool, tm_workspace *workspace) {
    tm_lock_take(&pool->lock);
    workspace->next = pool->idle;
    pool->idle = workspace;
    tm_lock_release(&pool->lock);
}

void tm_workspaces_free(tm_workspaces *pool) {
    while (pool->idle) {
        tm_workspace *next = pool->idle->next;
        tm_release(pool->idle);
        pool->idle = next;
    }
}
