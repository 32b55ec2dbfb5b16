hcomm_add_folders(base core diag rdma reduce stage)

# Vendors link the kit statically, as HcommNic::kit, HcommNic::kit_rdma and so on.
foreach(folder IN ITEMS base core diag rdma reduce stage)
    string(REPLACE "kit_core" "kit" name kit_${folder})
    add_library(HcommNic::${name} ALIAS hcomm_${name})
    set_target_properties(hcomm_${name} PROPERTIES EXPORT_NAME ${name})
    target_compile_definitions(hcomm_${name} INTERFACE _GNU_SOURCE)
    target_include_directories(hcomm_${name} INTERFACE "$<INSTALL_INTERFACE:include/hcomm-nic/kit>")
    install(TARGETS hcomm_${name} EXPORT HcommNicTargets ARCHIVE DESTINATION lib COMPONENT sdk)
    install(DIRECTORY ${folder}/ DESTINATION include/hcomm-nic/kit COMPONENT sdk FILES_MATCHING PATTERN "*.h"
            REGEX "kit_(access|exclusion|hash|lifecycle|link|listener|memory|offer|text)\\.h$|/reduce_[a-z]*\\.h$|_private\\.h$" EXCLUDE)
endforeach()
install(DIRECTORY include/ DESTINATION include/hcomm-nic/kit COMPONENT sdk)
