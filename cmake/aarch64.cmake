# A toolchain for AArch64 Linux, with the libraries that scripts/arm64_libraries.sh has unpacked into
# the build folder's `arm64`.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

# CMake reads this again for each trial build, which has a folder of its own but the same environment.
get_property(is_trial GLOBAL PROPERTY IN_TRY_COMPILE)
if(is_trial)
  return()
endif()

set(arm64 ${CMAKE_BINARY_DIR}/arm64)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${arm64})
set(ENV{PKG_CONFIG_LIBDIR} ${arm64}/usr/lib/aarch64-linux-gnu/pkgconfig)
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES ${arm64}/usr/include/aarch64-linux-gnu)
set(CMAKE_EXE_LINKER_FLAGS_INIT -Wl,-rpath-link,${arm64}/usr/lib/aarch64-linux-gnu)
