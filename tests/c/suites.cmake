# How a suite is built and run, on each system.

if(WIN32)
  set(system_source system_windows.c)
  set(signal_call anp_cond_signal)
  set(lock_call anp_mutex_lock)
  set(supply_calls anp_aligned_alloc anp_aligned_free)
else()
  set(system_source system_linux.c)
  set(signal_call pthread_cond_signal)
  set(lock_call pthread_mutex_lock)
  set(supply_calls aligned_alloc pthread_atfork)
endif()
list(APPEND supply_calls malloc calloc free) # those that shortage.c wraps

add_library(harness OBJECT harness.c fake.c fixture.c ${system_source})
target_compile_definitions(harness PUBLIC _GNU_SOURCE)
target_include_directories(harness PUBLIC ${PROJECT_SOURCE_DIR}/c/include)
target_link_libraries(harness PUBLIC Threads::Threads)
if(WIN32)
  # As DLLs, so that their own allocations are not wrapped.
  target_link_libraries(harness PUBLIC -shared-libgcc winpthread ws2_32)
else()
  add_library(coarse_clock MODULE coarse_clock.c)
  target_compile_definitions(coarse_clock PRIVATE _GNU_SOURCE)
  target_link_libraries(coarse_clock ${CMAKE_DL_LIBS})
endif()

add_library(real_time OBJECT real_time.c)
target_link_libraries(real_time PUBLIC harness)

add_library(paused_time OBJECT paused_time.c)
target_include_directories(paused_time PRIVATE ${every_layer})
target_link_libraries(paused_time PUBLIC harness)
foreach(function now_ms sleep_us becomes_readable anypool_open anypool_open_items
                 anp_thread_start ${signal_call})
  target_link_options(paused_time INTERFACE LINKER:--wrap=${function})
endforeach()

add_library(audit OBJECT audit.c audit_items.c audit_liveness.c)
target_include_directories(audit PRIVATE ${every_layer})
target_link_libraries(audit PUBLIC harness)

set(suite_timeout 120)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  set(suite_timeout 600)
endif()

function(add_test_of program)
  add_test(NAME ${program} COMMAND ${program})
  set_tests_properties(${program} PROPERTIES TIMEOUT ${suite_timeout})
endfunction()

# add_suite(NAME [REAL_TIME | SIMULATED] [INTERNAL] [AUDITED] [SOURCES file...] [WRAP function...])
#
# A suite runs in the time of paused_time.h, unless it asks for the system's or the simulator's.
# Only in the static library can the private functions be reached, or calls be wrapped, so only a
# REAL_TIME suite that is not INTERNAL gets the shared one. With the plain POSIX back end, a
# REAL_TIME suite runs a second time, with coarse_clock.c.
function(add_suite name)
  cmake_parse_arguments(suite "REAL_TIME;INTERNAL;AUDITED;SIMULATED" "" "SOURCES;WRAP" ${ARGN})
  add_executable(${name} ${name}.c ${suite_SOURCES})
  target_link_libraries(${name} harness)
  if(suite_SIMULATED)
    set(suite_INTERNAL ON)
    target_link_libraries(${name} simulator real_time)
  elseif(suite_REAL_TIME)
    target_link_libraries(${name} real_time)
  else()
    set(suite_INTERNAL ON)
    target_link_libraries(${name} paused_time)
  endif()
  if(suite_SIMULATED OR suite_AUDITED)
    target_link_libraries(${name} audit)
  endif()
  if(suite_INTERNAL)
    target_include_directories(${name} PRIVATE ${every_layer})
    target_link_libraries(${name} anypool_static)
  else()
    target_link_libraries(${name} anypool)
  endif()
  foreach(function ${suite_WRAP})
    target_link_options(${name} PRIVATE LINKER:--wrap=${function})
  endforeach()
  add_test_of(${name})

  if(CMAKE_C_FLAGS MATCHES ANP_PLAIN_POSIX AND suite_REAL_TIME)
    add_test(NAME ${name}_with_coarse_clock COMMAND ${name})
    set_tests_properties(${name}_with_coarse_clock PROPERTIES TIMEOUT ${suite_timeout}
      ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:coarse_clock>
      FAIL_REGULAR_EXPRESSION "cannot be preloaded")
  endif()
endfunction()
