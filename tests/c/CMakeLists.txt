enable_language(CXX)
add_compile_options(-Wall -Wextra)

function(add_test_of program)
  add_test(NAME ${program} COMMAND ${program} ${ARGN})
  set_tests_properties(${program} PROPERTIES TIMEOUT 120)
endfunction()

add_library(harness OBJECT harness.c fake.c fixture.c process.c)
target_compile_definitions(harness PUBLIC _GNU_SOURCE)
target_include_directories(harness PUBLIC ${PROJECT_SOURCE_DIR}/c/include)
target_link_libraries(harness PUBLIC Threads::Threads)

foreach(topic arguments cancellation close control creation events eviction fork leases messages
              reentry stats stuck_calls threads validation waiters)
  add_executable(test_${topic} test_${topic}.c)
  target_link_libraries(test_${topic} harness anypool)
  add_test_of(test_${topic})
endforeach()
# By default ThreadSanitizer ends a child that starts a thread after a fork among threads.
set_tests_properties(test_fork PROPERTIES ENVIRONMENT TSAN_OPTIONS=die_after_fork=0)

add_executable(test_memory test_memory.c shortage.c)
target_link_libraries(test_memory harness anypool_static)
foreach(function malloc calloc aligned_alloc free pthread_create pthread_atfork)
  target_link_options(test_memory PRIVATE LINKER:--wrap=${function})
endforeach()
add_test_of(test_memory)

add_executable(stress stress.c)
target_link_libraries(stress harness anypool)
add_test_of(stress)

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

add_test(NAME install COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/install.sh
         ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
set_tests_properties(install PROPERTIES TIMEOUT 120 ENVIRONMENT
  "CMAKE=${CMAKE_COMMAND};NM=${CMAKE_NM};CC=${CMAKE_C_COMPILER};CFLAGS=${CMAKE_C_FLAGS}")
