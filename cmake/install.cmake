# No installed file names the prefix, so the tree can be moved.
install(TARGETS tunemul_cli ggml-tunemul LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
if(NOT WIN32)
  install(TARGETS tunemul-preload LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  install(FILES docs/tunemul.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
if(TUNEMUL_HAS_CUDA)
  install(TARGETS tunemul-cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
set(documents ${CMAKE_INSTALL_DATAROOTDIR}/doc/tunemul)
install(FILES LICENSE DESTINATION ${documents} RENAME copyright) # the name that Debian requires
install(FILES CHANGELOG.md DESTINATION ${documents})
install(DIRECTORY docs/ DESTINATION ${documents} FILES_MATCHING PATTERN *.md PATTERN *.json)

# The licences of what is linked in or comes along, where Debian keeps them.
set(bundled "")
if(private_dependencies OR WIN32)
  list(APPEND bundled libhwloc-dev libjansson-dev)
endif()
if(WIN32)
  list(APPEND bundled gcc-mingw-w64-base mingw-w64-common)
elseif(TUNEMUL_PORTABLE)
  list(APPEND bundled libgomp1)
endif()
foreach(package ${bundled})
  get_filename_component(licence /usr/share/doc/${package}/copyright REALPATH)
  install(FILES ${licence} DESTINATION ${documents}/licences RENAME ${package} OPTIONAL)
endforeach()

if(TUNEMUL_PORTABLE)
  return()
endif()
install(TARGETS tunemul tunemul_static tunemul_ggml EXPORT tunemul
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/tunemul.h include/tunemul_ggml.h TYPE INCLUDE)

# For find_package. A program written against one release works with every later one.
include(CMakePackageConfigHelpers)
set(version_file ${PROJECT_BINARY_DIR}/tunemulConfigVersion.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY AnyNewerVersion)
install(FILES ${version_file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/tunemul)
install(EXPORT tunemul NAMESPACE tunemul:: FILE tunemulConfig.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/tunemul)

# For pkg-config, whose --static would still let the linker prefer the shared library.
file(RELATIVE_PATH installed_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN system_libraries " " system_flags)
foreach(name tunemul tunemul-static)
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
