#include "cli/output/page/bars.h"

#include <math.h>

#include "cli/output/page/html.h"

enum { WIDTH = 520, LEFT = 62, LONGEST = 380, ROW = 34, BAR = 24 };

static double number_at(const json_t *result, const char *key) {
    return json_number_value(json_object_get(result, key));
}

// `reach` is where its label may start.
static void put_bar(int row, const char *name, double tps, double reach, double scale) {
    const int top = 6 + row * ROW, baseline = top + BAR / 2 + 4;
    page_markup("<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>"
                "<rect class=\"%s\" x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"%d\">"
                "<title>%s</title></rect><text x=\"%.1f\" y=\"%d\">%.1f t/s</text>\n",
                LEFT - 6, baseline, name, row ? "c0" : "muted", LEFT, top, tps * scale, BAR, name,
                LEFT + reach * scale + 6, baseline, tps);
}

void page_bars(const json_t *result) {
    const double stock = number_at(result, "stock_tps"), ours = number_at(result, "tunemul_tps");
    const double speedup = number_at(result, "speedup"), depth = number_at(result, "depth");
    // Of few passes, the interval can be so wide that it would dwarf the bars.
    const double low = fmin(ours, ours * number_at(result, "speedup_low") / speedup);
    const double high =
        fmax(ours, fmin(1.5 * ours, ours * number_at(result, "speedup_high") / speedup));
    const double scale = LONGEST / fmax(stock, high);
    page_markup("<figure><figcaption>");
    page_text(json_string_value(json_object_get(result, "test")));
    if (depth > 0) page_markup(" at depth %.0f", depth);
    page_markup(": %.2f×</figcaption><svg viewBox=\"0 0 %d %d\">\n", speedup, WIDTH, 2 * ROW + 6);
    put_bar(0, "Stock", stock, stock, scale);
    put_bar(1, "tunemul", ours, high, scale);
    page_markup("<path class=\"spread\" d=\"M%.1f %dv12v-6H%.1fv-6v12\"/></svg></figure>\n",
                LEFT + low * scale, ROW + BAR / 2, LEFT + high * scale);
}
