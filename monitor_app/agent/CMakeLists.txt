hcomm_add_library(monitor_agent
    SOURCES agent_command.c channel_link.c channel_probe.c device.c device_probe.c host_log.c inspect.c job.c
            lane.c log_file.c service.c station.c
    LIBS monitor_config monitor_rpc hcomm_nic_static hcomm_kit Threads::Threads)
