# The runtime is found by hand because FindCUDAToolkit needs nvcc, and this example does not.
string(REPLACE ":" ";" roots "$ENV{CUDA_LIBRARY_PATH}:/opt/cuda:/usr/local/cuda")
set(platform targets/${CMAKE_SYSTEM_PROCESSOR}-linux)
find_path(CUDART_INCLUDE_DIR cuda_runtime_api.h HINTS ${roots}
          PATH_SUFFIXES include ${platform}/include REQUIRED)
find_library(CUDART_LIBRARY cudart HINTS ${roots} PATH_SUFFIXES lib64 ${platform}/lib REQUIRED)

add_executable(cuda_trainer trainer.c)
target_include_directories(cuda_trainer SYSTEM PRIVATE "${CUDART_INCLUDE_DIR}")
target_link_libraries(cuda_trainer PRIVATE ${SGTULA_LIBRARY} "${CUDART_LIBRARY}" m)
add_test(NAME cuda_trainer COMMAND cuda_trainer)
