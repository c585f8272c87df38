# The CUDA backend's host side needs only the toolkit's headers: the driver, cuBLAS and the module
# that holds the kernels are all loaded at run time.
option(TUNEMUL_CUDA "Build the CUDA backend if nvcc is there" ON)

set(cuda_folder ${PROJECT_SOURCE_DIR}/src/devices/cuda)
if(TUNEMUL_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()

# An nvcc often refuses the system's compiler as too new, which must not cost the whole build.
if(TUNEMUL_CUDA AND CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
  set(trial ${PROJECT_BINARY_DIR}/CMakeFiles/trial.cu)
  file(WRITE ${trial} "#include <cublas_v2.h>\n__global__ void trial() {}\n")
  if(NOT TUNEMUL_WORKING_NVCC STREQUAL CUDAToolkit_NVCC_EXECUTABLE)
    execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ptx ${trial} -o ${trial}.ptx
                    RESULT_VARIABLE failed OUTPUT_VARIABLE complaint ERROR_VARIABLE complaint)
    if(failed)
      message(WARNING "The cuda backend is left out, since nvcc does not work here:\n${complaint}")
    else()
      set(TUNEMUL_WORKING_NVCC ${CUDAToolkit_NVCC_EXECUTABLE} CACHE INTERNAL "")
    endif()
  endif()
  string(COMPARE EQUAL "${TUNEMUL_WORKING_NVCC}" ${CUDAToolkit_NVCC_EXECUTABLE} TUNEMUL_HAS_CUDA)
endif()
if(NOT TUNEMUL_HAS_CUDA)
  target_sources(tunemul_core PRIVATE ${cuda_folder}/absent.c)
  return()
endif()

tunemul_sources_in(cuda_sources src/devices/cuda)
list(REMOVE_ITEM cuda_sources ${cuda_folder}/absent.c)
target_sources(tunemul_core PRIVATE ${cuda_sources})
target_include_directories(tunemul_core SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
set_source_files_properties(${cuda_folder}/module.c PROPERTIES COMPILE_DEFINITIONS
                            INSTALLED_LIBRARIES="${installed_libraries}")

set(cuda_image ${PROJECT_BINARY_DIR}/kernels.fatbin)
if(TUNEMUL_SANITIZE)
  # Sanitizers see nothing of a GPU, and the simulated one brings its own kernels.
  file(CONFIGURE OUTPUT ${cuda_image} CONTENT "no device code")
else()
  set(nvcc_flags --threads=0) # the GPU families side by side: this is the build's longest step
  if(TUNEMUL_WERROR)
    list(APPEND nvcc_flags -Werror=all-warnings
         -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
  endif()
  file(GLOB cuda_kernels CONFIGURE_DEPENDS ${cuda_folder}/kernels/* ${PROJECT_SOURCE_DIR}/src/types/*.h)
  add_custom_command(OUTPUT ${cuda_image} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -E env NVCC=${CUDAToolkit_NVCC_EXECUTABLE}
                             ${PROJECT_SOURCE_DIR}/scripts/cuda_image.sh ${cuda_image} ${nvcc_flags}
                     DEPENDS ${cuda_kernels} ${PROJECT_SOURCE_DIR}/scripts/cuda_image.sh)
endif()

add_library(tunemul-cuda MODULE ${cuda_folder}/kernels/image.c ${cuda_image})
target_include_directories(tunemul-cuda PRIVATE include src)
target_compile_definitions(tunemul-cuda PRIVATE TM_CUDA_IMAGE="${cuda_image}")
set_source_files_properties(${cuda_folder}/kernels/image.c PROPERTIES OBJECT_DEPENDS ${cuda_image})

# Users build it with bench/cuda/build.sh, as a test does. This puts it before the compiler's
# warnings and the linter.
if(TUNEMUL_TESTS)
  tunemul_sources_in(cuda_check_sources bench/cuda)
  add_library(cuda_check OBJECT ${cuda_check_sources})
  target_include_directories(cuda_check PRIVATE include src)
  target_include_directories(cuda_check SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()
