#include "tune/tables.h"

#include "base/size.h"

static json_t *fingerprint_of(const tm_machine *machine, const tm_core *core) {
    return json_pack("{ss ss si ss}", "cpu", machine->topology.cpu, "isa",
                     tm_isa_name(machine->isa), "kernel_revision", TM_KERNEL_REVISION, "table",
                     core->name);
}

static void read_setting(const json_t *settings, const tm_core_setting *setting, tm_core *core) {
    const json_t *value = json_object_get(settings, setting->name);
    for (size_t i = 0; i < setting->value_count && json_is_integer(value); i++)
        if (json_integer_value(value) == setting->values[i])
            *tm_setting_in(core, setting) = setting->values[i];
}

static double read_speedup(const json_t *tuned, const char *key) {
    const double speedup = json_number_value(json_object_get(tuned, key));
    return speedup > 0 ? speedup : 1;
}

tunemul_status tm_table_read(const json_t *document, const tm_machine *machine,
                             const tm_core *untuned, tm_tuned_table *table) {
    json_t *fingerprint = fingerprint_of(machine, untuned);
    if (!fingerprint) return TM_OUT_OF_MEMORY();
    const json_t *tuned = json_object_get(tm_store_entry(document, "tables", fingerprint), "tuned");
    json_decref(fingerprint);
    const json_int_t effort = json_integer_value(json_object_get(tuned, "effort"));
    *table = (tm_tuned_table){*untuned,
                              read_speedup(tuned, "prompt_speedup"),
                              read_speedup(tuned, "generation_speedup"),
                              (tunemul_effort)tm_clamp(effort, TUNEMUL_QUICK, TUNEMUL_EXHAUSTIVE),
                              json_is_true(json_object_get(tuned, "complete")),
                              (int)tm_clamp(json_integer_value(json_object_get(tuned, "steps")), 0,
                                            TM_CORE_SETTINGS + 1)};
    for (int i = 0; i < TM_CORE_SETTINGS; i++)
        read_setting(json_object_get(tuned, "settings"), &tm_core_settings[i], &table->core);
    return TUNEMUL_OK;
}

static json_t *to_json(const tm_tuned_table *table) {
    json_t *settings = json_object();
    for (int i = 0; i < TM_CORE_SETTINGS; i++) {
        const tm_core_setting *setting = &tm_core_settings[i];
        if (json_object_set_new(settings, setting->name,
                                json_integer(tm_setting_of(&table->core, setting))) == 0)
            continue;
        json_decref(settings);
        return NULL;
    }
    return json_pack("{si si sb sf sf so}", "steps", table->steps, "effort", (int)table->effort,
                     "complete", table->is_complete, "prompt_speedup", table->prompt_speedup,
                     "generation_speedup", table->generation_speedup, "settings", settings);
}

tunemul_status tm_table_save(const char *path, const tm_machine *machine,
                             const tm_tuned_table *table) {
    json_t *fingerprint = fingerprint_of(machine, &table->core), *tuned = to_json(table);
    const tunemul_status status = fingerprint && tuned
                                      ? tm_store_put(path, "tables", fingerprint, "tuned", tuned)
                                      : TM_OUT_OF_MEMORY();
    json_decref(fingerprint);
    json_decref(tuned);
    return status;
}
