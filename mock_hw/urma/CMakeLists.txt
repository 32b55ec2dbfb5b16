set(declarations "${PROJECT_SOURCE_DIR}/reference_plugins/ub/urma")
hcomm_add_mock_library(hcomm_mock_urma NAME urma SOVERSION 0
    SOURCES urma_absent.c urma_device.c urma_jetty.c urma_jfc.c urma_jfce.c urma_post.c urma_segment.c
            urma_target.c
    LIBS hcomm_mock_engine)
target_include_directories(hcomm_mock_urma PUBLIC "${declarations}")
install(DIRECTORY "${declarations}/" DESTINATION include/hcomm-nic/mock_urma COMPONENT sdk)
