# The global cap's suites.
include_directories(..)
# A scenario or a row names only the fields that it needs.
add_compile_options(-Wno-missing-field-initializers)

# Real threads, on a temporary directory.
set(store_calls # those that members.c and paused_store.c wrap
    anp_session_exchange anp_directory_exchange anp_directory_wait anp_descriptor_signal
    anp_pipe_signal anp_thread_join_within)
foreach(name test_permits test_with_options)
  add_suite(${name} SOURCES members.c paused_store.c WRAP ${store_calls})
endforeach()
add_suite(test_shortages SOURCES members.c paused_store.c ../shortage.c
          WRAP ${store_calls} realloc ${supply_calls})
add_suite(stress_members REAL_TIME INTERNAL SOURCES members.c WRAP anp_session_exchange)

# The rest have one thread, so ThreadSanitizer would only slow them down.
if(CMAKE_C_FLAGS MATCHES "sanitize=thread")
  return()
endif()
add_suite(test_plan)
add_suite(test_rows)

# Real cores, in virtual time.
foreach(name many_members test_simulated_loads test_simulated_items)
  add_suite(${name} SIMULATED)
endforeach()
