add_compile_options(-Wall -Wextra)
include(suites.cmake)

foreach(topic arguments close control creation events eviction head_starts host inline key_limits
              keys leases messages narrow_windows passwords reentry refresh shares siphash sorted
              spares spread stats stuck_calls successors tenure validation waiters weights workers)
  add_suite(test_${topic})
endforeach()
add_suite(test_memory SOURCES shortage.c WRAP ${supply_calls})
add_suite(test_cache AUDITED WRAP ${lock_call})
add_suite(test_large_pools AUDITED)

foreach(topic cancellation races system_clock threads)
  add_suite(test_${topic} REAL_TIME)
endforeach()
add_suite(test_os REAL_TIME INTERNAL)
add_suite(stress REAL_TIME INTERNAL AUDITED)
# ThreadSanitizer cannot start a thread in a child that was forked among threads.
if(NOT CMAKE_C_FLAGS MATCHES "sanitize=thread")
  add_suite(test_fork REAL_TIME)
  # These have one thread, so it would only slow them down.
  add_subdirectory(sim)
  foreach(topic lone_caller recovery slow_calls)
    add_suite(test_${topic} SIMULATED SOURCES virtual_host.c)
  endforeach()
endif()

add_subdirectory(cap)
add_subdirectory(items)
add_subdirectory(loop)
if(ANYPOOL_CORE_TESTS)
  return()
endif()

enable_language(CXX)
configure_file(header.c header.cpp COPYONLY)
foreach(language c cpp)
  add_executable(header_${language} header.${language})
  # Linked as C, because that is where a sanitizer's flags are.
  set_target_properties(header_${language} PROPERTIES
    CXX_STANDARD 11 CXX_EXTENSIONS OFF LINKER_LANGUAGE C)
  target_compile_options(header_${language} PRIVATE -pedantic-errors -Werror)
  target_link_libraries(header_${language} anypool)
  add_test_of(header_${language})
endforeach()

add_subdirectory(${PROJECT_SOURCE_DIR}/c/examples examples)
add_test_of(shells)

if(NOT TARGET uv_server)
  message(FATAL_ERROR "The tests need libuv and libpq: install libuv1-dev and libpq-dev")
endif()
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
add_test(NAME uv_server COMMAND
  ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tests/integration/servers.py postgres --
  ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/loop/uv_server.py)
set_tests_properties(uv_server PROPERTIES TIMEOUT 120 LABELS integration COST 1 ENVIRONMENT
  "UV_SERVER=$<TARGET_FILE:uv_server>;TSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/loop/libuv.supp")

add_test(NAME install COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/install.sh
         ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
set_tests_properties(install PROPERTIES TIMEOUT 120 ENVIRONMENT
  "CMAKE=${CMAKE_COMMAND};CC=${CMAKE_C_COMPILER};CFLAGS=${CMAKE_C_FLAGS}")

add_subdirectory(cpp)
add_subdirectory(released)

add_test(NAME layers COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/layers.sh ${CMAKE_NM}
         "$<TARGET_OBJECTS:anypool_static>" COMMAND_EXPAND_LISTS)

# A sanitizer has no place in the model's check, nor in the tests that build the library again and
# link wholly static programs.
if(NOT CMAKE_C_FLAGS MATCHES "sanitize")
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/model model)
  foreach(way find_package pkg_config add_subdirectory)
    add_test(NAME consume_by_${way} COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/consumer/consume.sh ${way}
             ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
    set_tests_properties(consume_by_${way} PROPERTIES TIMEOUT 300 ENVIRONMENT
      "CMAKE=${CMAKE_COMMAND};READELF=${CMAKE_READELF};CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER}")
  endforeach()
endif()
