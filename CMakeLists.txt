# The C library: sgtula::static, sgtula::shared and sgtula::sgtula. See docs/c-install.md.
cmake_minimum_required(VERSION 3.20...3.25)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Cargo.toml)
file(STRINGS Cargo.toml version_line REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(sgtula VERSION ${version} LANGUAGES C
        DESCRIPTION "Tamed Langevin sampling and the SG-TheoPouLA optimiser")

if(NOT CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  message(FATAL_ERROR "sgtula's CMake build needs an ELF platform with GNU binutils. On "
                      "${CMAKE_SYSTEM_NAME}, link what `cargo build --release -p sgtula-ffi` "
                      "makes, as docs/c-install.md describes.")
endif()

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" top_level)
option(SGTULA_CUDA "Steps on NVIDIA GPUs. Programs then need the driver to start" OFF)
option(SGTULA_WGPU "Steps and chains on any GPU" OFF)
option(SGTULA_INSTALL "Give sgtula install rules" ${top_level})
set(SGTULA_CARGO_PROFILE release CACHE STRING "Cargo's profile, whatever the build type")
set(SGTULA_CARGO_TARGET "" CACHE STRING "Rust's target triple, when cross-compiling")
set(SGTULA_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")

# Each of cargo's features, and the libraries that it makes programs link.
set(features "")
set(feature_targets "")
set(feature_flags "")
if(SGTULA_CUDA)
  include(ffi/cmake/sgtula-cuda.cmake)
  if(sgtula_NOT_FOUND_MESSAGE)
    message(FATAL_ERROR "${sgtula_NOT_FOUND_MESSAGE}")
  endif()
  list(APPEND features cuda)
  list(APPEND feature_targets sgtula::cuda_driver)
  string(APPEND feature_flags " -lcuda")
endif()
if(SGTULA_WGPU)
  list(APPEND features wgpu)
endif()
# For a parent project, as find_package sets it.
set(sgtula_FEATURES "${features}" CACHE INTERNAL "")

include(ffi/cmake/object.cmake)
sgtula_add_object(sgtula_object "${features}" object)
sgtula_find_system_libraries(system_libraries)

include(GNUInstallDirs)
foreach(kind static shared)
  string(TOUPPER ${kind} type)
  add_library(sgtula_${kind} ${type} "${object}")
  add_library(sgtula::${kind} ALIAS sgtula_${kind})
  add_dependencies(sgtula_${kind} sgtula_object)
  set_target_properties(sgtula_${kind} PROPERTIES
                        OUTPUT_NAME sgtula EXPORT_NAME ${kind} LINKER_LANGUAGE C)
  target_include_directories(sgtula_${kind} INTERFACE
                             "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
                             "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
  # Public, since with only a stub of a driver the linker cannot follow the shared library to it.
  target_link_libraries(sgtula_${kind} PUBLIC ${feature_targets} PRIVATE ${system_libraries})
endforeach()

set_target_properties(sgtula_shared PROPERTIES
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_options(sgtula_shared PRIVATE LINKER:--gc-sections,--no-undefined,-z,relro,-z,now
                    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/ffi/cmake/exports.map")

add_library(sgtula_default INTERFACE)
add_library(sgtula::sgtula ALIAS sgtula_default)
set_target_properties(sgtula_default PROPERTIES EXPORT_NAME sgtula)
target_link_libraries(sgtula_default INTERFACE sgtula_static)

if(SGTULA_INSTALL)
  include(ffi/cmake/install.cmake)
endif()
