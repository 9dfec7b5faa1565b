# The suites of pools of items, and of rests.
include_directories(..)
add_library(items_kit OBJECT kit.c)
target_link_libraries(items_kit harness)
link_libraries(items_kit)

foreach(topic items item_options item_health item_loops rests several_items)
  add_suite(test_${topic})
endforeach()
add_suite(test_item_memory SOURCES ../shortage.c WRAP ${supply_calls})
# ThreadSanitizer cannot start a thread in a child that was forked among threads.
if(NOT CMAKE_C_FLAGS MATCHES "sanitize=thread")
  add_suite(test_item_fork REAL_TIME)
endif()
