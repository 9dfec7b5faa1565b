# The simulator. It has one thread, so ThreadSanitizer would only slow it down.
add_library(simulator OBJECT backend.c callers.c commands.c items.c rests.c scenarios.c simulation.c store.c tasks.c
            virtual_time.c waits.c workers.c)
target_include_directories(simulator PUBLIC . .. ${every_layer})
target_link_libraries(simulator PUBLIC harness)

add_suite(test_simulated_pools SIMULATED)
if(CMAKE_C_FLAGS MATCHES "sanitize|ANP_PLAIN_POSIX" OR CMAKE_CROSSCOMPILING_EMULATOR)
  target_compile_definitions(test_simulated_pools PRIVATE SEEDS=100)
else()
  target_compile_definitions(test_simulated_pools PRIVATE SEEDS=1000)
endif()
add_suite(test_wakeups SIMULATED SOURCES ../virtual_host.c)
