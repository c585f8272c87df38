# The tests that also run on Windows: those of the kernels, and of the layer over the system.
pkg_check_modules(cmocka REQUIRED cmocka>=1.1.5)
set(unit ${PROJECT_SOURCE_DIR}/tests/unit)
list(TRANSFORM cmocka_LIBRARY_DIRS APPEND /libcmocka.dll.a OUTPUT_VARIABLE cmocka_library)
file(COPY ${cmocka_LIBRARY_DIRS}/../bin/ DESTINATION ${CMAKE_CURRENT_BINARY_DIR})

include(${PROJECT_SOURCE_DIR}/tests/support.cmake)
target_include_directories(tunemul_test_support SYSTEM PUBLIC ${cmocka_INCLUDE_DIRS})
target_link_libraries(tunemul_test_support PUBLIC ${cmocka_library})

foreach(name test_kernels test_attention test_op_kernels test_system)
  add_executable(${name} ${unit}/${name}.c)
  target_link_libraries(${name} PRIVATE tunemul_test_support tunemul_internal)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
