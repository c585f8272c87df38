file(GLOB support_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/unit/support*.c)
add_library(tunemul_test_support OBJECT ${support_sources})
target_link_libraries(tunemul_test_support PUBLIC tunemul_core OpenMP::OpenMP_C)
target_compile_definitions(tunemul_test_support PUBLIC TEST_DATA="${CMAKE_CURRENT_LIST_DIR}/data")
# Tests stand in for the clock and the allocator, so that neither speed nor free memory matters.
foreach(function tm_now tm_seconds_waited malloc calloc tm_allocate_aligned tm_resize_array json_loadb)
  target_link_options(tunemul_test_support INTERFACE LINKER:--wrap=${function})
endforeach()
