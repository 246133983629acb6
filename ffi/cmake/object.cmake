# Has cargo build the Rust code, and makes from it the one object that both libraries hold.

find_program(SGTULA_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" PATHS "$ENV{HOME}/.cargo/bin")
if(NOT SGTULA_CARGO)
  message(FATAL_ERROR "sgtula is built by cargo. Install Rust, or set SGTULA_CARGO to its path.")
endif()
get_filename_component(cargo_folder "${SGTULA_CARGO}" DIRECTORY)
find_program(SGTULA_RUSTC rustc HINTS "${cargo_folder}" REQUIRED)

set(target_option "")
if(SGTULA_CARGO_TARGET)
  set(target_option --target ${SGTULA_CARGO_TARGET})
elseif(CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "To cross-compile sgtula, set SGTULA_CARGO_TARGET to Rust's target triple.")
endif()

# Sets SGTULA_<variable> to the compiler's own GNU tool. CMAKE_LINKER and its kin may be LLVM's.
function(sgtula_find_binutil variable name)
  execute_process(COMMAND "${CMAKE_C_COMPILER}" -print-prog-name=${name}
                  OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_program(SGTULA_${variable} NAMES "${path}" ${name} DOC "GNU ${name} for the target" REQUIRED)
endfunction()

# Adds `target`, which makes the object, and sets `result` to the object's path.
function(sgtula_add_object target features result)
  set(environment "")
  if(SGTULA_CARGO_TARGET)
    string(MAKE_C_IDENTIFIER "CARGO_TARGET_${SGTULA_CARGO_TARGET}_LINKER" linker_variable)
    string(TOUPPER ${linker_variable} linker_variable)
    set(environment "${linker_variable}=${CMAKE_C_COMPILER}")
  endif()
  list(TRANSFORM features PREPEND --features=)
  string(REGEX REPLACE "^dev$" debug profile_folder ${SGTULA_CARGO_PROFILE})
  set(built "${SGTULA_CARGO_TARGET_DIR}/${SGTULA_CARGO_TARGET}/${profile_folder}/libsgtula.a")
  set(archive "${PROJECT_BINARY_DIR}/from-cargo.a")
  set(object "${PROJECT_BINARY_DIR}/sgtula.o")

  # It always runs, since only cargo knows what is stale. The copy changes only when the code does.
  # Make would name a job server in MAKEFLAGS that it does not pass on.
  add_custom_target(${target}_cargo
    COMMAND "${CMAKE_COMMAND}" -E env --unset=MAKEFLAGS --unset=MFLAGS ${environment}
            "${SGTULA_CARGO}" build --locked --package sgtula-ffi --profile ${SGTULA_CARGO_PROFILE}
            --target-dir "${SGTULA_CARGO_TARGET_DIR}" ${target_option} ${features}
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}" "${archive}"
    BYPRODUCTS "${archive}"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    USES_TERMINAL VERBATIM)

  sgtula_find_binutil(LD ld.bfd)
  sgtula_find_binutil(NM nm)
  sgtula_find_binutil(OBJCOPY objcopy)
  set(localise "${PROJECT_SOURCE_DIR}/ffi/localise")
  set(strip "")
  if(SGTULA_CARGO_PROFILE STREQUAL "release")
    # What debug information there is describes only the standard library, and is large.
    set(strip COMMAND "${SGTULA_OBJCOPY}" --strip-debug "${object}")
  endif()
  add_custom_command(OUTPUT "${object}"
    COMMAND "${CMAKE_COMMAND}" -E env "LD=${SGTULA_LD}" "NM=${SGTULA_NM}"
            "OBJCOPY=${SGTULA_OBJCOPY}" sh "${localise}" "${archive}" "${object}"
    ${strip}
    DEPENDS ${target}_cargo "${archive}" "${localise}"
    VERBATIM)
  # Without a target of its own, both libraries would make the object at once.
  add_custom_target(${target} DEPENDS "${object}")
  set(${result} "${object}" PARENT_SCOPE)
endfunction()

# Sets `result` to the -l flags that Rust's standard library needs.
function(sgtula_find_system_libraries result)
  set(probe "${PROJECT_BINARY_DIR}/probe.a")
  execute_process(COMMAND "${SGTULA_RUSTC}" - --crate-type staticlib ${target_option}
                          --print native-static-libs -o "${probe}"
                  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
                  INPUT_FILE /dev/null ERROR_VARIABLE notes)
  file(REMOVE "${probe}")
  if(NOT notes MATCHES "native-static-libs: ([^\n]*)")
    message(FATAL_ERROR "rustc could not build an empty library:\n${notes}")
  endif()
  separate_arguments(libraries UNIX_COMMAND "${CMAKE_MATCH_1}")
  # The C compiler adds these itself, and under -static knows to take another unwinder.
  list(REMOVE_ITEM libraries -lc -lgcc_s)
  set(${result} ${libraries} PARENT_SCOPE)
endfunction()
