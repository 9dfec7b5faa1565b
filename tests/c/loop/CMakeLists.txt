# The suites of anypool_loop and anypool_release_later.
include_directories(..)
add_library(loop_kit OBJECT kit.c)
target_link_libraries(loop_kit harness)
link_libraries(loop_kit)

foreach(topic loop loop_options loop_reentry release_later)
  add_suite(test_${topic})
endforeach()
add_suite(test_loop_memory SOURCES ../shortage.c WRAP ${supply_calls})
add_suite(loop_stress REAL_TIME INTERNAL AUDITED)
# ThreadSanitizer cannot start a thread in a child that was forked among threads.
if(NOT CMAKE_C_FLAGS MATCHES "sanitize=thread")
  add_suite(test_loop_fork REAL_TIME)
endif()
