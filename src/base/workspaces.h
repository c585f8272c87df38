// Workspaces that a context lends, one to each call that is running.
#pragma once

#include "base/size.h"
#include "base/status.h"
#include "base/threads.h"

typedef struct tm_workspace {
    struct tm_workspace *next;
    int64_t bytes;
    _Alignas(TM_CACHE_LINE) char data[];
} tm_workspace;

typedef struct tm_workspaces {
    tm_lock lock;
    tm_workspace *idle;
} tm_workspaces;

// NULL, with the last error set, if memory ran out.
tm_workspace *tm_workspace_borrow(tm_workspaces *pool, int64_t bytes);
void tm_workspace_return(tm_workspaces *pool, tm_workspace *workspace);
void tm_workspaces_free(tm_workspaces *pool);
