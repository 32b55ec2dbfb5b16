hcomm_add_library(hcomm_socket_diag SOURCES socket_diag.c LIBS HcommNic::kit_diag)
