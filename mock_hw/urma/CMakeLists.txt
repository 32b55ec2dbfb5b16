set(declarations "${PROJECT_SOURCE_DIR}/reference_plugins/ub/urma")
if(NOT TARGET hcomm_mock_engine)
    return()
elseif(NOT EXISTS "${declarations}/urma_api.h")
    message(NOTICE "The mock liburma is left out: it needs the declarations in reference_plugins/ub/urma.")
    return()
endif()

hcomm_add_mock_library(hcomm_mock_urma NAME urma SOVERSION 0
    SOURCES urma_device.c urma_jetty.c urma_jfc.c urma_post.c urma_segment.c urma_target.c)
target_include_directories(hcomm_mock_urma PUBLIC "${declarations}")
install(DIRECTORY "${declarations}/" DESTINATION include/hcomm-nic/mock_urma COMPONENT sdk)
