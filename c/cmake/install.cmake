# Installs the libraries and their headers, with what CMake and pkg-config need to find them.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/anypool)
# Relative to the .pc file itself, so that `cmake --install --prefix` gives a working one.
file(RELATIVE_PATH pc_to_includedir
     ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})

if(WIN32)
  set(pc_system_libraries "-ladvapi32 -lbcrypt -lws2_32")
else()
  set(pc_system_libraries -pthread)
endif()

function(anypool_install library export description requires)
  install(TARGETS ${library} ${library}_static EXPORT ${export}
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${export} NAMESPACE anypool:: DESTINATION ${package_dir})
  install(FILES c/include/${library}.h TYPE INCLUDE)
  configure_file(c/cmake/anypool.pc.in ${library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

anypool_install(anypool anypool-targets "${PROJECT_DESCRIPTION}" "")
install(FILES c/include/anypool.hpp TYPE INCLUDE)
write_basic_package_version_file(anypool-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES c/cmake/anypool-config.cmake ${PROJECT_BINARY_DIR}/anypool-config-version.cmake
        DESTINATION ${package_dir})

foreach(name module IN ZIP_LISTS adapter_names adapter_modules)
  anypool_install(anypool_${name} anypool-${name}-targets
                  "The ${module} adapter of anypool" "anypool ${module}")
  configure_file(c/cmake/adapter.cmake.in anypool-${name}-adapter.cmake @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/anypool-${name}-adapter.cmake DESTINATION ${package_dir})
endforeach()
