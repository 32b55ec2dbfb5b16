# find_package(HcommNic) gives HcommNic::sdk (the headers), HcommNic::kit, HcommNic::framework, the tools as
# HcommNic::hcomm-conform and so on, hcomm_add_plugin() and hcomm_add_conformance_test().
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/HcommNicTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/HcommNicConformance.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/HcommNicPlugin.cmake")
