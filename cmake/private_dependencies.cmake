# A host's machine may have neither hwloc nor Jansson, or other releases of them. So the plug-in gets
# copies of its own, in the object `private_dependencies`, where the system has static libraries.
set(private_dependencies "")
if(WIN32)
  return() # everything is linked statically there
endif()

foreach(name hwloc jansson)
  find_library(TUNEMUL_STATIC_${name} lib${name}.a HINTS ${tunemul_dependencies_LIBRARY_DIRS} NO_CMAKE_FIND_ROOT_PATH)
  list(APPEND archives ${TUNEMUL_STATIC_${name}})
endforeach()

# cmake/private_dependencies.c says why these are renamed.
set(renames "")
foreach(name stdin stdout stderr program_invocation_name dlopen udev_new udev_unref udev_device_unref
        udev_device_new_from_subsystem_sysname udev_device_get_property_value)
  list(APPEND renames --redefine-sym=${name}=tm_private_${name})
endforeach()

# Systems build these libraries in many ways, so only a trial shows whether they need nothing more.
set(joined ${PROJECT_BINARY_DIR}/CMakeFiles/private_dependencies.o)
set(glue ${CMAKE_CURRENT_LIST_DIR}/private_dependencies.c)
set(failed "no static libraries")
if(TUNEMUL_STATIC_hwloc AND TUNEMUL_STATIC_jansson)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${archives})
  execute_process(COMMAND ${CMAKE_LINKER} -r --whole-archive ${archives} -o ${joined}.whole ERROR_QUIET)
  execute_process(COMMAND ${CMAKE_OBJCOPY} ${renames} ${joined}.whole ${joined}.new ERROR_QUIET)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -shared -fPIC -D_GNU_SOURCE ${glue} ${joined}.new -o ${joined}.so
                          -Wl,-z,defs,-z,text,--version-script=${PROJECT_SOURCE_DIR}/plugin/exports.map,--undefined-version
                          -pthread -ldl -lm
                  RESULT_VARIABLE failed ERROR_QUIET)
endif()
if(failed)
  message(STATUS "The plug-in will need the system's hwloc and Jansson: no static ones suit it")
else()
  configure_file(${joined}.new ${joined} COPYONLY) # which keeps its date if it is the same
  set(private_dependencies ${joined} ${glue})
endif()
file(REMOVE ${joined}.whole ${joined}.new ${joined}.so)
