hcomm_add_library(hcomm_shm SOURCES shm_allocation.c shm_control.c shm_direct.c shm_file.c shm_mapping.c shm_plugin.c shm_recall.c
                          shm_ring.c
                  LIBS hcomm_kit)
