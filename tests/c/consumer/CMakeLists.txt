# A project in one language, LANGUAGE, which finds the installed anypool or else builds CHECKOUT.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES ${LANGUAGE})

if(CHECKOUT)
  add_subdirectory(${CHECKOUT} anypool EXCLUDE_FROM_ALL)
  if(CMAKE_BUILD_TYPE OR CMAKE_C_STANDARD OR TARGET harness)
    message(FATAL_ERROR "anypool's own settings or tests have leaked into its consumer")
  endif()
else()
  find_package(anypool 0.1 REQUIRED COMPONENTS pq ffi)
endif()

add_compile_options(-Wall -Wextra -Werror)
add_executable(shared ${PROGRAM})
target_link_libraries(shared PRIVATE anypool::anypool anypool::pq anypool::ffi)
add_executable(static ${PROGRAM})
target_link_libraries(static PRIVATE anypool::anypool_static anypool::pq_static anypool::ffi_static)
