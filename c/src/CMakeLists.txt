# The core's layers, lowest first. Each is compiled with only its own folder and those below it on
# its include path, so a call upwards does not compile.
set(core_layers base protocol cap store model limits core features engine)
# The engine's private header includes core.h, so of the engine's headers a host gets only host.h.
set(host_sees base protocol engine host)

function(anypool_add_layer layer)
  file(GLOB_RECURSE layer_sources CONFIGURE_DEPENDS ${layer}/*.c)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE folders)
  set_source_files_properties(${layer_sources} TARGET_DIRECTORY anypool
                              PROPERTIES INCLUDE_DIRECTORIES "${folders}")
  foreach(library ${compiled})
    target_sources(${library} PRIVATE ${layer_sources})
  endforeach()
endfunction()

set(sees)
foreach(layer ${core_layers})
  list(APPEND sees ${layer})
  anypool_add_layer(${layer} ${sees})
endforeach()
anypool_add_layer(host ${host_sees})

# For the tests and benchmarks that look inside.
list(TRANSFORM core_layers PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE folders)
set(every_layer ${folders} ${CMAKE_CURRENT_SOURCE_DIR}/host PARENT_SCOPE)
