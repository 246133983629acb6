# Installs the headers, both libraries, the CMake package and the pkg-config file. None of them
# names the prefix, so it can be moved.

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/sgtula")

install(DIRECTORY include/ TYPE INCLUDE)
install(TARGETS sgtula_static sgtula_shared sgtula_default EXPORT sgtula-targets)
install(FILES LICENSE-APACHE LICENSE-MIT DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/sgtula")

include(CMakePackageConfigHelpers)
write_basic_package_version_file(sgtula-config-version.cmake COMPATIBILITY SameMajorVersion)
configure_file(ffi/cmake/sgtula-config.cmake.in sgtula-config.cmake @ONLY)
install(EXPORT sgtula-targets NAMESPACE sgtula:: DESTINATION "${package_folder}")
install(FILES "${PROJECT_BINARY_DIR}/sgtula-config.cmake"
              "${PROJECT_BINARY_DIR}/sgtula-config-version.cmake"
        DESTINATION "${package_folder}")
foreach(feature IN LISTS features)
  install(FILES ffi/cmake/sgtula-${feature}.cmake DESTINATION "${package_folder}" OPTIONAL)
endforeach()

file(RELATIVE_PATH libraries_to_headers
     "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(JOIN system_libraries " " system_flags)
configure_file(ffi/cmake/sgtula.pc.in sgtula.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/sgtula.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
