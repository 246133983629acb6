# The C and C++ examples, as a project of their own. Copy it anywhere, and then:
#
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX      # with an installed sgtula
#   cmake -S . -B build -DSGTULA_SOURCE=CHECKOUT_OR_URL # or have FetchContent build it
#   cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.20...3.25)
project(sgtula_examples LANGUAGES C CXX)

set(SGTULA_SOURCE "" CACHE STRING "The absolute path of sgtula's source, or its git URL")
set(SGTULA_TAG main CACHE STRING "The commit to take from a git URL")
set(SGTULA_LIBRARY sgtula::sgtula CACHE STRING "Or sgtula::static, or sgtula::shared")
option(WITH_LIBTORCH "Build the libtorch trainer too" OFF)

if(SGTULA_SOURCE)
  include(FetchContent)
  if(IS_DIRECTORY "${SGTULA_SOURCE}")
    FetchContent_Declare(sgtula SOURCE_DIR "${SGTULA_SOURCE}")
  else()
    FetchContent_Declare(sgtula GIT_REPOSITORY "${SGTULA_SOURCE}" GIT_TAG "${SGTULA_TAG}")
  endif()
  FetchContent_MakeAvailable(sgtula)
else()
  find_package(sgtula 0.1 REQUIRED)
endif()

set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 17)
enable_testing()

add_executable(trainer c/trainer.c)
target_link_libraries(trainer PRIVATE ${SGTULA_LIBRARY} m)
add_test(NAME trainer COMMAND trainer)

add_executable(sampler cpp/sampler.cpp)
target_link_libraries(sampler PRIVATE ${SGTULA_LIBRARY})
add_test(NAME sampler COMMAND sampler)

if("cuda" IN_LIST sgtula_FEATURES)
  add_subdirectory(cuda)
endif()

if(WITH_LIBTORCH)
  find_package(Torch REQUIRED)
  add_subdirectory(libtorch)
endif()
