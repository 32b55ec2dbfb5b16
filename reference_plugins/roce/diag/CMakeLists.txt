hcomm_add_library(hcomm_roce_diag SOURCES roce_diag.c roce_probe.c roce_ud.c
                  LIBS HcommNic::kit_diag HcommNic::kit_rdma PkgConfig::ROCE_VERBS)
target_include_directories(hcomm_roce_diag PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/..>")
