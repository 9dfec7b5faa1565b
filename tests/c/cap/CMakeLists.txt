# The global cap's suites.
include_directories(..)
# A scenario or a row names only the fields that it needs.
add_compile_options(-Wno-missing-field-initializers)

# Real threads, on a temporary directory.
foreach(name test_permits test_with_options)
  add_suite(${name} INTERNAL SOURCES members.c lasting_turns.c
            WRAP anp_session_exchange anp_row_write)
endforeach()
add_suite(stress_members INTERNAL SOURCES members.c WRAP anp_session_exchange)
add_suite(test_shortages INTERNAL SOURCES members.c ../shortage.c
          WRAP anp_session_exchange realloc ${supply_calls})

# The rest have one thread, so ThreadSanitizer would only slow them down.
if(CMAKE_C_FLAGS MATCHES "sanitize=thread")
  return()
endif()
add_suite(test_plan INTERNAL)
add_suite(test_rows INTERNAL)

# Real cores, in virtual time.
foreach(name many_members test_simulated_loads)
  add_suite(${name} SIMULATED)
endforeach()
