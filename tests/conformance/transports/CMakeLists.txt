# Our own transports under hcomm-conform. The sim plugin's runs are with its other tests.
include("${PROJECT_SOURCE_DIR}/sdk/cmake/HcommNicConformance.cmake")

# Sanitizers slow a plugin down, and only a hang ever waits this long.
set(patience --timeout 60)
# The whole runs are those of tests/system/floor.
set(quickly --only "${QUICK_STRICT_RULES}" --profile hixl --require write,read,notify,fence,reduce ${patience})
hcomm_add_check(conform_shm COMMAND hcomm-conform --protocol 2 --strict ${quickly} TIMEOUT 600)
if(HCOMM_PLUGIN_SOCKET)
    hcomm_add_conformance_test(hcomm_nic_socket NAME conform_socket STRICT ARGS ${quickly})
endif()
if(HCOMM_EVERY_PART)
    hcomm_add_conformance_test(hcomm_nic_roce NAME conform_roce STRICT MOCK ARGS ${quickly})
    # These two drivers limit inline data, each in its own way.
    foreach(profile IN ITEMS bnxt_re hns)
        set(fabric "${CMAKE_CURRENT_BINARY_DIR}/${profile}.fabric.json")
        file(WRITE "${fabric}"
             "{\"version\": 1, \"devices\": [{\"name\": \"a\", \"kind\": \"verbs\", \"profile\": \"${profile}\"}]}")
        hcomm_add_conformance_test(hcomm_nic_roce NAME conform_roce_${profile} STRICT FABRIC "${fabric}"
                                   ARGS --only CONN-001,DATA-001 ${patience})
    endforeach()
    hcomm_add_conformance_test(hcomm_nic_ub NAME conform_ub STRICT MOCK ARGS --protocol 5 ${quickly})
    hcomm_add_check(conform_ub_ctp LABELS full plain TIMEOUT 600
                    COMMAND hcomm-mock run -- $<TARGET_FILE:hcomm-conform> --protocol 4 --strict ${patience})
    hcomm_add_conformance_test(hcomm_nic_hccn NAME conform_hccn STRICT MOCK ARGS ${patience})
endif()

# The template is held to the core level by the commands of docs/write-a-plugin.md.
hcomm_add_check(conform_specimen LABELS full plain TIMEOUT 600
                COMMAND hcomm-conform "${HCOMM_TEST_DIR}/conform/libspecimen.so" --strict ${patience})
