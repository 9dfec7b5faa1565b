# How the core and each adapter are built.

# Without BUILD_SHARED_LIBS a subproject is static, as CMake's are. The exception is the form that
# release 0.1 documented, add_subdirectory(... EXCLUDE_FROM_ALL), which stays shared.
get_directory_property(excluded_from_all EXCLUDE_FROM_ALL)
if(NOT DEFINED BUILD_SHARED_LIBS AND (PROJECT_IS_TOP_LEVEL OR excluded_from_all))
  set(BUILD_SHARED_LIBS ON)
endif()

# A DLL exports what a .def file lists: here, each function that the library's header declares.
function(anypool_list_exports library)
  set(header ${PROJECT_SOURCE_DIR}/c/include/${library}.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(REGEX MATCHALL "\n[a-z][a-z0-9_ ]*[ *]anypool_[a-z0-9_]+\\(" exports "${text}")
  list(TRANSFORM exports REPLACE ".*[ *](.*)\\(" "  \\1\n")
  list(JOIN exports "" exports)
  file(CONFIGURE OUTPUT ${library}.def CONTENT "EXPORTS\n${exports}")
  target_sources(${library} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${library}.def)
endfunction()

# A worker in a stuck callback can outlive anypool_free, and so a dlclose. So a shared library must
# stay loaded: on Windows it pins itself, and macOS never unloads one that has thread-locals.
function(anypool_link_shared library)
  set_target_properties(${library} PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION 0 DEFINE_SYMBOL ANYPOOL_EXPORT)
  if(WIN32)
    anypool_list_exports(${library})
  elseif(NOT APPLE)
    target_link_options(${library} PRIVATE LINKER:-z,nodelete)
  endif()
  if(CMAKE_SYSTEM_NAME STREQUAL Linux)
    set(symbol_versions ${PROJECT_SOURCE_DIR}/c/cmake/anypool.map)
    set_target_properties(${library} PROPERTIES LINK_DEPENDS ${symbol_versions})
    target_link_options(${library} PRIVATE LINKER:--version-script=${symbol_versions})
  endif()
endfunction()

# The core is many small functions in many files. Only for a shared library, since a static one
# would need the same compiler to link it. -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF turns it off.
function(anypool_inline_across_files library)
  if(DEFINED CMAKE_INTERPROCEDURAL_OPTIMIZATION OR CMAKE_C_FLAGS MATCHES "-fsanitize")
    return()
  endif()
  if(NOT DEFINED ANYPOOL_HAS_IPO)
    include(CheckIPOSupported)
    check_ipo_supported(RESULT supported LANGUAGES C)
    set(ANYPOOL_HAS_IPO ${supported} CACHE INTERNAL "")
  endif()
  foreach(type RELEASE RELWITHDEBINFO)
    set_property(TARGET ${library} PROPERTY INTERPROCEDURAL_OPTIMIZATION_${type} ${ANYPOOL_HAS_IPO})
  endforeach()
endfunction()

function(anypool_set_compiler_flags target)
  if(MSVC)
    target_compile_definitions(${target} PRIVATE _CRT_SECURE_NO_WARNINGS)
    target_compile_options(${target} PRIVATE
      /W3 /utf-8 $<$<C_COMPILER_ID:MSVC>:/experimental:c11atomics>)
  else()
    target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
    target_compile_options(${target} PRIVATE -Wall -Wextra)
  endif()
endfunction()

# Adds LIBRARY, which follows BUILD_SHARED_LIBS, and LIBRARY_static. Users know them as
# anypool::NAME and anypool::NAME_static. Sets 'compiled' to those that have sources of their own.
function(anypool_add_library library name)
  add_library(${library} ${ARGN})
  set(compiled ${library})
  if(BUILD_SHARED_LIBS)
    anypool_link_shared(${library})
    add_library(${library}_static STATIC ${ARGN})
    # No compile commands, or else clang-tidy would read each source twice.
    set_target_properties(${library}_static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    if(NOT MSVC) # where LIBRARY.lib is the DLL's import library
      set_target_properties(${library}_static PROPERTIES OUTPUT_NAME ${library})
    endif()
    list(APPEND compiled ${library}_static)
  else()
    add_library(${library}_static INTERFACE)
    target_link_libraries(${library}_static INTERFACE ${library})
  endif()

  foreach(suffix "" _static)
    add_library(anypool::${name}${suffix} ALIAS ${library}${suffix})
    set_target_properties(${library}${suffix} PROPERTIES EXPORT_NAME ${name}${suffix})
  endforeach()
  foreach(target ${compiled})
    anypool_set_compiler_flags(${target})
    if(NOT WIN32)
      target_link_libraries(${target} PRIVATE Threads::Threads)
    endif()
  endforeach()
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT ANYPOOL_INSTALL)
    set_target_properties(${compiled} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  set(compiled ${compiled} PARENT_SCOPE)
endfunction()
