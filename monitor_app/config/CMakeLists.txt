hcomm_add_library(monitor_config
    SOURCES config.c config_export.c config_hosts.c config_json.c config_keys.c config_scope.c
        migrate.c
    LIBS monitor_common hcomm_tool_json)
