# The libtorch example, tests and benchmark. `run` configures this.
cmake_minimum_required(VERSION 3.20)
project(sgtula_libtorch LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
add_compile_options(-Wall -Wextra -pedantic -Werror)
enable_testing()

# The wheel's own CMake package needs the CUDA toolkit, although its CPU libraries do not.
add_library(torch INTERFACE IMPORTED)
target_include_directories(torch INTERFACE ${LIBTORCH}/include
                                           ${LIBTORCH}/include/torch/csrc/api/include)
target_link_libraries(torch INTERFACE ${LIBTORCH}/lib/libtorch_cpu.so ${LIBTORCH}/lib/libc10.so)
set(TORCH_LIBRARIES torch)

# Not an imported target, whose headers would be system ones and give no warnings.
add_library(sgtula INTERFACE)
add_library(sgtula::sgtula ALIAS sgtula)
target_include_directories(sgtula INTERFACE ${SGTULA_PREFIX}/include)
target_link_libraries(sgtula INTERFACE ${SGTULA_PREFIX}/lib/libsgtula.so)

add_executable(libtorch_tests main.cpp)
target_link_libraries(libtorch_tests PRIVATE sgtula torch)
target_compile_definitions(libtorch_tests PRIVATE VECTORS="${PROJECT_SOURCE_DIR}/../vectors")
add_test(NAME libtorch_tests COMMAND libtorch_tests)

add_subdirectory(../../examples/libtorch example)

add_executable(libtorch_bench EXCLUDE_FROM_ALL ../../benches/c/libtorch.cpp)
target_link_libraries(libtorch_bench PRIVATE sgtula torch)
