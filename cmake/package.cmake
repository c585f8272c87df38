# `cpack` writes a tarball and, where Debian's tools are, a .deb. For Windows it writes a zip.
set(CPACK_GENERATOR TGZ)
set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
    GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE) # whatever the packager's umask
if(WIN32)
  set(CPACK_GENERATOR ZIP)
  set(CPACK_SYSTEM_NAME windows-x86_64)
endif()
if(TUNEMUL_PORTABLE)
  include(CPack)
  return()
endif()

find_program(TUNEMUL_SHLIBDEPS dpkg-shlibdeps)
if(TUNEMUL_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()

set(CPACK_PACKAGE_CONTACT "The tunemul authors")
set(CPACK_PACKAGE_DESCRIPTION "\
tunemul makes an installed llama.cpp faster on the CPU, with no rebuild and no
converted model. This package has the command, the plug-in, and the C library
with its header.")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
# CPack's own shlibs file comes with a warning for each plug-in.
set(control ${PROJECT_BINARY_DIR}/CMakeFiles/debian)
get_target_property(soversion tunemul SOVERSION)
file(WRITE ${control}/shlibs "libtunemul ${soversion} tunemul (>= ${PROJECT_VERSION})\n")
file(WRITE ${control}/triggers "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${control}/shlibs ${control}/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
if(CMAKE_CROSSCOMPILING)
  # dpkg-shlibdeps knows only this machine's libraries.
  string(REPLACE aarch64 arm64 architecture ${CMAKE_SYSTEM_PROCESSOR})
  string(REPLACE x86_64 amd64 CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${architecture})
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6, libgomp1, libhwloc15, libjansson4")
  if(TUNEMUL_CURL AND tunemul_curl_FOUND)
    string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libcurl4")
  endif()
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()

# What is loaded at run time, and what the static library links.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libopenblas0)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libhwloc-dev, libjansson-dev")
if(TUNEMUL_HAS_OPENCL)
  string(APPEND CPACK_DEBIAN_PACKAGE_SUGGESTS ", libopencl1, opencl-icd, libclblast1")
endif()
if(TUNEMUL_HAS_CUDA)
  string(APPEND CPACK_DEBIAN_PACKAGE_SUGGESTS ", libcuda1, libcublas${CUDAToolkit_VERSION_MAJOR}")
endif()
include(CPack)
