#pragma once

// Prints that tunemul is inactive, unless TUNEMUL_LOG turns messages off.
void tm_say_inactive(const char *cause);
