add_subdirectory(shm)
hcomm_add_part(layers)
add_subdirectory(core)
