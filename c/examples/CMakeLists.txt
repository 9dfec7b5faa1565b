cmake_minimum_required(VERSION 3.21)
project(anypool_examples LANGUAGES C)

if(PROJECT_IS_TOP_LEVEL)
  find_package(anypool REQUIRED)
endif()
find_package(Threads REQUIRED)

add_executable(shells shells.c)
target_link_libraries(shells PRIVATE anypool::anypool Threads::Threads)

if(TARGET anypool::pq)
  add_executable(postgres postgres.c)
  target_link_libraries(postgres PRIVATE anypool::pq Threads::Threads)
endif()
