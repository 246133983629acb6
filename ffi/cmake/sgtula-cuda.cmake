# Defines sgtula::cuda_driver: NVIDIA's driver, or the toolkit's stub of it. If there is neither, it
# sets sgtula_NOT_FOUND_MESSAGE. CMake's FindCUDAToolkit is not used because it needs nvcc.

# The folders in which cargo's build looks too.
string(REPLACE ":" ";" sgtula_CUDA_ROOTS "$ENV{CUDA_LIBRARY_PATH}:/opt/cuda:/usr/local/cuda")
find_library(SGTULA_CUDA_DRIVER cuda HINTS ${sgtula_CUDA_ROOTS}
             PATH_SUFFIXES lib64/stubs targets/${CMAKE_SYSTEM_PROCESSOR}-linux/lib/stubs)
if(NOT SGTULA_CUDA_DRIVER)
  set(sgtula_NOT_FOUND_MESSAGE
      "sgtula with CUDA links libcuda.so. Set CUDA_LIBRARY_PATH to the CUDA toolkit's folder.")
elseif(NOT TARGET sgtula::cuda_driver)
  add_library(sgtula::cuda_driver UNKNOWN IMPORTED)
  set_target_properties(sgtula::cuda_driver PROPERTIES IMPORTED_LOCATION "${SGTULA_CUDA_DRIVER}")
endif()
