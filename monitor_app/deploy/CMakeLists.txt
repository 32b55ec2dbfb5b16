include(../common/embed.cmake)
monitor_embed(remote_script deploy_remote_script remote.sh)
hcomm_add_library(monitor_deploy
    SOURCES deploy_bundle.c deploy_command.c deploy_host.c deploy_key.c deploy_login.c deploy_output.c
            deploy_pool.c deploy_process.c deploy_ssh.c "${remote_script}"
    LIBS monitor_config monitor_rpc hcomm_nic_static PkgConfig::OPENSSL Threads::Threads)

configure_file(askpass.sh "${HCOMM_LIB_DIR}/hcomm_monitor/askpass" COPYONLY)
install(PROGRAMS askpass.sh DESTINATION lib/hcomm_monitor RENAME askpass COMPONENT monitor)
