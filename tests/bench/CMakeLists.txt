find_package(PkgConfig REQUIRED)
pkg_check_modules(apr REQUIRED IMPORTED_TARGET apr-util-1 apr-1)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra)

add_library(bench_harness STATIC counter.c harness.c jvm.c report.c)
target_link_libraries(bench_harness PUBLIC Threads::Threads)

add_executable(bench_speed bench_speed.c chart.c ours.c peers.c)
target_link_libraries(bench_speed PRIVATE bench_harness anypool::anypool PkgConfig::apr m)

add_executable(bench_options bench_options.c ours.c peers.c)
target_link_libraries(bench_options PRIVATE bench_harness anypool::anypool PkgConfig::apr)

add_executable(bench_features bench_features.c ours.c peers.c)
target_link_libraries(bench_features PRIVATE bench_harness anypool::anypool PkgConfig::apr)

# Static, so that it can queue tickets, which are private.
add_executable(bench_growth bench_growth.c ours.c)
target_include_directories(bench_growth PRIVATE ${every_layer})
target_link_libraries(bench_growth PRIVATE bench_harness anypool::anypool_static)

# Static, so that the linker can send the library's calls to the allocator through heap_meter.c.
add_executable(bench_memory bench_memory.c heap_meter.c ours.c)
target_link_libraries(bench_memory PRIVATE bench_harness anypool::anypool_static)
foreach(function malloc calloc realloc aligned_alloc free)
  target_link_options(bench_memory PRIVATE LINKER:--wrap=${function})
endforeach()

# Static, so that the linker can send the library's calls to the mutex through bench_lock.c.
add_executable(bench_lock bench_lock.c ours.c)
target_include_directories(bench_lock PRIVATE ${every_layer})
target_link_libraries(bench_lock PRIVATE bench_harness anypool::anypool_static)
foreach(function mutex_lock mutex_unlock cond_wait cond_timedwait)
  target_link_options(bench_lock PRIVATE LINKER:--wrap=pthread_${function})
endforeach()

if(TARGET anypool::pq)
  add_executable(bench_pq bench_pq.c)
  target_link_libraries(bench_pq PRIVATE bench_harness anypool::pq)
endif()
