#include "cli/output/page/html.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/unicode.h"
#include "cli/output/message.h"

enum { MOST_TEXT_BYTES = 2 * TM_PATH_BYTES };

static const char style[] =
    ":root{color-scheme:light dark;--ink:#1b1f24;--faint:#616b76;--rule:#dde1e6;--paper:#fff}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e6e9ed;--faint:#9aa4af;--rule:#363c44;--paper:#"
    "14171b}}\n"
    "body{font:15px/1.5 system-ui,sans-serif;color:var(--ink);background:var(--paper);"
    "max-width:1120px;margin:0 auto;padding:0 20px 40px;overflow-wrap:anywhere}\n"
    "h1{font-size:24px}h2{font-size:19px;margin:32px 0 8px;border-bottom:1px solid var(--rule)}\n"
    "p{color:var(--faint);margin:8px 0}\n"
    ".table{overflow-x:auto;margin:12px 0}table{border-collapse:collapse;font-size:14px}\n"
    "th,td{text-align:left;padding:3px 20px 3px 0;border-bottom:1px solid var(--rule);"
    "overflow-wrap:break-word}\n"
    ".number{text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums}\n"
    "dl{display:flex;flex-wrap:wrap;gap:4px "
    "28px}dt{color:var(--faint);font-size:13px}dd{margin:0}\n"
    ".charts{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(100%,440px),1fr));gap:"
    "20px 32px}\n"
    "figure{margin:0}figcaption{font-weight:600}\n"
    "figure ul{list-style:none;display:flex;flex-wrap:wrap;gap:0 "
    "16px;margin:0;padding:0;font-size:13px}\n"
    "li i{display:inline-block;width:10px;height:10px;margin-right:6px;background:var(--c)}\n"
    "svg{width:100%;font-size:12px}text{fill:var(--faint)}.grid{stroke:var(--rule)}\n"
    "polyline{fill:none;stroke:var(--c);stroke-width:2.2}polyline.muted{stroke-width:1}\n"
    ".spread{fill:none;stroke:var(--ink)}\n"
    "circle,rect{fill:var(--c)}.mark line{stroke:var(--ink);stroke-dasharray:3 3}.mark "
    "text{fill:var(--ink)}\n"
    ".muted{--c:#9aa4af}.c0{--c:#2378c4}.c1{--c:#e0750b}.c2{--c:#1a9a6c}.c3{--c:#c75a9c}"
    ".c4{--c:#8465d0}.c5{--c:#b09a00}\n";

static struct {
    char *text;
    size_t length, room;
} page;

void page_markup(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (page.length + length >= page.room) {
        page.room = 2 * (page.length + length + 1);
        char *larger = cli_allocate(page.room);
        if (page.text) memcpy(larger, page.text, page.length);
        free(page.text);
        page.text = larger;
    }
    va_start(arguments, format);
    vsnprintf(page.text + page.length, length + 1, format, arguments);
    va_end(arguments);
    page.length += length;
}

void page_text(const char *text) {
    char own[MOST_TEXT_BYTES];
    snprintf(own, sizeof own, "%s", text);
    tm_make_harmless(own);
    for (const char *at = own; *at; at++) {
        if (strchr("<>&\"'", *at)) page_markup("&#%d;", *at);
        else page_markup("%c", *at);
    }
}

void page_element(const char *tag, const char *format, ...) {
    char text[MOST_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    page_markup("<%s>", tag);
    page_text(text);
    page_markup("</%s>\n", tag);
}

void page_begin(const char *title) {
    page_markup("<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                "<meta name=\"viewport\" content=\"width=device-width\">\n"
                "<meta http-equiv=\"Content-Security-Policy\" "
                "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n<style>\n%s</style>\n",
                style);
    page_element("title", "%s", title);
    page_element("h1", "%s", title);
}

char *page_end(void) {
    page_markup("</html>");
    char *text = page.text;
    memset(&page, 0, sizeof page);
    return text;
}
