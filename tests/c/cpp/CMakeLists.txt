# The C++ header's suites.
add_executable(test_hpp test_leases.cpp test_exceptions.cpp test_options.cpp test_items.cpp)
set_target_properties(test_hpp PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
target_include_directories(test_hpp PRIVATE ..)
# Optimising would double the time to compile these.
target_compile_options(test_hpp PRIVATE -O0)
target_link_libraries(test_hpp harness real_time anypool)
add_test_of(test_hpp)

if(NOT CMAKE_C_FLAGS MATCHES "sanitize")
  add_library(every_member OBJECT every_member.cpp)
  set_target_properties(every_member PROPERTIES CXX_STANDARD 17)
  target_link_libraries(every_member anypool)
  foreach(compiler g++ clang++)
    foreach(standard 17 20)
      add_test(NAME hpp_${compiler}_${standard} COMMAND ${compiler} -std=c++${standard}
        -fsyntax-only -Werror -pedantic-errors -Wall -Wextra -Wshadow -Wconversion
        -Wsign-conversion -Wold-style-cast -Wcast-qual -Wundef -I${PROJECT_SOURCE_DIR}/c/include
        ${CMAKE_CURRENT_SOURCE_DIR}/every_member.cpp)
    endforeach()
  endforeach()
endif()
